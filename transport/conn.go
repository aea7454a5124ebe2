package transport

import (
	"bufio"
	"context"
	"net"
	"runtime"
	"sync"
	"time"

	"highwater/internal/notify"
	"highwater/internal/tlsnet"
)

const (
	// writeTimeout ends a connection whose other side has stopped reading.
	writeTimeout = time.Minute
	// maxPromptBytes bounds a frame that its sender may write itself, as that takes a copy.
	maxPromptBytes = 16 << 10
)

// conn is a connection past its handshake. Any goroutine may send on it without blocking; frames
// that queue up meanwhile leave in one write. Senders bound the queue by waiting for their replies.
type conn struct {
	raw    net.Conn
	ctx    context.Context // ends with the connection
	cancel context.CancelCauseFunc
	wake   chan struct{}

	mu      sync.Mutex // guards the fields below, and is held for a write that cannot block
	queue   net.Buffers
	writing bool   // writeLoop has frames, which no other may overtake
	scratch []byte // for tryWrite
}

func newConn(ctx context.Context, raw net.Conn) *conn {
	c := &conn{raw: raw, wake: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(c.ctx, func() { _ = raw.Close() })
	return c
}

// run writes queued frames, and calls read until that fails. It returns why the connection ended.
func (c *conn) run(read func(*bufio.Reader) error) error {
	var writer sync.WaitGroup
	writer.Go(func() { c.cancel(c.writeLoop()) })
	r := bufio.NewReaderSize(c.raw, 32<<10)
	for c.ctx.Err() == nil {
		if err := read(r); err != nil {
			c.cancel(err)
		}
	}
	writer.Wait()
	return context.Cause(c.ctx)
}

// send queues a frame. One that is alone, with no other request under way on the connection, has
// none to share a write with. It leaves at once, which spares the time that waking a thread takes.
func (c *conn) send(frame [][]byte, alone bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if alone && !c.writing && len(c.queue) == 0 && totalSize(frame) <= maxPromptBytes {
		if frame = c.tryWrite(frame); frame == nil {
			return
		}
	}
	c.queue = append(c.queue, frame...)
	notify.Poke(c.wake)
}

// tryWrite writes what the socket takes without waiting, and returns the rest. It leaves errors for
// writeLoop to meet again.
func (c *conn) tryWrite(frame [][]byte) (rest [][]byte) {
	b := c.scratch[:0]
	for _, part := range frame {
		b = append(b, part...)
	}
	unsent, done := tlsnet.TryWrite(c.raw, b)
	if done {
		c.scratch = b
		return nil
	}
	c.scratch = nil
	return [][]byte{unsent}
}

func (c *conn) writeLoop() error {
	for {
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			return nil
		}
		// A goroutine that is woken runs next, ahead of the other senders. Nearly every write would have one frame.
		runtime.Gosched()
		if err := c.writeQueued(); err != nil {
			return err
		}
	}
}

func (c *conn) writeQueued() error {
	c.mu.Lock()
	parts := c.queue
	c.queue, c.writing = nil, len(parts) > 0
	c.mu.Unlock()
	if len(parts) == 0 {
		return nil
	}
	if err := c.raw.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	if _, err := tlsnet.WriteBuffers(c.raw, &parts); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writing = false
	return nil
}
