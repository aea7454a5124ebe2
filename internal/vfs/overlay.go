package vfs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Overlay returns a view of a file system that keeps writes to files in memory, to show what they
// would leave. It refuses other changes. It takes writes from one goroutine, before any other reads.
func Overlay(fs FS) FS { return overlay{FS: fs, changed: map[string]*patches{}} }

type overlay struct {
	FS
	changed map[string]*patches // by absolute path
}

// patches is what has been done to a file.
type patches struct {
	kept, size int64 // the bytes of the real file that still show, and all
	writes     []patch
}

type patch struct {
	position int64
	data     []byte
}

func (overlay) Remove(string) error      { return syscall.EROFS }
func (overlay) Rename(_, _ string) error { return syscall.EROFS }
func (overlay) Mkdir(string) error       { return syscall.EROFS }
func (overlay) SyncDir(string) error     { return nil }

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

func (o overlay) Stat(path string) (Info, error) {
	if p := o.changed[absolute(path)]; p != nil {
		return Info{Size: p.size}, nil
	}
	return o.FS.Stat(path)
}

func (o overlay) OpenFile(path string, flag int) (File, error) {
	p := o.changed[absolute(path)]
	f, err := o.FS.OpenFile(path, os.O_RDONLY)
	switch {
	case p == nil && flag == os.O_RDONLY:
		return f, err
	case err != nil && (!errors.Is(err, os.ErrNotExist) || p == nil && flag&os.O_CREATE == 0):
		return nil, err
	case p == nil || flag&os.O_TRUNC != 0:
		p = &patches{}
		if f != nil && flag&os.O_TRUNC == 0 {
			if p.kept, err = f.Size(); err != nil {
				return nil, errors.Join(err, f.Close())
			}
		}
		p.size, o.changed[absolute(path)] = p.kept, p
	}
	return overlayFile{patches: p, real: f}, nil
}

type overlayFile struct {
	*patches
	real File // nil if there is none
}

func (overlayFile) Sync() error            { return nil }
func (overlayFile) Truncate(int64) error   { return syscall.EROFS }
func (f overlayFile) Size() (int64, error) { return f.size, nil }

func (f overlayFile) Close() error {
	if f.real == nil {
		return nil
	}
	return f.real.Close()
}

func (f overlayFile) WriteAt(position int64, buffers ...[]byte) error {
	data := slices.Concat(buffers...)
	f.writes, f.size = append(f.writes, patch{position, data}), max(f.size, position+int64(len(data)))
	return nil
}

func (f overlayFile) ReadAt(b []byte, position int64) (int, error) {
	upTo := func(end int64) []byte { return b[:min(int64(len(b)), max(0, end-position))] }
	shown := upTo(f.size)
	clear(shown)
	if kept := upTo(f.kept); len(kept) > 0 {
		if n, err := f.real.ReadAt(kept, position); n < len(kept) {
			return 0, err
		}
	}
	for _, w := range f.writes {
		if at := w.position - position; at < int64(len(shown)) && -at < int64(len(w.data)) {
			copy(shown[max(0, at):], w.data[max(0, -at):])
		}
	}
	if len(shown) < len(b) {
		return len(shown), io.EOF
	}
	return len(shown), nil
}
