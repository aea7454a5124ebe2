package vfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// MkdirAll makes a directory and those above it, so that they outlast a power failure.
func MkdirAll(fs FS, path string) error {
	path = filepath.Clean(path)
	info, err := fs.Stat(path)
	if err == nil && !info.IsDir {
		return fmt.Errorf("%s is a file", path)
	}
	parent := filepath.Dir(path)
	if !errors.Is(err, os.ErrNotExist) || parent == path {
		return err
	}
	if err := MkdirAll(fs, parent); err != nil {
		return err
	}
	if err := fs.Mkdir(path); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return fs.SyncDir(parent)
}
