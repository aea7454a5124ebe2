package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrLocked means that a running process has the directory.
var ErrLocked = errors.New("is locked by another process")

// lock takes the directory until the file is closed or the process ends, however it ends.
func lock(dir string, flag, how int) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(dir, lockFile), flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err == nil {
		return f, nil
	}
	_ = f.Close() // never written
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("data directory %s %w; stop the node that uses it, or choose another directory", dir, ErrLocked)
	}
	return nil, fmt.Errorf("lock data directory %s: %w", dir, err)
}
