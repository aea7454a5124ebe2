package vfs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// FS is a file system. Its errors match fs.ErrNotExist and fs.ErrExist as those of package os do.
type FS interface {
	// OpenFile takes os.O_RDONLY or os.O_RDWR, with any of os.O_CREATE, os.O_EXCL and os.O_TRUNC.
	OpenFile(path string, flag int) (File, error)
	// Stat describes a file or directory without opening it.
	Stat(path string) (Info, error)
	// Remove removes a file or an empty directory.
	Remove(path string) error
	// Rename moves a file or directory, and atomically replaces a file at the new path.
	Rename(from, to string) error
	// Mkdir makes one directory, whose parent exists.
	Mkdir(path string) error
	// ReadDir returns the names in a directory, sorted.
	ReadDir(path string) ([]string, error)
	// SyncDir makes the directory's names durable.
	SyncDir(path string) error
}

// Info is what Stat reports.
type Info struct {
	Size  int64
	IsDir bool
}

// File is an open file. It has no position of its own, so goroutines can share it.
type File interface {
	io.ReaderAt
	io.Closer
	// WriteAt writes all the buffers, one after the other, without copying them together first.
	// After an error any part of them may have been written.
	WriteAt(position int64, buffers ...[]byte) error
	Truncate(size int64) error
	Size() (int64, error)
	// Sync makes the contents and the size durable. After an error, a second Sync proves nothing:
	// Linux marks the pages that it could not write as clean, and goes on serving them.
	Sync() error
}

// TempSuffix ends the name of a file that WriteFileAtomic has not finished. A crash can leave one.
const TempSuffix = ".tmp"

// WriteFileAtomic durably replaces the file at path. A crash leaves the old contents or the new.
// Calls for one path must not overlap.
func WriteFileAtomic(fs FS, path string, data []byte) error {
	if err := WriteSynced(fs, path+TempSuffix, data); err != nil {
		return err
	}
	return Publish(fs, path)
}

// Publish is the second half of WriteFileAtomic: it durably renames path+TempSuffix to path.
func Publish(fs FS, path string) error {
	if err := fs.Rename(path+TempSuffix, path); err != nil {
		_ = fs.Remove(path + TempSuffix) // Only frees the space: the next call overwrites a leftover.
		return err
	}
	return fs.SyncDir(filepath.Dir(path))
}

// WriteSynced writes a file and syncs its contents, but not its name. If that fails, it removes the file.
func WriteSynced(fs FS, path string, data []byte) error {
	f, err := fs.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if err = f.WriteAt(0, data); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = fs.Remove(path) // Only frees the space.
	}
	return err
}

// ReadFile returns the whole file at path.
func ReadFile(fs FS, path string) ([]byte, error) {
	f, err := fs.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	n, err := f.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}
