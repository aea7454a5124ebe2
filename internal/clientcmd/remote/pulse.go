package remote

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/notify"
)

const (
	pingInterval   = 500 * time.Millisecond
	redialInterval = 100 * time.Millisecond
	// firstPingPatience is how long a dial waits for a node's first answer. A slower node is not
	// shut out: the ping goes on, and a later dial gets through.
	firstPingPatience = 250 * time.Millisecond
	// silenceLimit is how long a node may ignore a ping before its connections are dropped.
	silenceLimit = 4 * time.Second
	maxPingReply = 1 << 20
)

// What can be wrong with an address, worded to follow it in a sentence.
var (
	errSilent   = errors.New("does not answer")
	errRefused  = errors.New("refuses connections")
	errNoHost   = errors.New("has a host name that does not resolve")
	errHungUp   = errors.New("closes the connection (is it a node's peer port?)")
	errHTTP     = errors.New("speaks HTTP, not the Kafka protocol")
	errNotKafka = errors.New("does not speak the Kafka protocol")
)

// pulse knows whether the node at one address answers.
type pulse struct {
	address string
	born    time.Time
	pinged  chan struct{} // closed once the first ping has ended, either way
	once    sync.Once

	mu      sync.Mutex // guards trouble and conns
	trouble error      // nil while the node answers
	conns   map[*trackedConn]struct{}
}

func newPulse(address string) *pulse {
	return &pulse{
		address: address,
		born:    time.Now(),
		pinged:  make(chan struct{}),
		trouble: errSilent,
		conns:   map[*trackedConn]struct{}{},
	}
}

// run pings the node until ctx ends.
func (p *pulse) run(ctx context.Context) {
	for {
		err := p.pingUntilFailure(ctx)
		if ctx.Err() != nil {
			return
		}
		p.report(diagnose(err))
		if !notify.Sleep(ctx, redialInterval) {
			return
		}
	}
}

func (p *pulse) pingUntilFailure(ctx context.Context) error {
	conn, err := dialTCP(ctx, p.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for {
		if err := conn.SetDeadline(time.Now().Add(silenceLimit)); err != nil {
			return err
		}
		if err := ping(conn); err != nil {
			return err
		}
		p.report(nil)
		if !notify.Sleep(ctx, pingInterval) {
			return ctx.Err()
		}
	}
}

// ping exchanges ApiVersions v0, which every Kafka server answers from memory.
func ping(conn io.ReadWriter) error {
	const correlationID = 0x4857
	// This frame's length, 10, is a newline, so an HTTP server refuses it without waiting for more.
	request := new(kmsg.RequestFormatter).AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), correlationID)
	if _, err := conn.Write(request); err != nil {
		return err
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(head[:])
	switch {
	case string(head[:5]) == "HTTP/":
		return errHTTP
	case size < 4 || size > maxPingReply || binary.BigEndian.Uint32(head[4:]) != correlationID:
		return errNotKafka
	}
	_, err := io.CopyN(io.Discard, conn, int64(size-4))
	return err
}

func diagnose(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errNoHost
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return errSilent
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return errRefused
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return errHungUp
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errors.New("cannot be reached: " + errno.Error())
	}
	return err
}

func (p *pulse) report(trouble error) {
	p.mu.Lock()
	p.trouble = trouble
	if errors.Is(trouble, errSilent) {
		for conn := range p.conns {
			_ = conn.Conn.Close()
		}
		clear(p.conns)
	}
	p.mu.Unlock()
	p.once.Do(func() { close(p.pinged) })
}

func (p *pulse) check() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.trouble
}

// dial connects to the node if it answers pings.
func (p *pulse) dial(ctx context.Context) (net.Conn, error) {
	select {
	case <-p.pinged:
	case <-time.After(time.Until(p.born.Add(firstPingPatience))):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if trouble := p.check(); trouble != nil {
		// On this type of error franz-go tries the next node.
		return nil, &net.OpError{Op: "dial", Net: p.address, Err: trouble}
	}
	raw, err := dialTCP(ctx, p.address)
	if err != nil {
		return nil, err
	}
	conn := &trackedConn{Conn: raw, pulse: p}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns[conn] = struct{}{}
	return conn, nil
}

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: silenceLimit}).DialContext(ctx, "tcp", address)
}

// trackedConn is a connection that its pulse closes if the node falls silent.
type trackedConn struct {
	net.Conn
	pulse *pulse
}

func (c *trackedConn) Close() error {
	c.pulse.mu.Lock()
	delete(c.pulse.conns, c)
	c.pulse.mu.Unlock()
	return c.Conn.Close()
}
