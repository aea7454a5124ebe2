package cluster

import (
	"context"

	"highwater/fsm/metadata"
	"highwater/internal/types"
)

// ConfirmedState returns a state with every change that was committed before the call, which State
// may lack. It adds an entry to the metadata log, so it is for rare questions.
func (c *Cluster) ConfirmedState(ctx context.Context) (*metadata.State, error) {
	index, err := c.catchUp(ctx)
	if err != nil {
		return nil, err
	}
	c.settleAll(ctx, settleRequest{Index: index}) // the caller's next question may go to any node
	return c.State(), nil
}

// catchUp commits a barrier, and returns its index once this node has applied it.
func (c *Cluster) catchUp(ctx context.Context) (types.Index, error) {
	o, err := c.forward(ctx, metadata.Command{Barrier: true})
	if err == nil && c.metadata.await(ctx, o.Index) != nil {
		err = ErrOutcomeUnknown
	}
	return o.Index, err
}
