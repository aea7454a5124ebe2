package transport

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"highwater/internal/types"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience only turns a hang into a failure.
const patience = time.Minute

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func member(id types.NodeID) types.Member {
	return types.Member{Node: id, Incarnation: types.Incarnation(100 + id)}
}

func newMesh(t testing.TB, id types.NodeID, cluster string, changes ...func(*Config)) *Mesh {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	c := Config{
		Self:     Identity{Cluster: cluster, Member: member(id), PeerAddress: l.Addr().String()},
		Listener: l, ElectionTimeout: patience, SessionTimeout: patience, Logger: hclog.NewNullLogger(),
	}
	for _, change := range changes {
		change(&c)
	}
	m := NewMesh(c)
	t.Cleanup(m.Close)
	return m
}

// connect returns once one mesh reaches another.
func connect(t *testing.T, from, to *Mesh) {
	from.AddPeer(to.Self().Node, to.Self().PeerAddress)
	must(t, from.Await(testContext(t), func() bool { _, up := from.Up(to.Self().Node); return up }))
}

// pair is a leader on node 1 and a follower on node 2, both in term 5. The test plays their Raft.
type pair struct {
	t                *testing.T
	leader, follower *fakeRaft
}

const testGroup types.RaftGroup = 7

func newPair(t *testing.T) *pair {
	a, b := newMesh(t, 1, "c"), newMesh(t, 2, "c")
	connect(t, a, b)
	return &pair{t, newFakeRaft(t, a, testGroup), newFakeRaft(t, b, testGroup)}
}

type fakeRaft struct {
	*Endpoint
	currentTerm atomic.Uint64
	leads       atomic.Bool
	knowsLeader atomic.Bool
	deposed     atomic.Bool
	stalled     atomic.Bool
	floor       atomic.Uint64
	summoned    atomic.Int64 // calls
	replicates  atomic.Int64 // calls
}

func newFakeRaft(t *testing.T, m *Mesh, group types.RaftGroup) *fakeRaft {
	r := &fakeRaft{}
	r.currentTerm.Store(5)
	r.Endpoint = m.Endpoint(group, 0, r, nil)
	t.Cleanup(func() { r.Cut(nil) })
	return r
}

func (r *fakeRaft) Term() types.Term { return types.Term(r.currentTerm.Load()) }
func (r *fakeRaft) Reluctant() bool  { return false }
func (r *fakeRaft) Stalled() bool    { return r.stalled.Load() }
func (r *fakeRaft) Floor() types.Position {
	return types.Position{Index: types.Index(r.floor.Load()), Term: 2}
}
func (r *fakeRaft) KnowsLeader() bool { return r.knowsLeader.Load() }
func (r *fakeRaft) Members() (voters, learners []types.Member) {
	return []types.Member{member(1), member(2)}, nil
}
func (r *fakeRaft) Reach(_ types.Member, f types.Position) bool {
	r.summoned.Add(1)
	return r.Floor().Index >= f.Index
}
func (r *fakeRaft) Withholds(types.Member, *raft.AppendEntriesRequest) bool  { return false }
func (r *fakeRaft) Pace(types.Member, *raft.AppendEntriesRequest, int) error { return nil }
func (r *fakeRaft) Progressed(bool)                                          {}

func (r *fakeRaft) Durable(types.Index) error { return nil }

func (r *fakeRaft) Role() raft.RaftState {
	if r.leads.Load() {
		return raft.Leader
	}
	return raft.Follower
}

func (r *fakeRaft) Replicates(types.Term, types.Member) bool {
	r.replicates.Add(1)
	return !r.deposed.Load()
}

// receive returns the next message that is not a heartbeat.
func (r *fakeRaft) receive(t *testing.T) raft.RPC {
	t.Helper()
	for {
		select {
		case rpc := <-r.Consumer():
			if req, ok := rpc.Command.(*raft.AppendEntriesRequest); !ok || !isHeartbeat(req) {
				return rpc
			}
		case <-time.After(patience):
			t.Fatal("no message came")
		}
	}
}

type appendResult struct {
	raft.AppendEntriesResponse
	err error
}

// send starts an append from the leader.
func (p *pair) send(to types.Member, req *raft.AppendEntriesRequest) <-chan appendResult {
	done := make(chan appendResult, 1)
	go func() {
		var r appendResult
		r.err = p.leader.AppendEntries(raft.ServerID(to.String()), "", req, &r.AppendEntriesResponse)
		done <- r
	}()
	return done
}

// exchange has the follower accept an append, and returns the request as it arrived.
func (p *pair) exchange(req *raft.AppendEntriesRequest, lastLog uint64) *raft.AppendEntriesRequest {
	p.t.Helper()
	done := p.send(member(2), req)
	rpc := p.follower.receive(p.t)
	rpc.Respond(&raft.AppendEntriesResponse{Term: 5, Success: true, LastLog: lastLog}, nil)
	if r := <-done; r.err != nil || !r.Success {
		p.t.Fatalf("the append gave %+v", r)
	}
	return rpc.Command.(*raft.AppendEntriesRequest)
}

// appendOf returns an append in term 5 with entries of the given sizes.
func appendOf(previous, commit uint64, sizes ...int) *raft.AppendEntriesRequest {
	req := &raft.AppendEntriesRequest{Term: 5, PrevLogEntry: previous, PrevLogTerm: 4, LeaderCommitIndex: commit}
	for i, size := range sizes {
		data := make([]byte, size)
		for j := range data {
			data[j] = byte(i + j)
		}
		req.Entries = append(req.Entries, &raft.Log{Index: previous + 1 + uint64(i), Term: 5, Data: data, Extensions: []byte{byte(i)}})
	}
	return req
}
