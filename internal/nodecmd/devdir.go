package nodecmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"highwater/internal/vfs"
)

// devDir is the directory of a `dev` cluster, locked until Close.
type devDir struct {
	*os.File
	nodes  int // the size of the cluster that was found there, or 0
	secure bool
}

// devRecord is dev.json. The nodes' directories cannot give the cluster's size, since people delete
// one to see it rebuilt.
type devRecord struct {
	Version int  `json:"format_version"`
	Nodes   int  `json:"nodes"`
	Secure  bool `json:"secure,omitempty"`
}

const devFormatVersion = 1

func openDevDir(path string) (*devDir, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = makeDevDir(path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --data-dir", err)
	}
	dir := &devDir{File: file}
	if err := dir.lockAndRead(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return dir, nil
}

func makeDevDir(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return nil, err
	}
	// By default it lies in the working directory, which is often a Git work tree.
	if err := os.WriteFile(filepath.Join(path, ".gitignore"), []byte("*\n"), 0o644); err != nil {
		return nil, err
	}
	return os.Open(path)
}

func (d *devDir) recordPath() string { return filepath.Join(d.Name(), "dev.json") }

func (d *devDir) lockAndRead() error {
	err := unix.Flock(int(d.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("%s is locked by another `%s dev`; stop that one, or choose another --data-dir and --port", d.Name(), program)
	}
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", d.Name(), err)
	}
	data, err := os.ReadFile(d.recordPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w; choose another --data-dir", err)
	}
	var record devRecord
	err = json.Unmarshal(data, &record)
	if record.Version > devFormatVersion {
		return fmt.Errorf("%s is from a newer Highwater; run that, or choose another --data-dir", d.recordPath())
	}
	if err != nil || record.Nodes < 1 || record.Nodes > maxDevNodes {
		return fmt.Errorf("%s is damaged; delete it, and give the cluster's size with --nodes", d.recordPath())
	}
	d.nodes, d.secure = record.Nodes, record.Secure
	return nil
}

func (d *devDir) record(r devRecord) error {
	r.Version = devFormatVersion
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return vfs.WriteFileAtomic(vfs.OS, d.recordPath(), append(data, '\n'))
}
