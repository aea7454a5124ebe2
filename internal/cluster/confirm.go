package cluster

import (
	"context"

	"highwater/fsm/metadata"
)

// ConfirmedState returns a state with every change that was committed before the call, which State
// may lack. It adds an entry to the metadata log, so it is for rare questions.
func (c *Cluster) ConfirmedState(ctx context.Context) (*metadata.State, error) {
	o, err := c.forward(ctx, metadata.Command{Barrier: true})
	if err != nil {
		return nil, err
	}
	if c.metadata.await(ctx, o.Index) != nil {
		return nil, ErrOutcomeUnknown
	}
	c.settleAll(ctx, settleRequest{Index: o.Index}) // the caller's next question may go to any node
	return c.State(), nil
}
