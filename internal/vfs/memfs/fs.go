package memfs

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"highwater/internal/vfs"
)

// Op describes a call that is about to take effect.
type Op struct {
	// Name is open, create, stat, remove, rename, mkdir, readdir, syncdir, read, write,
	// truncate, size or sync.
	Name string
	Path string
	// Bytes is the length of a read or a write.
	Bytes int
}

// Mutates reports whether the call can change what a crash leaves.
func (o Op) Mutates() bool {
	return !slices.Contains([]string{"open", "stat", "readdir", "read", "size"}, o.Name)
}

// Hook sees each call first. An error from it fails the call, though a failed write stores its
// first half. It runs with no lock held, so it may block, or call Crash.
type Hook func(Op) error

// FS is the file system. Its root directory exists, and relative paths start there.
type FS struct {
	hook atomic.Pointer[Hook]
	open atomic.Int64

	mu   sync.Mutex // guards every node
	root *node
}

var _ vfs.FS = (*FS)(nil)

// New returns an empty file system.
func New() *FS { return &FS{root: newDir()} }

// SetHook replaces the hook. Nil removes it.
func (m *FS) SetHook(h Hook) { m.hook.Store(&h) }

// OpenFiles returns the number of files that are open.
func (m *FS) OpenFiles() int { return int(m.open.Load()) }

func (m *FS) ask(op Op) error {
	if h := m.hook.Load(); h != nil && *h != nil {
		return op.wrap((*h)(op))
	}
	return nil
}

func (o Op) wrap(err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: o.Name, Path: o.Path, Err: err}
}

// do runs f under the lock, unless the hook fails the call.
func (m *FS) do(op Op, f func() error) error {
	if err := m.ask(op); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return op.wrap(f())
}

func (m *FS) find(path string) (*node, error) {
	n := m.root
	for name := range strings.SplitSeq(filepath.Clean("/"+path), "/") {
		switch {
		case name == "":
		case !n.isDir():
			return nil, syscall.ENOTDIR
		case n.names[name] == nil:
			return nil, syscall.ENOENT
		default:
			n = n.names[name]
		}
	}
	return n, nil
}

func (m *FS) findDir(path string) (*node, error) {
	n, err := m.find(path)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

func (m *FS) findParent(path string) (dir *node, name string, err error) {
	path = filepath.Clean("/" + path)
	dir, err = m.findDir(filepath.Dir(path))
	return dir, filepath.Base(path), err
}

// OpenFile implements vfs.FS.
func (m *FS) OpenFile(path string, flag int) (vfs.File, error) {
	op := Op{Name: "open", Path: path}
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		op.Name = "create"
	}
	var n *node
	err := m.do(op, func() error {
		dir, name, err := m.findParent(path)
		if err != nil {
			return err
		}
		switch n = dir.names[name]; {
		case n == nil && flag&os.O_CREATE == 0:
			return syscall.ENOENT
		case n == nil:
			n = &node{}
			dir.link(links{name: n})
		case flag&os.O_EXCL != 0:
			return syscall.EEXIST
		case n.isDir():
			return syscall.EISDIR
		case flag&os.O_TRUNC != 0:
			n.change(change{kind: truncation})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	m.open.Add(1)
	return &file{fs: m, node: n, path: path, writable: flag&(os.O_RDWR|os.O_WRONLY) != 0}, nil
}

// Stat implements vfs.FS.
func (m *FS) Stat(path string) (info vfs.Info, err error) {
	err = m.do(Op{Name: "stat", Path: path}, func() error {
		n, err := m.find(path)
		if err == nil {
			info = vfs.Info{Size: int64(len(n.data)), IsDir: n.isDir()}
		}
		return err
	})
	return info, err
}

// Remove implements vfs.FS.
func (m *FS) Remove(path string) error {
	return m.do(Op{Name: "remove", Path: path}, func() error {
		dir, name, err := m.findParent(path)
		switch {
		case err != nil:
			return err
		case dir.names[name] == nil:
			return syscall.ENOENT
		case len(dir.names[name].names) > 0:
			return syscall.ENOTEMPTY
		}
		dir.link(links{name: nil})
		return nil
	})
}

// Rename implements vfs.FS. A crash can split a move between two directories until both are synced.
func (m *FS) Rename(from, to string) error {
	return m.do(Op{Name: "rename", Path: to}, func() error {
		source, oldName, err := m.findParent(from)
		if err != nil {
			return err
		}
		target, newName, err := m.findParent(to)
		if err != nil {
			return err
		}
		switch n, replaced := source.names[oldName], target.names[newName]; {
		case n == nil:
			return syscall.ENOENT
		case n == replaced:
		case replaced != nil && (replaced.isDir() || n.isDir()):
			return syscall.EEXIST
		case source == target:
			source.link(links{oldName: nil, newName: n})
		default:
			source.link(links{oldName: nil})
			target.link(links{newName: n})
		}
		return nil
	})
}

// Mkdir implements vfs.FS.
func (m *FS) Mkdir(path string) error {
	return m.do(Op{Name: "mkdir", Path: path}, func() error {
		dir, name, err := m.findParent(path)
		if err != nil {
			return err
		}
		if dir.names[name] != nil {
			return syscall.EEXIST
		}
		dir.link(links{name: newDir()})
		return nil
	})
}

// ReadDir implements vfs.FS.
func (m *FS) ReadDir(path string) (names []string, err error) {
	err = m.do(Op{Name: "readdir", Path: path}, func() error {
		dir, err := m.findDir(path)
		if err == nil {
			names = slices.Sorted(maps.Keys(dir.names))
		}
		return err
	})
	return names, err
}

// SyncDir implements vfs.FS.
func (m *FS) SyncDir(path string) error {
	return m.do(Op{Name: "syncdir", Path: path}, func() error {
		dir, err := m.findDir(path)
		if err == nil {
			dir.syncNames()
		}
		return err
	})
}
