package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"highwater/internal/access"
	"highwater/internal/pki"
	"highwater/internal/tlsnet"
)

// maxLoginBytes bounds what a stranger may send at a time. It fits the read buffer.
const maxLoginBytes = readBufferBytes - 4

var errRevoked = errors.New("the user's password has been changed or deleted")

// session is who a connection's client is. Only the connection's own goroutine uses it.
type session struct {
	principal access.Principal
	encrypted bool
	// login is the exchange that is under way, if any. After SaslHandshake v0 it is bare: its
	// messages are not wrapped in requests.
	login access.Login
	bare  bool
	// failure ends the connection once the client has been told.
	failure error
}

// logIn returns nil once the client is known, or at once if nobody needs to be.
func (c *conn) logIn() error {
	guard, s, state := c.server.guard, &c.session, tlsnet.State(c.socket)
	s.principal, s.encrypted = access.Anonymous(c.host), state != nil
	if name, certified := pki.User(state); certified && guard.Enforcing() {
		s.principal = s.principal.Certified(name)
	}
	for s.mustLogIn(guard) && s.failure == nil {
		serve := c.serveStranger
		if s.bare {
			serve = c.serveBareMessage
		}
		if err := serve(); err != nil {
			return err
		}
	}
	return s.failure
}

func (s *session) mustLogIn(guard *access.Guard) bool {
	return guard.Enforcing() && !s.principal.LoggedIn()
}

// serveStranger serves one of the requests that lead to a login. As in Kafka, any other has no reply.
func (c *conn) serveStranger() error {
	p, err := c.readPrefix()
	if err != nil {
		return err
	}
	switch {
	case !p.api.needs.noLogin:
		return fmt.Errorf("%w: %s came before a login; the client needs SASL or a certificate", errBadRequest, p)
	case p.size > maxLoginBytes:
		return fmt.Errorf("%w: %s has %d bytes, and the limit before a login is %d", errBadRequest, p, p.size, maxLoginBytes)
	}
	return c.serveSerial(p)
}

// serveBareMessage answers a SASL message that has only its length in front. There is no way to say no.
func (c *conn) serveBareMessage() error {
	b, err := c.peek(4)
	if err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(b)
	if size > maxLoginBytes {
		return fmt.Errorf("%w: a SASL message has %d bytes, and the limit is %d", errBadRequest, size, maxLoginBytes)
	}
	if b, err = c.peek(4 + int(size)); err != nil {
		return err
	}
	reply, err := c.session.step(c.reading, b[4:])
	if err != nil {
		return err
	}
	_, _ = c.in.Discard(len(b)) // they are in the buffer
	return c.write(net.Buffers{append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...)})
}

// checkSession ends a connection whose login no longer holds. Its client then has to log in again.
func (c *conn) checkSession() error {
	if !c.server.guard.Admits(c.session.principal) {
		return errRevoked
	}
	return nil
}
