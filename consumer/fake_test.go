package consumer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/settings"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errFake = errors.New("the fake cluster refuses")

// fake is a cluster of three coordinators on a fake clock. Its partitions are real state machines
// without Raft, and a test decides who leads them and what becomes of each call. It has one shard.
type fake struct {
	*testing.T
	coordinators map[types.NodeID]*Coordinator
	shard        types.RaftGroup
	background   sync.WaitGroup

	mu         sync.Mutex // guards all below, and the partitions
	state      *metadata.State
	frozen     map[types.NodeID]*metadata.State // of nodes that hear of no changes
	partitions map[types.RaftGroup]*fakePartition
	changed    chan struct{}
	network    network
	calls      int
	entries    int
}

// network takes a call to its node, or fails to. deliver runs the call each time it is called.
type network func(ctx context.Context, o *order, deliver func() ([]byte, error)) ([]byte, error)

type fakePartition struct {
	state   *fsm.State
	term    types.Term
	leader  types.NodeID
	leads   map[types.NodeID]*fakeLead // the leader's, and those of deposed nodes that do not know it
	stalled chan struct{}              // if not nil, writes wait until it is closed
}

// scenario runs a test in a fake cluster. Node 1 coordinates, and nodes 1, 2 and 3 lead the
// partitions of the topic "orders".
func scenario(t *testing.T, test func(f *fake), changes ...func(*settings.Node)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fake{
			T: t, coordinators: map[types.NodeID]*Coordinator{}, state: metadata.NewState(), changed: make(chan struct{}),
			frozen: map[types.NodeID]*metadata.State{}, partitions: map[types.RaftGroup]*fakePartition{},
		}
		f.change(metadata.Command{RegisterNodes: []metadata.Node{{ID: 1}, {ID: 2}, {ID: 3}}})
		f.shard = f.createTopic(metadata.CoordinatorTopic, 1).Group(0)
		f.createTopic("orders", 3)

		s := settings.DefaultNode()
		s.GroupInitialRebalanceDelay = 0
		for _, change := range changes {
			change(&s)
		}
		for id := types.NodeID(1); id <= 3; id++ {
			f.coordinators[id] = newCoordinator(fakeHost{f, id}, s, hclog.NewNullLogger())
		}
		for _, c := range f.coordinators {
			f.background.Go(func() { c.Run(t.Context()) })
		}
		t.Cleanup(f.background.Wait)
		synctest.Wait()
		test(f)
	})
}

func (f *fake) change(c metadata.Command) {
	f.mu.Lock()
	defer f.mu.Unlock()
	next, err := f.state.Apply(c)
	if err != nil {
		f.Fatal(err)
	}
	f.state = next
}

func (f *fake) createTopic(name string, partitions int) types.TopicSerial {
	serial := types.TopicSerial(1)
	for f.state.Deleted(serial) || f.state.TopicBySerial(serial) != nil {
		serial++
	}
	assignment := slices.Repeat([][]types.NodeID{{1, 2, 3}}, partitions)
	f.change(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: name, ID: types.TopicID{byte(serial)}, Assignment: assignment}})
	for p := range types.PartitionID(partitions) {
		f.mu.Lock()
		f.partitions[serial.Group(p)] = &fakePartition{state: fsm.NewState(), leads: map[types.NodeID]*fakeLead{}}
		f.mu.Unlock()
		f.elect(serial.Group(p), types.NodeID(p%3+1))
	}
	return serial
}

func (f *fake) deleteTopic(name string) {
	f.change(metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: f.state.Topic(name).ID}})
}

// orders returns a partition of the topic of that name.
func (f *fake) orders(p types.PartitionID) types.RaftGroup {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state.Topic("orders").Serial.Group(p)
}

// elect starts a new term, which all nodes hear of. NoNode leaves the partition without a leader.
func (f *fake) elect(id types.RaftGroup, node types.NodeID) {
	f.mu.Lock()
	for holder, l := range f.partitions[id].leads {
		close(l.done)
		delete(f.partitions[id].leads, holder)
	}
	f.mu.Unlock()
	f.usurp(id, node)
}

// usurp starts a new term, which earlier leaders do not hear of.
func (f *fake) usurp(id types.RaftGroup, node types.NodeID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.partitions[id]
	if l := p.leads[node]; l != nil {
		close(l.done)
	}
	for _, l := range p.leads {
		if l.stale == nil {
			l.stale, _ = fsm.Restore(p.state.Checkpoint()) // its own checkpoint
		}
	}
	p.term, p.leader = p.term+1, node
	p.leads[node] = &fakeLead{fake: f, partition: p, term: p.term, done: make(chan struct{})}
	close(f.changed)
	f.changed = make(chan struct{})
}

