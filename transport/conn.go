package transport

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"

	"highwater/internal/notify"
)

// writeTimeout ends a connection whose other side has stopped reading.
const writeTimeout = time.Minute

// conn is a connection past its handshake. Any goroutine may send on it without blocking; frames
// that queue up meanwhile leave in one write. Senders bound the queue by waiting for their replies.
type conn struct {
	raw    net.Conn
	ctx    context.Context // ends with the connection
	cancel context.CancelCauseFunc
	wake   chan struct{}

	mu    sync.Mutex // guards queue
	queue net.Buffers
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

func (c *conn) send(kind frameKind, id uint64, body ...[]byte) {
	frame := encodeFrame(kind, id, body...)
	c.mu.Lock()
	c.queue = append(c.queue, frame...)
	c.mu.Unlock()
	notify.Poke(c.wake)
}

func (c *conn) writeLoop() error {
	for {
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			return nil
		}
		c.mu.Lock()
		parts := c.queue
		c.queue = nil
		c.mu.Unlock()
		if err := c.raw.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
			return err
		}
		if _, err := parts.WriteTo(c.raw); err != nil {
			return err
		}
	}
}
