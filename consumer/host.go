package consumer

import (
	"context"

	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/types"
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