// stall holds back a partition's writes until the returned function is called.
func (f *fake) stall(id types.RaftGroup) func() {
	f.mu.Lock()
	defer f.mu.Unlock()
	stalled := make(chan struct{})
	f.partitions[id].stalled = stalled
	return func() { close(stalled) }
}

func (f *fake) setNetwork(n network) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.network = n
}

// holdCalls lets no call that changes offsets through. The returned function mends the network,
// and gives a function that delivers those calls after all.
func (f *fake) holdCalls() func() func() {
	var held []func() ([]byte, error)
	f.setNetwork(func(ctx context.Context, o *order, deliver func() ([]byte, error)) ([]byte, error) {
		if o.action == actionFetch {
			return deliver()
		}
		f.mu.Lock()
		held = append(held, deliver)
		f.mu.Unlock()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	return func() func() {
		f.setNetwork(nil)
		return func() {
			for _, deliver := range held {
				_, _ = deliver() // nobody waits for the answer
			}
		}
	}
}

// cost returns how many calls and log entries, in any partition, a step takes.
func (f *fake) cost(step func()) (calls, entries int) {
	count := func() (int, int) {
		synctest.Wait()
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.calls, f.entries
	}
	callsBefore, entriesBefore := count()
	step()
	calls, entries = count()
	return calls - callsBefore, entries - entriesBefore
}

// leftovers counts the records and offsets in all partitions.
func (f *fake) leftovers() (n int) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.partitions {
		for range p.state.Table() {
			n++
		}
		for range p.state.Offsets() {
			n++
		}
	}
	return n
}

type fakeHost struct {
	*fake
	id types.NodeID
}

func (h fakeHost) self() types.NodeID               { return h.id }
func (h fakeHost) makeShards(context.Context) error { return nil }

func (h fakeHost) metadata() *metadata.State {
	h.mu.Lock()
	defer h.mu.Unlock()
	if state := h.frozen[h.id]; state != nil {
		return state
	}
	return h.state
}

func (h fakeHost) leader(id types.RaftGroup) types.NodeID {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch p := h.partitions[id]; {
	case p == nil:
		return types.NoNode
	case p.leads[h.id] != nil:
		return h.id
	default:
		return p.leader
	}
}

func (h fakeHost) leadershipChanged() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.changed
}

func (h fakeHost) lead(id types.RaftGroup) (lead, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.partitions[id]; p != nil && p.leads[h.id] != nil {
		return p.leads[h.id], nil
	}
	return nil, errFake
}

func (h fakeHost) call(ctx context.Context, node types.NodeID, body []byte) ([]byte, error) {
	h.mu.Lock()
	h.calls++
	network := h.network
	h.mu.Unlock()
	if network == nil {
		return h.coordinators[node].serveOrder(ctx, body)
	}
	o, err := decodeOrder(body)
	if err != nil {
		return nil, err
	}
	return network(ctx, o, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		return h.coordinators[node].serveOrder(ctx, body)
	})
}

type fakeLead struct {
	*fake
	partition *fakePartition
	term      types.Term
	done      chan struct{}
	stale     *fsm.State // what it last knew, once deposed
}

func (l *fakeLead) Term() types.Term      { return l.term }
func (l *fakeLead) Done() <-chan struct{} { return l.done }

func (l *fakeLead) Propose(ctx context.Context, c fsm.Command) (func(context.Context) error, error) {
	l.mu.Lock()
	stalled := l.partition.stalled
	l.mu.Unlock()
	if stalled != nil {
		select {
		case <-stalled:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.partition.term != l.term {
		return nil, errFake
	}
	l.entries++
	outcome := l.partition.state.ApplyCommand(fsm.Position{Index: types.Index(l.entries), Term: l.term}, c)
	return func(context.Context) error { return outcome }, nil
}

func (l *fakeLead) View(_ context.Context, f func(*fsm.State)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.partition.term != l.term {
		return errFake
	}
	f(l.partition.state)
	return nil
}

func (l *fakeLead) Peek(f func(*fsm.State)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stale != nil {
		f(l.stale)
	} else {
		f(l.partition.state)
	}
}
