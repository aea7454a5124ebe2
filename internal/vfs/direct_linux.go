package vfs

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Direct is OS, but large reads and writes go around the page cache. For bytes that are synced at
// once and read about once, filling it costs several times the CPU of the transfer itself.
// What a crash can leave, and what Sync promises, stay the same.
var Direct FS = &directFS{}

const (
	// minDirectBytes is the transfer from which waiting for the disk pays.
	minDirectBytes = 128 << 10
	// The kernel needs aligned memory, so the bytes pass through one of a few stages of this size.
	stageBytes = 2 << 20
	maxStages  = 8
)

type directFS struct {
	osFS
	refused atomic.Bool // by the file system
}

func (d *directFS) OpenFile(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, fileMode)
	if err != nil {
		return nil, err
	}
	return &directFile{osFile: osFile{f}, fs: d}, nil
}

type directFile struct {
	osFile
	fs *directFS
	mu sync.RWMutex // held exclusively while the descriptor has O_DIRECT
}

// errNoDirect means that the transfer must be made again, through the page cache.
var errNoDirect = errors.New("the file system takes no direct I/O")

// directly runs a transfer with O_DIRECT set, and with a stage.
func (f *directFile) directly(transfer func(stage []byte) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	stage, err := stages.take()
	if err != nil {
		return err
	}
	defer func() { stages.free <- stage }()
	setFlags := func(flags int) error {
		return f.call("fcntl", func(fd int) error { _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags); return err })
	}
	if err = setFlags(unix.O_DIRECT); err == nil {
		err = errors.Join(transfer(stage), setFlags(0))
	}
	if errors.Is(err, unix.EINVAL) {
		f.fs.refused.Store(true)
		return errNoDirect
	}
	return err
}

func (f *directFile) writeCached(position int64, buffers [][]byte) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.osFile.WriteAt(position, buffers...)
}

// WriteAt leaves the partial blocks at either end to the page cache, which has their other bytes.
func (f *directFile) WriteAt(position int64, buffers ...[]byte) error {
	size := 0
	for _, b := range buffers {
		size += len(b)
	}
	if size < minDirectBytes || f.fs.refused.Load() {
		return f.writeCached(position, buffers)
	}
	rest := slices.Clone(buffers)
	at, end := position, (position+int64(size))&^(alignment-1)
	if head := make([]byte, -position&(alignment-1)); len(head) > 0 {
		rest, at = gather(head, rest), at+int64(len(head))
		if err := f.writeCached(position, [][]byte{head}); err != nil {
			return err
		}
	}
	err := f.directly(func(stage []byte) error {
		for at < end {
			chunk := stage[:min(int64(len(stage)), end-at)]
			rest = gather(chunk, rest)
			if _, err := f.File.WriteAt(chunk, at); err != nil {
				return err
			}
			at += int64(len(chunk))
		}
		return nil
	})
	switch {
	case errors.Is(err, errNoDirect):
		return f.writeCached(position, buffers)
	case err != nil:
		return err
	}
	return f.writeCached(end, rest)
}

// gather fills a slice from the start of the buffers, and returns what is left of them.
func gather(into []byte, buffers [][]byte) [][]byte {
	for len(into) > 0 {
		n := copy(into, buffers[0])
		into, buffers = into[n:], skip(buffers, n)
	}
	return buffers
}

func (f *directFile) ReadAt(into []byte, position int64) (n int, err error) {
	if len(into) >= minDirectBytes && !f.fs.refused.Load() {
		err = f.directly(func(stage []byte) error {
			for n < len(into) {
				at := position + int64(n)
				skipped := int(at & (alignment - 1))
				chunk := stage[:min(len(stage), (skipped+len(into)-n+alignment-1)&^(alignment-1))]
				var got int
				if err := f.call("read", func(fd int) (err error) { got, err = unix.Pread(fd, chunk, at-int64(skipped)); return err }); err != nil {
					return err
				}
				if got <= skipped {
					return io.EOF
				}
				n += copy(into[n:], chunk[skipped:got])
			}
			return nil
		})
		if errors.Is(err, io.EOF) {
			return n, io.EOF
		} else if !errors.Is(err, errNoDirect) {
			return n, err
		}
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.File.ReadAt(into, position)
}

// stagePool makes stages as they are needed, and keeps them.
type stagePool struct {
	free chan []byte
	made atomic.Int32
}

var stages = stagePool{free: make(chan []byte, maxStages)}

func (p *stagePool) take() ([]byte, error) {
	select {
	case stage := <-p.free:
		return stage, nil
	default:
	}
	if p.made.Add(1) > maxStages {
		p.made.Add(-1)
		return <-p.free, nil
	}
	// A mapping is aligned, and is no load on the garbage collector.
	stage, err := unix.Mmap(-1, 0, stageBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		p.made.Add(-1)
		return nil, os.NewSyscallError("mmap", err)
	}
	_ = unix.Madvise(stage, unix.MADV_HUGEPAGE) // so that the disk gets one piece of memory, and not hundreds
	return stage, nil
}
