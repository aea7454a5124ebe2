package transport

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"highwater/internal/diskspace"
	"highwater/internal/notify"
	"highwater/internal/pki"
	"highwater/internal/tlsnet"
	"highwater/internal/types"
)

// Config is what a Mesh needs.
type Config struct {
	Self     Identity
	Listener net.Listener // the Mesh closes it
	// Credentials, unless nil, put TLS on every connection. Each side must then have the certificate of the node in its hello.
	Credentials *pki.Credentials
	// ElectionTimeout is how long a follower waits for a silent leader, and a leader for a silent majority.
	ElectionTimeout time.Duration
	// SessionTimeout is how long a peer may stay silent before it counts as down.
	SessionTimeout time.Duration
	// Disk is what this node tells its peers of its room. It may be nil.
	Disk   *diskspace.Watcher
	Logger hclog.Logger
}

// Mesh is one node's connections to all the others.
type Mesh struct {
	electionTimeout time.Duration
	sessionTimeout  time.Duration
	beatInterval    time.Duration
	disk            *diskspace.Watcher
	logger          hclog.Logger
	credentials     *pki.Credentials
	port            *tlsnet.Port
	changed         notify.Signal
	changes         atomic.Uint64       // rises after any endpoint has come, gone or changed
	allowance       atomic.Int64        // a duration; see allowForLag
	rolls           sync.Map            // the last *roll that each node has called here
	elections       *semaphore.Weighted // a permit for each that an instance here stands in
	bereaved        chan struct{}       // poked when a peer's process is found to have ended

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu        sync.RWMutex // guards the fields below
	self      Identity
	peers     map[types.NodeID]*peer
	endpoints map[types.RaftGroup]*Endpoint
	handlers  map[Method]Handler
	inbound   map[inboundKey]*conn
	reception Reception
	caller    Identity // the last member of a cluster to dial this node while it had none
}

// NewMesh starts to answer on the listener. Until the node has a cluster, it only says who it is.
func NewMesh(c Config) *Mesh {
	c.Self.Protocols = cmp.Or(c.Self.Protocols, Protocols{OldestProtocol, NewestProtocol})
	m := &Mesh{
		electionTimeout: c.ElectionTimeout,
		sessionTimeout:  c.SessionTimeout,
		beatInterval:    min(c.ElectionTimeout/10, 100*time.Millisecond),
		disk:            c.Disk,
		logger:          c.Logger,
		credentials:     c.Credentials,
		port:            &tlsnet.Port{Name: "peer", TLS: c.Credentials.ForPeers(), HandshakeTime: c.SessionTimeout, Logger: c.Logger},
		elections:       semaphore.NewWeighted(maxElections),
		bereaved:        make(chan struct{}, 1),
		self:            c.Self,
		peers:           map[types.NodeID]*peer{},
		endpoints:       map[types.RaftGroup]*Endpoint{},
		handlers:        map[Method]Handler{},
		inbound:         map[inboundKey]*conn{},
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	context.AfterFunc(m.ctx, func() { _ = c.Listener.Close() })
	m.running.Go(func() { m.acceptLoop(m.port.Listen(c.Listener)) })
	m.running.Go(func() { m.watch(m.ctx) })
	return m
}

// Close ends every connection, and waits for the Mesh's goroutines. Cut the endpoints first.
func (m *Mesh) Close() {
	m.cancel()
	m.running.Wait()
}

// Self returns this node's identity.
func (m *Mesh) Self() Identity {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.self
}

// SetCluster admits peers of this cluster from now on, and no others.
func (m *Mesh) SetCluster(id string, founders []types.Member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.self.Cluster, m.self.Founders = id, founders
}

// AddPeer keeps connections to a node from now on, at the first of its addresses that works.
// Addresses given earlier are forgotten, though a connection that is up stays up.
func (m *Mesh) AddPeer(id types.NodeID, addresses ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if id == m.self.Node {
		return
	}
	if p := m.peers[id]; p != nil {
		p.setAddresses(addresses)
		return
	}
	p := newPeer(m, id, addresses...)
	m.peers[id] = p
	m.running.Go(func() { p.rollLoop(p.ctx) })
	m.running.Go(func() { p.beatLoop(p.ctx) })
	for _, l := range p.links {
		m.running.Go(func() { l.run(p.ctx) })
	}
}

// RemovePeer stops dialling a node, and forgets it.
func (m *Mesh) RemovePeer(id types.NodeID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[id]; p != nil {
		p.cancel()
		delete(m.peers, id)
		m.changed.Notify()
	}
}

func (m *Mesh) peer(id types.NodeID) (*peer, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if p := m.peers[id]; p != nil {
		return p, nil
	}
	return nil, ErrUnreachable
}

// Up returns who a node says that it is, if it answers. This node is always up.
func (m *Mesh) Up(id types.NodeID) (Identity, bool) {
	if self := m.Self(); id == self.Node {
		return self, true
	}
	p, err := m.peer(id)
	if err != nil {
		return Identity{}, false
	}
	return p.state()
}

// Disk returns how much room a node has, which may be this one. A peer has enough until it says otherwise.
func (m *Mesh) Disk(id types.NodeID) diskspace.Level {
	if id == m.Self().Node {
		return m.disk.Level()
	}
	if p, err := m.peer(id); err == nil {
		return diskspace.Level(p.disk.Load())
	}
	return diskspace.Ample
}

// Peers returns the ids of the other nodes, up or down, in order.
func (m *Mesh) Peers() []types.NodeID {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Sorted(maps.Keys(m.peers))
}

// Await returns once a condition holds, which it checks whenever a peer comes up or goes down.
func (m *Mesh) Await(ctx context.Context, holds func() bool) error {
	return m.changed.Await(ctx, holds)
}

// Changed returns a channel that is closed when a peer next comes up or goes down.
func (m *Mesh) Changed() <-chan struct{} { return m.changed.Next() }
