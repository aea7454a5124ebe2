package local

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	scratchPrefix = "highwater-jepsen-data-"
	// ownerName is a file that a run keeps locked while it lives.
	ownerName = "owner.lock"
)

// scratch is the directory that holds the data of one run.
type scratch struct {
	path  string
	owner *os.File
}

func newScratch(parent string) (*scratch, error) {
	removeAbandoned(parent)
	path, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, err
	}
	s := &scratch{path: path}
	// The file gets its name once it is locked, or another run could take it for abandoned.
	if s.owner, err = os.CreateTemp(path, ""); err == nil {
		err = lock(s.owner)
	}
	if err == nil {
		err = os.Rename(s.owner.Name(), filepath.Join(path, ownerName))
	}
	if err != nil {
		return nil, errors.Join(err, s.remove())
	}
	return s, nil
}

func (s *scratch) remove() error { return errors.Join(os.RemoveAll(s.path), s.owner.Close()) }

func lock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// removeAbandoned deletes this user's scratch directories whose runs have died.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent) // making a directory there will report the trouble
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		var stat unix.Stat_t
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) || unix.Lstat(path, &stat) != nil || int(stat.Uid) != os.Geteuid() {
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
