package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"highwater/internal/tlsnet"
)

// maxVisitBytes bounds a visit's question, and its answer.
const maxVisitBytes = 16 << 10

// Reception answers a visit. Of what the visitor says of itself, TLS vouches for the id, and nothing for the rest.
type Reception func(ctx context.Context, visitor Identity, question []byte) ([]byte, error)

// Receive answers visits from now on.
func (m *Mesh) Receive(r Reception) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reception = r
}

// Visit puts one question to the node at an address, on a connection of its own. Unlike a peer's
// connection, that needs no common cluster and replaces no other. So a node can ask to be let in
// without disturbing a member that has its id.
func (m *Mesh) Visit(ctx context.Context, address string, question []byte) (Identity, []byte, error) {
	c, other, err := m.dial(ctx, address, m.Self(), laneNone)
	if err != nil {
		return Identity{}, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = c.Close() })
	if _, err := m.Self().Protocols.negotiate(other.Protocols); err != nil {
		return Identity{}, nil, fmt.Errorf("node %d at %s: %w", other.Node, address, err)
	}
	var answer []byte
	if err = writeFrame(c, kindCall, question); err == nil {
		_, answer, err = readFrame(c, kindReply, maxVisitBytes)
	}
	if err != nil {
		return Identity{}, nil, fmt.Errorf("node %d at %s: %w", other.Node, address, errNoAnswer)
	}
	return other.Identity, answer, nil
}

// serveVisit runs under the deadline of the handshake until it has the question.
func (m *Mesh) serveVisit(ctx context.Context, c net.Conn, visitor Identity) error {
	m.mu.RLock()
	reception := m.reception
	m.mu.RUnlock()
	_, question, err := readFrame(c, kindCall, maxVisitBytes)
	if errors.Is(err, io.EOF) || reception == nil {
		return nil // it only asked who this is, or has come too early
	} else if err != nil {
		return err
	}
	if _, err := m.Self().Protocols.negotiate(visitor.Protocols); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	defer cancel()
	answer, err := reception(ctx, visitor, question)
	if err == nil {
		err = c.SetDeadline(time.Now().Add(m.sessionTimeout))
	}
	if err != nil {
		return err
	}
	return writeFrame(c, kindReply, answer)
}

func writeFrame(c net.Conn, kind frameKind, body []byte) error {
	parts := net.Buffers(encodeFrame(kind, 0, body))
	_, err := tlsnet.WriteBuffers(c, &parts)
	return err
}

// Caller returns the last member of a cluster that has dialled this node as its peer, while this
// node had no cluster.
func (m *Mesh) Caller() (Identity, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.caller, m.caller.Cluster != ""
}

func (m *Mesh) noteCaller(caller Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.self.Cluster == "" {
		m.caller = caller
	}
}
