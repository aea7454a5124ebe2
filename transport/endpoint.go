package transport

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// Host is the Raft instance behind an Endpoint. No method may wait for its Raft loop.
type Host interface {
	// Term returns the term that the instance has saved. It rises before any vote in it is granted.
	Term() types.Term
	// Role returns Raft's state, which is that of a follower until the instance runs.
	Role() raft.RaftState
	// KnowsLeader reports whether Raft names a leader, which may be the instance itself.
	KnowsLeader() bool
	// Members returns the latest configuration. It is only called once the instance runs.
	Members() (voters, learners []types.Member)
	// Replicates reports whether the instance still leads in a term, with a member in its group.
	Replicates(term types.Term, to types.Member) bool
	// Reluctant reports whether the instance would rather not be handed the leadership.
	Reluctant() bool
	// Stalled reports whether a write to the instance's disk is overdue.
	Stalled() bool
	// Progressed says that a follower has taken an append, and whether it has thereby caught up
	// for the first time in this term.
	Progressed(joined bool)

	// Durable returns once the log is synced up to an index. A leader's may lag its appends.
	Durable(index types.Index) error

	// Floor returns the last entry that the log has archived, or the zero Position. It only rises. All
	// up to there is committed, and appends cannot carry it: retention or compaction may have removed any.
	Floor() types.Position
	// Reach reports whether the log holds a leader's floor. If not, it sets out to get it.
	Reach(leader types.Member, floor types.Position) bool

	// Withholds reports whether an append must wait until its follower has room for it.
	Withholds(to types.Member, req *raft.AppendEntriesRequest) bool
	// Pace holds back an append of some size for as long as the limit on catching up demands.
	Pace(to types.Member, req *raft.AppendEntriesRequest, size int) error
}

// Payloads lets a log hand Raft its entries without their data. Raft loads as many entries as an
// append may carry, whatever their size; the transport then loads the data of those that it sends.
type Payloads interface {
	Size(entry *raft.Log) int
	Load(entry *raft.Log) ([]byte, error)
}

// inlinePayloads is for a log whose entries come with their data.
type inlinePayloads struct{}

func (inlinePayloads) Size(entry *raft.Log) int             { return len(entry.Data) }
func (inlinePayloads) Load(entry *raft.Log) ([]byte, error) { return entry.Data, nil }

// Endpoint is the raft.Transport of one Raft instance.
type Endpoint struct {
	mesh     *Mesh
	group    types.RaftGroup
	self     types.Member
	instance uint64
	host     Host
	payloads Payloads
	inbox    chan raft.RPC

	ctx    context.Context // ends at Cut
	cancel context.CancelCauseFunc

	changed notify.Signal // see Changed; also when a follower is back
	stirred notify.Signal // a parked append may have something to say

	mu        sync.Mutex // guards the fields below; taken before the mesh's
	term      types.Term // in which followers was gathered
	followers map[types.Member]*follower
	end       types.Position // of the log, with the entries that are being stored
	begun     bool
	season    season
	leader    leadership
	campaign  *campaign // nil unless one is under way
	restUntil time.Time // no campaign starts before
}

var _ raft.Transport = (*Endpoint)(nil)

// Endpoint routes a group's messages to a new Raft instance. Payloads may be nil.
func (m *Mesh) Endpoint(group types.RaftGroup, generation types.Generation, host Host, payloads Payloads) *Endpoint {
	if payloads == nil {
		payloads = inlinePayloads{}
	}
	e := &Endpoint{
		mesh: m, group: group, self: m.Self().Member, instance: 1 + rand.Uint64N(math.MaxUint32),
		host: host, payloads: payloads, inbox: make(chan raft.RPC, 1),
	}
	e.self.Generation = generation
	e.ctx, e.cancel = context.WithCancelCause(m.ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endpoints[group] = e
	m.changes.Add(1)
	return e
}

func (m *Mesh) allEndpoints() []*Endpoint {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.AppendSeq(make([]*Endpoint, 0, len(m.endpoints)), maps.Values(m.endpoints))
}

func (m *Mesh) endpoint(rt route) *Endpoint {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if e := m.endpoints[rt.group]; e != nil && lifeOf(e.self) == rt.to {
		return e
	}
	return nil
}

// Context ends, with its cause, in the very instant that the endpoint is cut.
func (e *Endpoint) Context() context.Context { return e.ctx }

// Cut takes the instance off the network. Nothing that it says from now on leaves the node, not
// even its answer to a message that it is working on.
func (e *Endpoint) Cut(cause error) {
	e.cancel(cause)
	e.mesh.mu.Lock()
	defer e.mesh.mu.Unlock()
	if e.mesh.endpoints[e.group] == e {
		delete(e.mesh.endpoints, e.group)
		e.mesh.changes.Add(1)
	}
}

// target is a member of the group, and the way to it.
type target struct {
	types.Member
	peer  *peer
	route route
}

func (e *Endpoint) target(to types.Member) (target, error) {
	p, err := e.mesh.peer(to.Node)
	return target{to, p, route{e.group, lifeOf(e.self), lifeOf(to)}}, err
}

func (e *Endpoint) resolve(id raft.ServerID) (target, error) {
	to, err := types.ParseMember(string(id))
	if err != nil {
		return target{}, err
	}
	return e.target(to)
}

// Consumer implements raft.Transport.
func (e *Endpoint) Consumer() <-chan raft.RPC { return e.inbox }

// LocalAddr implements raft.Transport.
func (e *Endpoint) LocalAddr() raft.ServerAddress { return raft.ServerAddress(e.self.String()) }

// EncodePeer implements raft.Transport.
func (*Endpoint) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

// DecodePeer implements raft.Transport.
func (*Endpoint) DecodePeer(encoded []byte) raft.ServerAddress { return raft.ServerAddress(encoded) }

// SetHeartbeatHandler declines Raft's fast path, which races with its main loop over the term.
func (*Endpoint) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines Raft's pipeline, which can deadlock. Batching gives the throughput.
func (*Endpoint) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// InstallSnapshot refuses. A follower that installed one would count as caught up without the
// records. One that is behind the leader's Floor is told to reach that instead.
func (*Endpoint) InstallSnapshot(raft.ServerID, raft.ServerAddress, *raft.InstallSnapshotRequest,
	*raft.InstallSnapshotResponse, io.Reader,
) error {
	return errors.New("snapshots are never sent")
}
