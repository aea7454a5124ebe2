package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	prefix = "highwater-jepsen-"
	// ownerName is a file that a run keeps locked while it lives.
	ownerName = "owner.lock"
)

// Dir is a temporary directory.
type Dir struct {
	Path  string
	owner *os.File
}

// New makes a directory, and removes those that crashed programs have left.
func New() (*Dir, error) {
	parent := os.TempDir()
	removeAbandoned(parent)
	path, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return nil, err
	}
	s := &Dir{Path: path}
	// The file gets its name once it is locked, or another run could take it for abandoned.
	if s.owner, err = os.CreateTemp(path, ""); err == nil {
		err = lock(s.owner)
	}
	if err == nil {
		err = os.Rename(s.owner.Name(), filepath.Join(path, ownerName))
	}
	if err != nil {
		return nil, errors.Join(err, s.Remove())
	}
	return s, nil
}

// Remove deletes the directory and all in it.
func (s *Dir) Remove() error { return errors.Join(os.RemoveAll(s.Path), s.owner.Close()) }

func lock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// removeAbandoned deletes this user's directories whose programs have died.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent) // making a directory there will report the trouble
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		var stat unix.Stat_t
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), prefix) || unix.Lstat(path, &stat) != nil || int(stat.Uid) != os.Geteuid() {
			continue
		}
		owner, err := os.Open(filepath.Join(path, ownerName))
		if err != nil {
			continue
		}
		if lock(owner) == nil {
			_ = os.RemoveAll(path) // the next run tries again
		}
		_ = owner.Close()
	}
}
