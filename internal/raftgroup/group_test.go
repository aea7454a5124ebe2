package raftgroup

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"go.uber.org/goleak"

	"highwater/internal/types"
	"highwater/transport"
)

// These tests also pin the behaviours of hashicorp/raft that the package relies on. Unless a test says
// otherwise the election timeout is an hour, so nothing can happen by a timer.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// spiedLog is a log in memory that a test can watch and stall.
type spiedLog struct {
	*raft.InmemStore
	lowestRead atomic.Uint64
	reads      atomic.Int64
	stall      sync.Mutex
}

func (l *spiedLog) GetLog(index uint64, entry *raft.Log) error {
	l.reads.Add(1)
	if index < l.lowestRead.Load() {
		l.lowestRead.Store(index)
	}
	return l.InmemStore.GetLog(index, entry)
}

func (l *spiedLog) StoreLogs(entries []*raft.Log) error {
	l.stall.Lock()
	defer l.stall.Unlock()
	return l.InmemStore.StoreLogs(entries)
}

type testNode struct {
	*Group
	t       *testing.T
	config  Config
	log     *spiedLog
	applied atomic.Int64 // commands
	// configuration is the last one applied.
	configuration atomic.Pointer[raft.Log]
}

func (n *testNode) converge(wanted Roster) {
	if c := n.configuration.Load(); c != nil {
		n.Converge(n.Term(), Goal{Roster: wanted, MinInSync: len(wanted.Voters)}, c.Data, types.Index(c.Index))
	}
}

func newNode(t *testing.T, m types.Member, address string, founders []types.Member) *testNode {
	return newTimedNode(t, m, address, founders, time.Hour)
}

func newTimedNode(t *testing.T, m types.Member, address string, founders []types.Member, electionTimeout time.Duration) *testNode {
	l, err := net.Listen("tcp", address)
	must(t, err)
	mesh := transport.NewMesh(transport.Config{
		Self:     transport.Identity{Cluster: "c", Member: m, PeerAddress: l.Addr().String()},
		Listener: l, ElectionTimeout: electionTimeout, SessionTimeout: time.Hour, Logger: hclog.NewNullLogger(),
	})
	t.Cleanup(mesh.Close)
	n := &testNode{t: t, log: &spiedLog{InmemStore: raft.NewInmemStore()}}
	n.config = Config{
		ID: 1, Mesh: mesh, Ballots: NewBallots(newStore(t)), Log: n.log, Founders: founders,
		CommitTimeout: 10 * time.Millisecond, Logger: hclog.NewNullLogger(),
		Reluctant: func() bool { return false },
		Apply: func(entries []*raft.Log) error {
			for _, e := range entries {
				if e.Type == raft.LogCommand {
					n.applied.Add(1)
				} else {
					n.configuration.Store(e)
				}
			}
			return nil
		},
	}
	return n
}

func newNodes(t *testing.T, count int) (nodes []*testNode) {
	var founders []types.Member
	for id := range types.NodeID(count) {
		founders = append(founders, types.Member{Node: id + 1, Incarnation: 1})
	}
	for _, m := range founders {
		nodes = append(nodes, newNode(t, m, "127.0.0.1:0", founders))
	}
	introduce(nodes)
	return nodes
}

func introduce(nodes []*testNode) {
	for _, a := range nodes {
		for _, b := range nodes {
			a.config.Mesh.AddPeer(b.config.Mesh.Self().Node, b.config.Mesh.Self().PeerAddress)
		}
	}
}

func (n *testNode) start(campaign bool) {
	n.config.Campaign = campaign
	var err error
	n.Group, err = Start(n.config)
	must(n.t, err)
	n.t.Cleanup(n.Stop)
}

func (n *testNode) awaitLeading() (term types.Term) {
	n.t.Helper()
	eventually(n.t, "a leader", func() (leading bool) { term, leading = n.Leading(); return leading })
	return term
}

func (n *testNode) commit(commands int64) {
	want := n.applied.Load() + commands
	for range commands {
		must(n.t, n.Submit(n.t.Context(), []byte("x"), nil))
	}
	eventually(n.t, "the commit", func() bool { return n.applied.Load() == want })
}

func TestACampaignWaitsForLateVotersAndDeposesNoLeader(t *testing.T) {
	nodes := newNodes(t, 3)
	nodes[0].start(true)
	eventually(t, "the campaign", nodes[0].Campaigning)
	nodes[1].start(false)
	term := nodes[0].awaitLeading()
	nodes[0].commit(1)

	nodes[2].start(true) // with a pre-vote, which raises no term
	eventually(t, "the third to follow", func() bool { return nodes[2].applied.Load() == 1 })
	if !nodes[0].Leads(term) || nodes[2].Term() != term {
		t.Fatalf("the leader of term %d was disturbed", term)
	}
}

func TestAVoteIsSavedInOneTransaction(t *testing.T) {
	nodes := newNodes(t, 2)
	nodes[1].start(false)
	store := nodes[1].config.Ballots.store
	before := commits(t, store)
	nodes[0].start(true)
	nodes[0].awaitLeading()
	saved, err := nodes[1].config.Ballots.load(1)
	if n := commits(t, store) - before; err != nil || n != 2 || saved != (ballot{term: 2, voteTerm: 2, candidate: nodes[0].Self().String()}) {
		t.Fatalf("saved %+v in %d transactions, %v; want one for the term and one for the vote", saved, n, err)
	}
}

