package consume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// writeGrace lets a write finish after Ctrl-C, so that the output does not end within a record.
const writeGrace = time.Second

// errOutputClosed means that nobody reads the output any more, as after `| head`. It is no failure.
var errOutputClosed = errors.New("the output was closed")

// write returns nil only once all of data is written. A write to a full pipe cannot be cancelled, so
// when ctx ends it is left behind, and data must not be used again.
func write(ctx context.Context, out io.Writer, data []byte) error {
	done := make(chan error, 1)
	go func() {
		_, err := out.Write(data)
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		select {
		case err = <-done:
		case <-time.After(writeGrace):
			return context.Cause(ctx)
		}
	}
	switch {
	case errors.Is(err, syscall.EPIPE):
		return errOutputClosed
	case err != nil:
		return fmt.Errorf("cannot print: %w", err)
	}
	return nil
}

// readerGone reports whether out is a pipe whose other end is closed. On a quiet topic there may be
// no next write to tell.
func readerGone(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return false
	}
	var gone bool
	err = raw.Control(func(fd uintptr) {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}} // macOS reports a hang-up only with an event
		n, err := unix.Poll(fds, 0)
		gone = err == nil && n > 0 && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
	})
	return err == nil && gone
}
