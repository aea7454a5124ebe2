package netns

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// wire carries Ethernet frames between two tap devices, late but in order. It stands in for netem,
// which not every kernel has.
type wire struct {
	ends     [2]*os.File
	closed   chan struct{}
	carrying sync.WaitGroup
}

type frame struct {
	data []byte
	due  time.Time
}

const (
	maxFrame = 2048
	// wireFrames is how many frames one direction holds. More wait in the tap's queue, or are lost.
	wireFrames = 4096
)

func newWire(ns *namespace, a, b string, delay, jitter time.Duration) (*wire, error) {
	w := &wire{closed: make(chan struct{})}
	for i, name := range []string{a, b} {
		err := ns.do(func() (err error) {
			w.ends[i], err = openTap(name)
			return err
		})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("make a tap device: %w", err), w.close())
		}
	}
	for i, from := range w.ends {
		frames := make(chan frame, wireFrames)
		w.carrying.Go(func() { receive(from, frames, delay, jitter) })
		w.carrying.Go(func() { w.deliver(frames, w.ends[1-i]) })
	}
	return w, nil
}

const tunDevice = "/dev/net/tun"

// openTap makes a device that lasts until the file is closed.
func openTap(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	fd, err := unix.Open(tunDevice, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), name), nil
}

func receive(from *os.File, frames chan<- frame, delay, jitter time.Duration) {
	defer close(frames)
	buffer := make([]byte, maxFrame)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		frames <- frame{bytes.Clone(buffer[:n]), time.Now().Add(delay - jitter + rand.N(2*jitter+1))}
	}
}

func (w *wire) deliver(frames <-chan frame, to *os.File) {
	for f := range frames {
		select {
		case <-time.After(time.Until(f.due)):
			_, _ = to.Write(f.data) // a wire may lose a frame
		case <-w.closed:
		}
	}
}

func (w *wire) close() (err error) {
	close(w.closed)
	for _, end := range w.ends {
		if end != nil {
			err = errors.Join(err, end.Close())
		}
	}
	w.carrying.Wait()
	return err
}
