package tlsnet

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Whoever is refused tries again, so a reason is a warning once in a while for each host, and only
// so many are. The rest is logged at debug level.
const (
	warningPeriod = time.Minute
	maxWarnings   = 64
	maxPerHost    = 8 // as a reason may quote what the host has sent
)

// alert is a fatal TLS alert, protocol_version. Kafka's clients know it as the sign of a TLS port.
const alert = "\x15\x03\x03\x00\x02\x02\x46"

// Port says what one of a node's ports speaks, and turns away what speaks otherwise.
type Port struct {
	Name string // for the log
	// TLS is nil on a plain port.
	TLS           *tls.Config
	HandshakeTime time.Duration
	// PlainReply answers plain text on a port with TLS. If it is empty, a TLS alert does.
	PlainReply string
	Logger     hclog.Logger

	mu          sync.Mutex          // guards the fields below
	warned      map[string][]string // the reasons, by host
	warnings    int
	warnedSince time.Time
}

// Listen returns a listener for the port. Its Accept never waits for a handshake.
func (p *Port) Listen(l net.Listener) net.Listener { return listener{l, p} }

type listener struct {
	net.Listener
	port *Port
}

func (l listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if l.port.TLS != nil {
		c := newConn(socket, tls.Server, l.port.TLS)
		c.port = l.port
		return c, nil
	}
	if tcp, ok := socket.(*net.TCPConn); ok {
		return &plainConn{TCPConn: tcp, port: l.port}, nil
	}
	return socket, nil
}

// plainConn is a TCP connection that looks at its first bytes.
type plainConn struct {
	*net.TCPConn
	port  *Port
	begun bool
}

func (c *plainConn) Read(b []byte) (int, error) {
	n, err := c.TCPConn.Read(b)
	if c.begun || n == 0 {
		return n, err
	}
	c.begun = true
	// A handshake record of any version, which holds a ClientHello.
	if n > 5 && b[0] == 0x16 && b[1] == 3 && b[5] == 1 {
		c.port.refuse(c.TCPConn, ErrUnwantedTLS)
		return 0, io.EOF
	}
	return n, err
}

// refuse logs why a connection is of no use, and lets the other side learn it.
func (p *Port) refuse(socket net.Conn, why error) {
	reply := ""
	switch {
	case errors.Is(why, io.EOF), errors.Is(why, syscall.ECONNRESET), errors.Is(why, net.ErrClosed), errors.Is(why, context.Canceled):
		p.Logger.Debug("a connection ended in its handshake", "port", p.Name, "remote", socket.RemoteAddr(), "reason", why)
		return // as a probe of the port does
	case errors.Is(why, ErrUnwantedTLS):
		reply = "This port does not speak TLS.\n"
	case errors.Is(why, errPlainText):
		if reply = p.PlainReply; reply == "" {
			reply = alert
		}
	}
	p.Refused(socket.RemoteAddr(), why)
	writeNow(socket, []byte(reply))
	Linger(socket, lingerTime)
}

// Refused logs that a connection was turned away. The reason should not differ between attempts.
func (p *Port) Refused(remote net.Addr, why error) {
	host, _, _ := net.SplitHostPort(remote.String())
	level := hclog.Debug
	if p.isNews(host, why.Error()) {
		level = hclog.Warn
	}
	p.Logger.Log(level, "refused a connection", "port", p.Name, "remote", remote, "reason", why)
}

func (p *Port) isNews(host, reason string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.warnedSince) > warningPeriod {
		p.warned, p.warnings, p.warnedSince = map[string][]string{}, 0, time.Now()
	}
	reasons := p.warned[host]
	if slices.Contains(reasons, reason) || len(reasons) == maxPerHost || p.warnings == maxWarnings {
		return false
	}
	p.warned[host] = append(reasons, reason)
	p.warnings++
	return true
}
