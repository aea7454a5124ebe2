package consumer

import (
	"context"

	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/cluster"
	"highwater/internal/types"
	"highwater/partition"
	"highwater/transport"
)

// host is what a coordinator needs from its node. Tests have one that delays and loses calls at will.
type host interface {
	self() types.NodeID
	metadata() *metadata.State
	// makeShards creates the internal topic, unless it exists.
	makeShards(ctx context.Context) error
	// leader returns who is believed to lead a partition, or NoNode.
	leader(p types.RaftGroup) types.NodeID
	// leadershipChanged returns a channel that is closed when leader next changes for any partition.
	leadershipChanged() <-chan struct{}
	// lead fails unless this node leads the partition, and has applied all entries of earlier terms.
	lead(p types.RaftGroup) (lead, error)
	// call runs serveOrder on a node, which may be this one.
	call(ctx context.Context, node types.NodeID, body []byte) ([]byte, error)
}

// lead is one term of leading a partition. Propose and View fail once it is over.
type lead interface {
	Term() types.Term
	Done() <-chan struct{}
	// Propose enters the log in call order. wait returns the command's outcome once it is applied.
	Propose(ctx context.Context, c fsm.Command) (wait func(context.Context) error, err error)
	// View confirms the leadership, and then shows the state.
	View(ctx context.Context, f func(*fsm.State)) error
	// Peek shows the state, which may be stale.
	Peek(f func(*fsm.State))
}

const methodOrder transport.Method = "offsets.order"

// clusterHost is the host of a real node.
type clusterHost struct{ cluster *cluster.Cluster }

func (h clusterHost) self() types.NodeID                 { return h.cluster.Self() }
func (h clusterHost) metadata() *metadata.State          { return h.cluster.State() }
func (h clusterHost) leadershipChanged() <-chan struct{} { return h.cluster.LeadershipChanged() }

func (h clusterHost) makeShards(ctx context.Context) error {
	_, err := h.cluster.CoordinatorTopic(ctx)
	return err
}

func (h clusterHost) leader(p types.RaftGroup) types.NodeID {
	topic := h.cluster.State().TopicBySerial(p.Topic())
	if topic == nil || !topic.Has(p.Partition()) {
		return types.NoNode
	}
	return h.cluster.Leadership(topic, p.Partition()).Leader
}

func (h clusterHost) lead(p types.RaftGroup) (lead, error) {
	replica, err := h.cluster.LocalReplica(p)
	if err != nil {
		return nil, err
	}
	l, err := replica.Lead()
	if err != nil {
		return nil, err
	}
	return replicaLead{l, replica}, nil
}

func (h clusterHost) call(ctx context.Context, node types.NodeID, body []byte) ([]byte, error) {
	return h.cluster.Call(ctx, node, methodOrder, body)
}

type replicaLead struct {
	*partition.Lead
	replica *partition.Replica
}

func (l replicaLead) Peek(f func(*fsm.State)) { l.replica.Peek(f) }

func (l replicaLead) Propose(ctx context.Context, c fsm.Command) (func(context.Context) error, error) {
	w, err := l.Lead.Propose(ctx, c)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		_, err := w.Wait(ctx)
		return err
	}, nil
}
