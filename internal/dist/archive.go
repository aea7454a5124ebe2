package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"path"
	"slices"
	"time"
)

type file struct {
	path       string
	data       []byte
	executable bool
}

// under returns the files moved into a directory.
func under(dir string, files ...file) []file {
	moved := slices.Clone(files)
	for i := range moved {
		moved[i].path = path.Join(dir, moved[i].path)
	}
	return moved
}

// tarball returns a tar.gz of the files and their directories, with prefix before each name.
func tarball(prefix string, files []file, modified time.Time) ([]byte, error) {
	entries := map[string]*file{prefix: nil} // nil is a directory
	for _, f := range files {
		entries[prefix+f.path] = &f
		for dir := path.Dir(f.path); dir != "."; dir = path.Dir(dir) {
			entries[prefix+dir+"/"] = nil
		}
	}
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		// dpkg takes no PAX headers.
		header := &tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: 0o755, ModTime: modified, Uname: "root", Gname: "root", Format: tar.FormatGNU}
		var data []byte
		if f := entries[name]; f != nil {
			data, header.Typeflag, header.Size = f.data, tar.TypeReg, int64(len(f.data))
			if !f.executable {
				header.Mode = 0o644
			}
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(data); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return compress(out.Bytes(), gzip.DefaultCompression)
}

// compress returns gzip with no name or time in it.
func compress(data []byte, level int) ([]byte, error) {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, level)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}
