package transport

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// maxBytesToPeer bounds the entries that all groups together have in flight to one peer.
const maxBytesToPeer = 16 << 20

// peer is another node, as this one reaches it. It is up while all its lanes are connected, and
// they stay connected only while it answers heartbeats.
type peer struct {
	mesh  *Mesh
	id    types.NodeID
	links [laneCount]*link
	bulk  *semaphore.Weighted  // bytes of entries in flight
	polls *semaphore.Weighted  // questions of campaigns in flight
	roll  atomic.Pointer[roll] // the last that it has answered, unless a call has failed since
	beats beatQueue
	disk  atomic.Uint32             // its diskspace.Level, as it last said
	gone  atomic.Pointer[time.Time] // when it was last known to have no process

	ctx    context.Context // ends when the peer is removed, or the Mesh closed
	cancel context.CancelFunc

	mu         sync.Mutex // guards the fields below
	addresses  []string
	address    string   // the one of them that is being dialled
	identity   Identity // from its last handshake
	up         bool
	complaints map[string]string // why it is down at each address, as last logged
}

func newPeer(m *Mesh, id types.NodeID, addresses ...string) *peer {
	p := &peer{mesh: m, id: id, complaints: map[string]string{}, bulk: semaphore.NewWeighted(maxBytesToPeer)}
	p.polls = semaphore.NewWeighted(maxPollsToPeer)
	p.ctx, p.cancel = context.WithCancel(m.ctx)
	p.setAddresses(addresses)
	p.beats.begun, p.beats.urgent = make(chan struct{}, 1), make(chan struct{}, 1)
	for l := range laneCount {
		p.links[l] = newLink(p, l)
	}
	return p
}

func (p *peer) setAddresses(addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.addresses = addresses; !slices.Contains(addresses, p.address) {
		p.address = addresses[0]
	}
}

func (p *peer) currentAddress() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.address
}

func (p *peer) state() (Identity, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.identity, p.up
}

func (p *peer) linkUp(l lane, identity Identity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l == laneControl {
		p.identity = identity
	}
	for _, link := range p.links {
		if !link.connected() {
			return
		}
	}
	// The control lane may be connected and yet to call this.
	if !p.up && p.identity.Member == identity.Member {
		p.up = true
		clear(p.complaints)
		p.mesh.logger.Info("peer is up", "node", p.id, "address", p.address, "newest_protocol", identity.Protocols.Newest)
		p.mesh.changed.Notify()
	}
}

func (p *peer) linkDown(ctx context.Context, l lane, why error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.up {
		p.up = false
		p.mesh.changed.Notify()
	}
	if l != laneControl || ctx.Err() != nil {
		return
	}
	// What silenced one lane has silenced the others, which have no heartbeat to notice it.
	p.links[laneBulk].drop(why)
	p.links[laneCalls].drop(why)
	if complaint := rootCause(why).Error(); complaint != p.complaints[p.address] && !errors.Is(why, errNoCluster) {
		p.complaints[p.address] = complaint
		p.mesh.logger.Warn("peer is down", "node", p.id, "address", p.address, "error", why)
	}
	p.address = p.addresses[(slices.Index(p.addresses, p.address)+1)%len(p.addresses)]
}

// rootCause strips what differs from one attempt to the next, such as the local port.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// hurry redials at once, because the peer has just been heard from.
func (p *peer) hurry() {
	for _, link := range p.links {
		if !link.connected() {
			notify.Poke(link.redial)
		}
	}
}
