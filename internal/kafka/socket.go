package kafka

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"os"
	"time"

	"highwater/internal/tlsnet"
)

// A transfer is judged once a tick. It may be slow, unless it holds memory that others wait for.
// Counting ticks instead of reading the clock keeps a pause of this process from being blamed on clients.
const (
	tick = 500 * time.Millisecond
	// minBytesPerTick is the pace, 128 KiB/s, below which a tick counts as slow.
	minBytesPerTick = 64 << 10
	// patience is how many slow ticks in a row others must put up with.
	patience = 4
	// maxTicks is how long they must put up with a transfer at any pace.
	maxTicks = 60

	// watchDelay spares quick requests the goroutine of watchClient.
	watchDelay = 100 * time.Millisecond
)

var (
	errIdle      = errors.New("idle for longer than connections.max.idle.ms")
	errSlowLogin = errors.New("the client has not logged in within connections.max.handshake.ms")
	errStalled   = errors.New("the client stalled in the middle of a request or reply")
)

func timedOut(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

// interruptRead wakes a blocked read. Cancel the reader's context first: a reader checks it after
// setting its own deadline, so that one of the two always takes effect.
func (c *conn) interruptRead() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

// peek waits until the next n bytes are in the read buffer.
func (c *conn) peek(n int) ([]byte, error) {
	idle := c.server.settings.ConnectionsMaxIdle
	for deadline := time.Now().Add(idle); ; {
		if c.in.Buffered() < n {
			_ = c.socket.SetReadDeadline(deadline) // on a closed socket the read fails too
		}
		if err := c.reading.Err(); err != nil {
			return nil, err
		}
		b, err := c.in.Peek(n)
		if !timedOut(err) {
			return b, c.checkRead(err)
		}
		// A client that waits for our replies is not idle.
		if deadline = time.Now().Add(idle); c.pipeline.empty() {
			deadline = time.Unix(0, c.lastReply.Load()).Add(idle)
		}
		if time.Until(deadline) <= 0 {
			return nil, errIdle
		}
	}
}

// checkRead notes that the client is gone, if err says so.
func (c *conn) checkRead(err error) error {
	if err != nil && !timedOut(err) {
		c.stopReplying()
	}
	return err
}

func (c *conn) write(frame net.Buffers) error {
	defer func() { c.lastReply.Store(time.Now().UnixNano()) }()
	unread := &c.memory[forUnreadReplies]
	defer unread.settle()
	uncharged := int(int64(binary.BigEndian.Uint32(frame[0])) - c.memory[forRecords].held.Load())
	out := transfer{conn: c}
	return out.run(c.replying, func() (int64, error) {
		n, err := tlsnet.WriteBuffers(c.socket, &frame)
		// A reply's size is not known before it is made, so it is charged only once it lingers.
		if timedOut(err) && uncharged > readBufferBytes && unread.held.Load() == 0 {
			waiting, cancel := context.WithTimeout(c.replying, 2*tick)
			defer cancel()
			if unread.take(waiting, min(uncharged, unread.budget.size)) != nil {
				return n, errStalled
			}
		}
		return n, err
	})
}

// transfer is the reading of one frame, or the writing of one.
type transfer struct {
	conn *conn
	// lane is where the frame that is being read holds others up, in parts or on credit. A write has none.
	lane *arrivals

	inTick           bool
	moved            int64 // in this tick
	ticks, slowTicks int
}

func (t *transfer) startTick() {
	// On a closed socket the read or write fails too.
	if deadline := time.Now().Add(tick); t.lane != nil {
		_ = t.conn.socket.SetReadDeadline(deadline)
	} else {
		_ = t.conn.socket.SetWriteDeadline(deadline)
	}
	t.inTick = true
}

func (t *transfer) inTheWay() bool {
	return t.conn.memory.inTheWay() || t.lane != nil && t.lane.contended()
}

// excuse starts the tick again, after a wait that was not the client's doing.
func (t *transfer) excuse() { t.inTick = false }

// run calls move, which goes on where it stopped, until it ends other than by its deadline.
func (t *transfer) run(ctx context.Context, move func() (int64, error)) error {
	for {
		if !t.inTick {
			t.startTick()
		}
		n, err := move()
		if t.moved += n; !timedOut(err) {
			return err
		}
		if t.slowTicks++; t.moved >= minBytesPerTick {
			t.slowTicks = 0
		}
		t.inTick, t.moved, t.ticks = false, 0, t.ticks+1
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case time.Duration(t.ticks)*tick >= t.conn.server.settings.ConnectionsMaxIdle,
			(t.slowTicks >= patience || t.ticks >= maxTicks) && t.inTheWay():
			return errStalled
		}
	}
}

// watchClient runs wait, which must not read from the socket. Meanwhile it calls interrupt if the
// client hangs up, or if the wait is long and holds memory that others need.
func (c *conn) watchClient(interrupt, wait func()) {
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	watcher := time.AfterFunc(watchDelay, func() {
		defer close(stopped)
		c.watch(ctx, interrupt)
	})
	defer func() {
		stop()
		if !watcher.Stop() {
			c.interruptRead()
			<-stopped
		}
	}()
	wait()
}

// watch reads ahead into the buffer, since only a read shows that a client has hung up.
func (c *conn) watch(ctx context.Context, interrupt func()) {
	for start := time.Now(); ; {
		_ = c.socket.SetReadDeadline(time.Now().Add(tick))
		if ctx.Err() != nil {
			return
		}
		_, err := c.in.Peek(c.in.Buffered() + 1)
		if errors.Is(err, bufio.ErrBufferFull) {
			select {
			case <-time.After(tick):
			case <-ctx.Done():
			}
		} else if c.checkRead(err) != nil && !timedOut(err) {
			interrupt()
			return
		}
		if time.Since(start) >= patience*tick && c.memory.inTheWay() {
			interrupt()
		}
	}
}

// close ends the connection. Closing a socket that has unread input resets it, which discards
// replies still on their way, so after a recent reply the client gets a tick to close first.
func (c *conn) close() {
	if time.Since(time.Unix(0, c.lastReply.Load())) < tick {
		tlsnet.Linger(c.socket, tick)
	}
	_ = c.socket.Close()
}
