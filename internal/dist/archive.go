package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

type file struct {
	path       string // a directory's ends in a slash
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

// withDirectories adds an entry for each directory above the files, and starts each path with "./".
func withDirectories(files []file) []file {
	entries := map[string]file{"./": {path: "./"}}
	for _, f := range files {
		for dir := path.Dir(f.path); dir != "."; dir = path.Dir(dir) {
			entries["./"+dir+"/"] = file{path: "./" + dir + "/"}
		}
		f.path = "./" + f.path
		entries[f.path] = f
	}
	return slices.Collect(maps.Values(entries))
}

func byPath(a, b file) int { return strings.Compare(a.path, b.path) }

// tarball returns a tar.gz of the files.
func tarball(files []file, modified time.Time) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range slices.SortedFunc(slices.Values(files), byPath) {
		header := &tar.Header{
			Name: f.path, Typeflag: tar.TypeReg, Size: int64(len(f.data)), Mode: 0o644, ModTime: modified,
			Uname: "root", Gname: "root", Format: tar.FormatGNU, // dpkg takes no PAX headers
		}
		if strings.HasSuffix(f.path, "/") {
			header.Typeflag = tar.TypeDir
		}
		if f.executable || header.Typeflag == tar.TypeDir {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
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