func TestAVoteThatCannotBeSavedStopsTheVoterAndElectsNobody(t *testing.T) {
	nodes := newNodes(t, 2)
	nodes[1].start(false)
	must(t, nodes[1].config.Ballots.store.Close())
	nodes[0].start(true)
	eventually(t, "the voter to stop", func() bool { return nodes[1].Err() != nil })
	nodes[1].Stop()
	if _, leading := nodes[0].Leading(); leading || nodes[1].config.Ballots.Err() == nil {
		t.Fatalf("leading: %v; the store's error: %v", leading, nodes[1].config.Ballots.Err())
	}
}

func TestSubmitKnowsWhatRaftHasQueued(t *testing.T) {
	n := newNodes(t, 1)[0]
	n.start(true)
	n.awaitLeading()
	n.commit(1)

	n.log.stall.Lock()
	queued := int64(1)
	var err error
	for ; queued < 10*transport.MaxAppendEntries; queued++ {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		err = n.Submit(ctx, []byte("x"), nil)
		cancel()
		if err != nil {
			break
		}
	}
	n.log.stall.Unlock()
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with the log stalled, command %d gave %v", queued, err)
	}
	must(t, n.raft.Barrier(0).Error())
	if applied := n.applied.Load(); applied != queued {
		t.Fatalf("%d commands were applied, and %d queued", applied, queued)
	}
}

func TestRecoveryStartsAtTheCheckpointAndFollowersStillGetEveryEntry(t *testing.T) {
	nodes := newNodes(t, 3)
	leader := nodes[0]
	leader.start(true)
	nodes[1].start(false)
	term := leader.awaitLeading()
	leader.commit(300)
	leader.Stop()

	var first raft.Log
	must(t, leader.log.GetLog(1, &first))
	leader.config.Recovered = Recovery{Index: 292, Term: term, Configuration: first.Data, ConfigurationIndex: 1}
	leader.applied.Store(290)
	leader.log.lowestRead.Store(1000)
	leader.start(false)
	if lowest := leader.log.lowestRead.Load(); lowest <= 292 {
		t.Fatalf("the start read entry %d", lowest)
	}
	leader.endpoint.Begin(true)
	leader.awaitLeading()
	nodes[2].start(false)
	eventually(t, "each to apply every command once", func() bool { return leader.applied.Load() == 300 && nodes[2].applied.Load() == 300 })
}

func TestANewDataDirectoryVotesOnlyOnceItHasTheLog(t *testing.T) {
	nodes := newNodes(t, 3)
	leader, old := nodes[0], nodes[2]
	for _, n := range nodes {
		n.start(n == leader)
	}
	leader.awaitLeading()
	leader.commit(10)
	old.Stop()
	old.config.Mesh.Close()

	reborn := types.Member{Node: 3, Incarnation: 2}
	nodes[2] = newNode(t, reborn, old.config.Mesh.Self().PeerAddress, old.config.Founders)
	introduce(nodes)
	nodes[2].log.stall.Lock()
	nodes[2].start(true)
	wanted := Roster{Voters: []types.Member{leader.Self(), nodes[1].Self(), reborn}}
	eventually(t, "a learner", func() bool { leader.converge(wanted); return leader.Roster().Has(reborn) })
	leader.commit(1)
	leader.converge(wanted)
	leader.commit(1)
	voters := leader.Roster().Voters
	nodes[2].log.stall.Unlock()
	if !slices.Equal(voters, wanted.Voters[:2]) {
		t.Fatalf("while its log is empty, the voters are %v", voters)
	}
	eventually(t, "its promotion", func() bool { leader.converge(wanted); return slices.Equal(leader.Roster().Voters, wanted.Voters) })

	leader.converge(Roster{Voters: old.config.Founders}) // from stale metadata
	leader.commit(1)
	if voters := leader.Roster().Voters; !slices.Equal(voters, wanted.Voters) {
		t.Fatalf("stale metadata made the voters %v", voters)
	}
	eventually(t, "every command", func() bool { return nodes[2].applied.Load() == 13 })
}

func TestTheGuardsLeaveNoGap(t *testing.T) {
	nodes := newNodes(t, 2)
	nodes[1].start(false)
	if nodes[1].ctx != nodes[1].endpoint.Context() {
		t.Fatal("the stores and the network can be switched off at different moments")
	}
	if first, _ := (guardedLog{nodes[1].Group}).FirstIndex(); first != 0 {
		t.Fatalf("Raft is shown entry %d, which it would read every ten seconds", first)
	}
}

// fickleLog gives garbage for its last index from the second call on.
type fickleLog struct {
	Log
	calls int
}

func (l *fickleLog) LastIndex() (uint64, error) {
	if l.calls++; l.calls > 1 {
		return 1 << 60, nil
	}
	return l.Log.LastIndex()
}

func TestALastIndexThatIsGarbageFailsTheStart(t *testing.T) {
	n := newNodes(t, 1)[0]
	n.config.Log = &fickleLog{Log: n.log}
	if _, err := Start(n.config); err == nil || !strings.Contains(err.Error(), "read the last entry") {
		t.Fatalf("the start gave %v", err)
	}
}
