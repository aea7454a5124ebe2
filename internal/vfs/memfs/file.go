package memfs

import (
	"bytes"
	"io"
	"io/fs"
	"syscall"
)

type file struct {
	fs       *FS
	node     *node
	path     string
	writable bool
	closed   bool // guarded by fs.mu
}

// do runs f under the lock, with the hook's verdict, so that a failed call can leave its traces.
func (f *file) do(name string, size int, run func(failure error) error) error {
	op := Op{Name: name, Path: f.path, Bytes: size}
	failure := f.fs.ask(op)
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	switch {
	case f.closed:
		return op.wrap(fs.ErrClosed)
	case !f.writable && (name == "write" || name == "truncate"):
		return op.wrap(syscall.EBADF)
	}
	return run(failure)
}

func (f *file) ReadAt(p []byte, position int64) (n int, err error) {
	err = f.do("read", len(p), func(failure error) error {
		if failure != nil {
			return failure
		}
		data := f.node.data
		if n = copy(p, data[min(position, int64(len(data))):]); n < len(p) {
			return io.EOF
		}
		return nil
	})
	return n, err
}

func (f *file) WriteAt(position int64, buffers ...[]byte) error {
	data := bytes.Join(buffers, nil)
	return f.do("write", len(data), func(failure error) error {
		if failure != nil {
			data = data[:len(data)/2]
		}
		if len(data) > 0 {
			f.node.change(change{kind: write, position: int(position), data: data})
		}
		return failure
	})
}

func (f *file) Truncate(size int64) error {
	return f.do("truncate", 0, func(failure error) error {
		if failure == nil {
			f.node.change(change{kind: truncation, position: int(size)})
		}
		return failure
	})
}

func (f *file) Size() (size int64, err error) {
	err = f.do("size", 0, func(failure error) error {
		size = int64(len(f.node.data))
		return failure
	})
	return size, err
}

func (f *file) Sync() error {
	return f.do("sync", 0, func(failure error) error {
		if failure == nil {
			f.node.syncData()
		} else {
			f.node.abandonWrites()
		}
		return failure
	})
}

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return Op{Name: "close", Path: f.path}.wrap(fs.ErrClosed)
	}
	f.closed = true
	f.fs.open.Add(-1)
	return nil
}
