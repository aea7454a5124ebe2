package tlsnet

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// lingerTime is how long a refused connection stays open, for the other side to read why.
const lingerTime = 250 * time.Millisecond

// Conn is a TLS connection. Its first use waits for the handshake.
type Conn struct {
	net.Conn // the socket, for its addresses and deadlines
	session  *tls.Conn
	records  records
	port     *Port // that accepted it, or nil

	shaking  sync.Once
	shakeErr error

	writing sync.Mutex // guards unsent, and is held for the whole of a write
	unsent  []byte     // records that the socket has not taken
}

func newConn(socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *Conn {
	c := &Conn{Conn: socket, records: records{Conn: socket}}
	c.session = side(&c.records, config)
	return c
}

// Client shakes hands on a socket that this process has dialled, and closes it if that fails. In
// TLS 1.3 the other side's refusal of our certificate comes later, as the error of the first Read.
func Client(ctx context.Context, socket net.Conn, config *tls.Config) (net.Conn, error) {
	c := newConn(socket, tls.Client, config)
	if err := c.handshake(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Handshake completes the handshake of a connection that a Port has accepted, if it has TLS. One
// that fails is logged and closed.
func Handshake(ctx context.Context, conn net.Conn) error {
	if c, ok := conn.(*Conn); ok {
		return c.handshake(ctx)
	}
	return nil
}

// State returns what the handshake has settled, or nil if the connection is plain.
func State(conn net.Conn) *tls.ConnectionState {
	if c, ok := conn.(*Conn); ok {
		return new(c.ConnectionState())
	}
	return nil
}

// ConnectionState waits for the handshake. It is where net/http gets Request.TLS from, before it reads.
func (c *Conn) ConnectionState() tls.ConnectionState {
	_ = c.handshake(context.Background()) // Read reports it
	return c.session.ConnectionState()
}

func (c *Conn) handshake(ctx context.Context) error {
	c.shaking.Do(func() {
		if c.port != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, c.port.HandshakeTime)
			defer cancel()
		}
		err := c.session.HandshakeContext(ctx)
		if err == nil {
			c.records.shaken.Store(0)
			c.records.established.Store(true)
			return
		}
		c.shakeErr = explain(err)
		if c.port != nil {
			c.port.refuse(c.Conn, c.shakeErr)
		}
		_ = c.Conn.Close()
	})
	return c.shakeErr
}

func (c *Conn) Read(b []byte) (int, error) {
	if err := c.handshake(context.Background()); err != nil {
		return 0, err
	}
	n, err := c.session.Read(b)
	if n > 0 {
		c.records.shaken.Store(0)
	}
	return n, err
}

// CloseWrite says that nothing more will be written.
func (c *Conn) CloseWrite() error {
	c.sayGoodbye()
	return closeWrite(c.Conn)
}

// Close does not wait for the other side, nor for a write under way.
func (c *Conn) Close() error {
	c.sayGoodbye()
	return c.Conn.Close()
}

// sayGoodbye sends the alert that marks a proper end, if it can leave at once.
func (c *Conn) sayGoodbye() {
	if !c.records.established.Load() || !c.writing.TryLock() {
		return
	}
	defer c.writing.Unlock()
	if len(c.unsent) == 0 {
		_ = c.session.CloseWrite() // only makes the record
		writeNow(c.Conn, c.records.take())
	}
}
