package remote

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/notify"
)

// Insist sends a change that is harmless to repeat to one node after another, until one makes or
// refuses it. Unlike a question it is never with two nodes at once, so they do not race to make it.
func (c *Cluster) Insist(ctx context.Context, send func(context.Context, kmsg.Requestor) error) error {
	bounded, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	var cause error
	for attempt := 0; ; attempt++ {
		nodes := c.nodes()
		err := send(bounded, nodes[attempt%len(nodes)])
		if err == nil || final(err) {
			return err
		}
		cause = keepRefusal(cause, err)
		if c.Barred() != nil || !notify.Sleep(bounded, backoff(attempt/len(nodes))) {
			return c.ended(ctx, cause)
		}
	}
}

// Sender is Change or Insist.
type Sender func(context.Context, func(context.Context, kmsg.Requestor) error) error

// Send makes one of Highwater's own calls that changes the cluster.
func Send[Args, Result any](ctx context.Context, send Sender, call admin.Call[Args, Result], args Args) (result Result, err error) {
	err = send(ctx, func(ctx context.Context, node kmsg.Requestor) error {
		reply, err := callNode(ctx, node, *call.Request(args))
		if err == nil {
			result, err = call.Result(reply)
		}
		return err
	})
	return result, err
}
