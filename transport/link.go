package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"
)

// Ways in which a request can go unanswered.
var (
	// ErrUnreachable means that the request was not sent.
	ErrUnreachable = errors.New("the node cannot be reached")
	// errNoAnswer means that the request may or may not have arrived.
	errNoAnswer = errors.New("the node did not answer")
)

const (
	minRedialPause = 10 * time.Millisecond
	maxRedialPause = 250 * time.Millisecond
)

// link is one lane to one peer. It keeps a connection dialled, and pairs replies with requests.
type link struct {
	peer   *peer
	lane   lane
	redial chan struct{} // cuts a pause short

	mu      sync.Mutex // guards the fields below
	conn    *conn      // nil while disconnected
	lastID  uint64
	waiting map[uint64]chan []byte
	replies uint64 // received so far
}

func newLink(p *peer, l lane) *link {
	return &link{peer: p, lane: l, redial: make(chan struct{}, 1), waiting: map[uint64]chan []byte{}}
}

func (l *link) run(ctx context.Context) {
	pause := minRedialPause
	for ctx.Err() == nil {
		started := time.Now()
		err := l.connect(ctx)
		l.peer.linkDown(ctx, l.lane, err)
		if l.lane == laneControl && errors.Is(err, syscall.ECONNREFUSED) {
			l.peer.noteRefusal(started, pause < maxRedialPause) // the first may overtake its last messages
		}
		if time.Since(started) > maxRedialPause {
			pause = minRedialPause
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxRedialPause)
		case <-l.redial:
		case <-ctx.Done():
		}
	}
}

// connect dials, and serves the connection until it ends.
func (l *link) connect(ctx context.Context) error {
	m := l.peer.mesh
	self, address := m.Self(), l.peer.currentAddress()
	raw, other, err := m.dial(ctx, address, self, l.lane)
	if err != nil {
		return err
	}
	c := newConn(ctx, raw)
	defer c.cancel(nil)
	if err := admit(self, other); err != nil {
		return err
	}
	if other.Node != l.peer.id {
		return fmt.Errorf("the node at %s has id %d", address, other.Node)
	}
	l.setConn(c)
	defer l.setConn(nil)
	l.peer.linkUp(l.lane, other.Identity)
	return c.run(l.readReply)
}

func (l *link) setConn(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn = c
}

func (l *link) connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conn != nil
}

// drop ends the current connection, if there is one.
func (l *link) drop(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		l.conn.cancel(why)
	}
}

func (l *link) readReply(r *bufio.Reader) error {
	id, body, err := readFrame(r, kindReply, l.lane.frameLimit())
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replies++
	if reply, ok := l.waiting[id]; ok {
		delete(l.waiting, id)
		reply <- body
	}
	return nil
}

// request sends a frame and waits for the reply. A connection that gives no reply to anything for
// the whole timeout is dropped: after a network fault, dialling again beats TCP's own back-off.
func (l *link) request(ctx context.Context, timeout time.Duration, kind frameKind, body ...[]byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	reply := make(chan []byte, 1)
	l.mu.Lock()
	c, repliesBefore := l.conn, l.replies
	if c == nil {
		l.mu.Unlock()
		return nil, ErrUnreachable
	}
	l.lastID++
	id := l.lastID
	l.waiting[id] = reply
	alone := len(l.waiting) == 1
	l.mu.Unlock()

	c.send(encodeFrame(kind, id, body...), alone)
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	var cause error
	select {
	case body := <-reply:
		return body, nil
	case <-ctx.Done():
		cause = ctx.Err()
	case <-c.ctx.Done():
		cause = errConnectionLost
	case <-timer.C:
		cause = errSilent
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.waiting, id)
	if errors.Is(cause, errSilent) && l.replies == repliesBefore {
		c.cancel(fmt.Errorf("no answer for %v", timeout))
	}
	return nil, fmt.Errorf("%w: %w", errNoAnswer, cause)
}

var (
	errConnectionLost = errors.New("the connection was lost")
	errSilent         = errors.New("timed out")
)
