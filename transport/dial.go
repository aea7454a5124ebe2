package transport

import (
	"context"
	"fmt"
	"net"

	"highwater/internal/pki"
	"highwater/internal/tlsnet"
)

// dial connects and shakes hands, within the session timeout.
func (m *Mesh) dial(ctx context.Context, address string, self Identity, l lane) (net.Conn, hello, error) {
	ctx, cancel := context.WithTimeout(ctx, m.sessionTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, hello{}, err
	}
	keep := context.AfterFunc(ctx, func() { _ = socket.Close() })
	c, other, err := m.introduce(ctx, socket, self, l)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = socket.Close()
		return nil, hello{}, fmt.Errorf("handshake with %s: %w", address, err)
	}
	return c, other, nil
}

func (m *Mesh) introduce(ctx context.Context, c net.Conn, self Identity, l lane) (_ net.Conn, other hello, err error) {
	if m.credentials != nil {
		if c, err = tlsnet.Client(ctx, c, m.credentials.ToPeer()); err != nil {
			return nil, hello{}, err
		}
	}
	if err = writeHello(c, self, l); err == nil {
		other, err = readHello(c)
	}
	if err != nil {
		return nil, hello{}, tlsnet.ExplainAlert(err)
	}
	return c, other, pki.CheckPeer(tlsnet.State(c), other.Node)
}

// Identify asks the node at an address who it is, whichever cluster either side belongs to.
func (m *Mesh) Identify(ctx context.Context, address string) (Identity, error) {
	c, other, err := m.dial(ctx, address, m.Self(), laneNone)
	if err != nil {
		return Identity{}, err
	}
	_ = c.Close() // nothing is left to send
	return other.Identity, nil
}
