package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"highwater/internal/gate"
	"highwater/internal/notify"
	"highwater/internal/pki"
	"highwater/internal/tlsnet"
	"highwater/internal/types"
)

const (
	maxInboundConnections = 1024
	// maxStrangers bounds those of them that have not said hello, and so leaves room for peers.
	maxStrangers = 512
	// maxBytesFromConnection bounds the requests of one connection that are being served.
	maxBytesFromConnection = 48 << 20
	// requestOverhead is charged for each on top of its body, and so bounds their number too.
	requestOverhead = 4 << 10
)

type inboundKey struct {
	node types.NodeID
	lane lane
}

func (m *Mesh) acceptLoop(l net.Listener) {
	slots, strangers := semaphore.NewWeighted(maxInboundConnections), gate.NewLobby(maxStrangers, 0)
	for {
		raw, err := l.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !notify.Sleep(m.ctx, maxRedialPause) {
				return
			}
			m.logger.Warn("cannot accept a peer's connection", "error", err)
			continue
		}
		if !slots.TryAcquire(1) {
			_ = raw.Close()
			continue
		}
		strangers.Enter(m.ctx, raw)
		m.running.Go(func() {
			defer slots.Release(1)
			defer strangers.Leave(raw)
			err := m.serveConn(raw, strangers)
			m.logger.Debug("connection on the peer port ended", "remote", raw.RemoteAddr(), "error", err)
		})
	}
}

func (m *Mesh) serveConn(raw net.Conn, strangers *gate.Lobby) error {
	c := newConn(m.ctx, raw)
	defer c.cancel(nil)
	if err := tlsnet.Handshake(c.ctx, raw); err != nil {
		return err
	}
	other, err := m.greet(raw)
	if err != nil {
		return err
	}
	strangers.Leave(raw)
	if other.lane == laneNone {
		return m.serveVisit(c.ctx, raw, other.Identity)
	}
	key := inboundKey{other.Node, other.lane}
	m.replaceInbound(key, c)
	defer m.forgetInbound(key, c)
	if p, err := m.peer(other.Node); err == nil {
		p.hurry()
	}

	var requests sync.WaitGroup
	defer requests.Wait()
	var unanswered atomic.Int32
	budget := semaphore.NewWeighted(maxBytesFromConnection)
	return c.run(func(r *bufio.Reader) error {
		h, err := readHeader(r, other.lane.frameLimit())
		if err != nil {
			return err
		}
		cost := int64(h.length() + requestOverhead)
		if err := budget.Acquire(c.ctx, cost); err != nil {
			return err
		}
		body, err := readBody(r, h)
		if err != nil {
			return err
		}
		unanswered.Add(1)
		requests.Go(func() {
			defer budget.Release(cost)
			if reply, err := m.serveRequest(c.ctx, key, h.kind(), body); err != nil {
				c.cancel(err)
			} else {
				c.send(encodeFrame(kindReply, h.id(), reply), unanswered.Add(-1) == 0)
			}
		})
		return nil
	})
}

// greet answers a hello even from a node that it then refuses, so that the other side can say why.
// Only one that is not who it claims to be learns nothing.
func (m *Mesh) greet(raw net.Conn) (hello, error) {
	if err := raw.SetDeadline(time.Now().Add(m.sessionTimeout)); err != nil {
		return hello{}, err
	}
	other, err := readHello(raw)
	if err != nil {
		return hello{}, err
	}
	if err := pki.CheckPeer(tlsnet.State(raw), other.Node); err != nil {
		m.port.Refused(raw.RemoteAddr(), err)
		return hello{}, err
	}
	self := m.Self()
	if err := writeHello(raw, self, other.lane); err != nil {
		return hello{}, err
	}
	if other.lane == laneNone {
		return other, nil
	}
	if err := admit(self, other); err != nil {
		m.noteCaller(other.Identity)
		return hello{}, err
	}
	return other, raw.SetDeadline(time.Time{})
}

// replaceInbound ends the connection that a peer has given up for a new one.
func (m *Mesh) replaceInbound(key inboundKey, c *conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.inbound[key]; old != nil {
		old.cancel(errors.New("the peer has connected again"))
	}
	m.inbound[key] = c
}

func (m *Mesh) forgetInbound(key inboundKey, c *conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inbound[key] == c {
		delete(m.inbound, key)
	}
}

// serveRequest returns the reply. An error means that the peer broke the protocol.
func (m *Mesh) serveRequest(ctx context.Context, from inboundKey, kind frameKind, body []byte) ([]byte, error) {
	switch kind {
	case kindRoll:
		return m.serveRoll(from.node, body)
	case kindBeats:
		return m.serveBeats(from.node, body)
	case kindAppend, kindVote, kindPreVote, kindTimeoutNow, kindReach:
		return m.serveRaft(ctx, from.node, kind, body)
	case kindCall:
		return m.serveCall(ctx, from, body)
	default:
		return nil, fmt.Errorf("request of unknown kind %d", kind)
	}
}
