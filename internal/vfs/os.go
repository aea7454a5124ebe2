package vfs

import (
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// OS is the real file system.
var OS FS = osFS{}

// Records are the users' data, so other accounts get no access.
const (
	fileMode = 0o640
	dirMode  = 0o750
)

// maxBuffers is IOV_MAX, the most buffers that Linux and macOS take in one call.
const maxBuffers = 1024

type osFS struct{}

func (osFS) OpenFile(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, fileMode)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (osFS) Stat(path string) (Info, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	return Info{Size: info.Size(), IsDir: info.IsDir()}, nil
}

func (osFS) Remove(path string) error     { return os.Remove(path) }
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }
func (osFS) Mkdir(path string) error      { return os.Mkdir(path, dirMode) }

func (osFS) ReadDir(path string) ([]string, error) {
	d, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	names, err := d.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

func (osFS) SyncDir(path string) error {
	d, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) WriteAt(position int64, buffers ...[]byte) error {
	if len(buffers) == 1 {
		_, err := f.File.WriteAt(buffers[0], position)
		return err
	}
	// A copy, because a short write is resumed by shortening a buffer.
	rest := slices.DeleteFunc(slices.Clone(buffers), func(b []byte) bool { return len(b) == 0 })
	for len(rest) > 0 {
		var n int
		err := f.call("write", func(fd int) (err error) {
			n, err = unix.Pwritev(fd, rest[:min(len(rest), maxBuffers)], position)
			if err == nil && n == 0 {
				return io.ErrShortWrite
			}
			return err
		})
		if err != nil {
			return err
		}
		position += int64(n)
		rest = skip(rest, n)
	}
	return nil
}

// skip drops the first n bytes of the buffers.
func skip(buffers [][]byte, n int) [][]byte {
	for len(buffers) > 0 && n >= len(buffers[0]) {
		n -= len(buffers[0])
		buffers = buffers[1:]
	}
	if n > 0 {
		buffers[0] = buffers[0][n:]
	}
	return buffers
}

// call runs a system call on the descriptor, again if a signal interrupted it.
func (f osFile) call(op string, syscall func(fd int) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = conn.Control(func(fd uintptr) {
		for failure = unix.EINTR; errors.Is(failure, unix.EINTR); {
			failure = syscall(int(fd))
		}
	})
	if err == nil {
		err = failure
	}
	if err != nil {
		return &os.PathError{Op: op, Path: f.Name(), Err: err}
	}
	return nil
}
