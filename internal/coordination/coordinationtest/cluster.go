package coordinationtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/coordination"
	"highwater/internal/types"
	"highwater/transport"
)

// ErrFault is the error of whatever the cluster refuses or loses.
var ErrFault = errors.New("the fake cluster refuses")

// Nodes are the ids of a cluster's nodes.
var Nodes = []types.NodeID{1, 2, 3}

// Cluster is three nodes with one coordinator shard, which node 1 leads at first.
type Cluster struct {
	*testing.T
	Shard types.RaftGroup
	// Background is waited for when the test ends.
	Background sync.WaitGroup

	mu         sync.Mutex // guards all below, and the partitions
	state      *metadata.State
	frozen     map[types.NodeID]*metadata.State // of nodes that hear of no changes
	partitions map[types.RaftGroup]*partition
	handlers   map[endpoint]coordination.Handler
	changed    chan struct{}
	network    Network
	disk       Disk
	calls      int
	entries    int
}

type endpoint struct {
	node   types.NodeID
	method transport.Method
}

// Network takes a call to its node, or fails to. deliver runs the call each time it is called.
type Network func(ctx context.Context, method transport.Method, body []byte, deliver func() ([]byte, error)) ([]byte, error)

// Disk takes a command into a partition's log, or fails to. apply returns the command's outcome.
type Disk func(p types.RaftGroup, c fsm.Command, apply func() error) error

type partition struct {
	id      types.RaftGroup
	state   *fsm.State
	log     []fsm.Command
	term    types.Term
	leader  types.NodeID
	leads   map[types.NodeID]*lead // the leader's, and those of deposed nodes that do not know it
	stalled chan struct{}          // if not nil, writes wait until it is closed
}

// New returns a cluster that lasts until its test ends.
func New(t *testing.T) *Cluster {
	c := &Cluster{
		T: t, state: metadata.NewState(), changed: make(chan struct{}), frozen: map[types.NodeID]*metadata.State{},
		partitions: map[types.RaftGroup]*partition{}, handlers: map[endpoint]coordination.Handler{},
	}
	c.change(metadata.Command{RegisterNodes: []metadata.Node{{ID: 1}, {ID: 2}, {ID: 3}}})
	c.Shard = c.CreateTopic(metadata.CoordinatorTopic, 1).Group(0)
	t.Cleanup(c.Background.Wait)
	return c
}

func (c *Cluster) change(command metadata.Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next, err := c.state.Apply(command)
	if err != nil {
		c.Fatal(err)
	}
	c.state = next
}

// CreateTopic creates a topic whose partitions nodes 1, 2 and 3 lead in turn.
func (c *Cluster) CreateTopic(name string, partitions int) types.TopicSerial {
	serial := types.TopicSerial(1)
	for c.state.Deleted(serial) || c.state.TopicBySerial(serial) != nil {
		serial++
	}
	assignment := slices.Repeat([][]types.NodeID{Nodes}, partitions)
	c.change(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: name, ID: types.TopicID{byte(serial)}, Assignment: assignment}})
	for p := range types.PartitionID(partitions) {
		id := serial.Group(p)
		c.mu.Lock()
		c.partitions[id] = &partition{id: id, state: fsm.NewState(), leads: map[types.NodeID]*lead{}}
		c.mu.Unlock()
		c.Elect(id, Nodes[int(p)%len(Nodes)])
	}
	return serial
}

// DeleteTopic deletes a topic from the metadata.
func (c *Cluster) DeleteTopic(name string) {
	c.change(metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: c.state.Topic(name).ID}})
}

// Partition returns a partition of the topic that has the name at present.
func (c *Cluster) Partition(topic string, p types.PartitionID) types.RaftGroup {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.Topic(topic).Serial.Group(p)
}

// Freeze keeps later changes of the metadata from a node.
func (c *Cluster) Freeze(node types.NodeID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frozen[node] = c.state
}

// Elect starts a new term, which all nodes hear of. NoNode leaves the partition without a leader.
func (c *Cluster) Elect(id types.RaftGroup, node types.NodeID) {
	c.mu.Lock()
	for holder, l := range c.partitions[id].leads {
		close(l.done)
		delete(c.partitions[id].leads, holder)
	}
	c.mu.Unlock()
	c.Usurp(id, node)
}

// Usurp starts a new term, which earlier leaders do not hear of.
func (c *Cluster) Usurp(id types.RaftGroup, node types.NodeID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.partitions[id]
	if l := p.leads[node]; l != nil {
		close(l.done)
	}
	for _, l := range p.leads {
		if l.stale == nil {
			l.stale, _ = fsm.Restore(p.state.Checkpoint()) // its own checkpoint
		}
	}
	p.term, p.leader = p.term+1, node
	p.leads[node] = &lead{cluster: c, partition: p, term: p.term, done: make(chan struct{})}
	close(c.changed)
	c.changed = make(chan struct{})
}

// Lag makes a copy of a partition that hears of nothing further. The returned function recovers the
// partition from that copy, as after the loss of its majority, with a node as its leader.
func (c *Cluster) Lag(id types.RaftGroup) func(types.NodeID) {
	synctest.Wait()
	var checkpoint []byte
	c.Look(id, func(s *fsm.State, _ []fsm.Command) { checkpoint = s.Checkpoint() })
	return func(node types.NodeID) {
		c.Elect(id, types.NoNode)
		state, err := fsm.Restore(checkpoint)
		c.Is(err, nil)
		c.mu.Lock()
		p := c.partitions[id]
		p.state, p.term = state, p.term+1
		revive := metadata.Revive{Group: id, Epoch: c.state.TopicBySerial(id.Topic()).Partitions[id.Partition()].Epoch, Founder: node, Term: p.term}
		c.mu.Unlock()
		c.change(metadata.Command{Revive: []metadata.Revive{revive}})
		c.Elect(id, node)
	}
}

// Stall holds back a partition's writes until the returned function is called.
func (c *Cluster) Stall(id types.RaftGroup) func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	stalled := make(chan struct{})
	c.partitions[id].stalled = stalled
	return func() { close(stalled) }
}

// SetNetwork puts n in the way of all calls. Nil mends the network.
func (c *Cluster) SetNetwork(n Network) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.network = n
}

// SetDisk puts d in the way of all writes. Nil mends the disks.
func (c *Cluster) SetDisk(d Disk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disk = d
}

// Look shows a partition's state, and the commands that it has applied without an error.
func (c *Cluster) Look(id types.RaftGroup, f func(*fsm.State, []fsm.Command)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f(c.partitions[id].state, c.partitions[id].log)
}

// Cost returns how many calls and log entries, in any partition, a step takes.
func (c *Cluster) Cost(step func()) (calls, entries int) {
	count := func() (int, int) {
		synctest.Wait()
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.calls, c.entries
	}
	callsBefore, entriesBefore := count()
	step()
	calls, entries = count()
	return calls - callsBefore, entries - entriesBefore
}

// Leftovers counts the records, offsets and open transactions in all partitions.
func (c *Cluster) Leftovers() (n int) {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.partitions {
		for range p.state.Table() {
			n++
		}
		for range p.state.Offsets() {
			n++
		}
		n += len(p.state.OpenTransactions())
	}
	return n
}

// Is ends the test unless an error is the one wanted.
func (c *Cluster) Is(got, want error) {
	c.Helper()
	if !errors.Is(got, want) {
		c.Fatalf("got error %v, want %v", got, want)
	}
}

// Start runs a request beside the test.
func (c *Cluster) Start(request func() error) <-chan error {
	result := make(chan error, 1)
	c.Background.Go(func() { result <- request() })
	return result
}
