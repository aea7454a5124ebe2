package remote

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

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
	// barredInterval keeps a wrong password from being tried ten times a second.
	barredInterval = 2 * time.Second
)

// pulse knows whether the node at one address answers, and lets this client in.
type pulse struct {
	address  string
	security Security
	born     time.Time
	pinged   chan struct{} // closed once the first ping has ended, either way
	once     sync.Once
	// doubted says that a new connection has failed. The one for pings outlives the certificate or
	// password that it began with, so it must begin again to learn why.
	doubted atomic.Bool

	mu      sync.Mutex // guards trouble and conns
	trouble error      // nil while the node answers
	conns   map[*trackedConn]struct{}
}

func newPulse(address string, security Security) *pulse {
	return &pulse{
		address:  address,
		security: security,
		born:     time.Now(),
		pinged:   make(chan struct{}),
		trouble:  errSilent,
		conns:    map[*trackedConn]struct{}{},
	}
}

// run pings the node until ctx ends.
func (p *pulse) run(ctx context.Context) {
	for {
		greeted, err := p.pingUntilFailure(ctx)
		if err == nil {
			continue
		}
		trouble := p.security.diagnose(ctx, p.address, err, greeted)
		if ctx.Err() != nil {
			return
		}
		p.report(trouble)
		pause := redialInterval
		if _, ok := errors.AsType[*barrierError](trouble); ok {
			pause = barredInterval
		}
		if !notify.Sleep(ctx, pause) {
			return
		}
	}
}

// pingUntilFailure returns no error if it ends because of a doubt.
func (p *pulse) pingUntilFailure(ctx context.Context) (greeted bool, err error) {
	conn, release, err := p.security.open(ctx, p.address)
	if err != nil {
		return false, err
	}
	defer release()
	if err := p.security.greet(ctx, conn, p.address); err != nil {
		return false, err
	}
	p.doubted.Store(false)
	for p.report(nil); notify.Sleep(ctx, pingInterval); {
		if err := conn.SetDeadline(time.Now().Add(silenceLimit)); err != nil {
			return true, err
		}
		if _, err := ping(conn); err != nil || p.doubted.Load() {
			return true, err
		}
	}
	return true, ctx.Err()
}

// open returns a connection that ends with ctx, or after silenceLimit unless its deadline is moved.
func (s Security) open(ctx context.Context, address string) (conn net.Conn, release func(), err error) {
	raw, err := dialTCP(ctx, address)
	if err != nil {
		return nil, nil, err
	}
	_ = raw.SetDeadline(time.Now().Add(silenceLimit)) // fails only once closed, which the next call reports
	if conn, err = s.protect(ctx, raw, address); err != nil {
		return nil, nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	return conn, func() {
		stop()
		_ = conn.Close()
	}, nil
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

// heard reports whether the first ping has ended.
func (p *pulse) heard() bool {
	select {
	case <-p.pinged:
		return true
	default:
		return false
	}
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
	p.conns[conn] = struct{}{}
	p.mu.Unlock()
	return p.security.protect(ctx, conn, p.address)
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
