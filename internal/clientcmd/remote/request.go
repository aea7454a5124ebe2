package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/notify"
)

// hedgeDelay is how long a question waits for one node before the next is asked too.
const hedgeDelay = 250 * time.Millisecond

// nodes lists who can be asked: the brokers that answer pings, nodes learned of since, then the rest.
func (c *Cluster) nodes() []*kgo.Broker {
	var answering, rest []*kgo.Broker
	for i, seed := range c.client.SeedBrokers() {
		if c.pulse(c.config.Brokers[i]).check() == nil {
			answering = append(answering, seed)
		} else {
			rest = append(rest, seed)
		}
	}
	return append(append(answering, c.client.DiscoveredBrokers()...), rest...)
}

// Discover learns of the nodes that --brokers does not list, so that questions outlive those it does.
func (c *Cluster) Discover(ctx context.Context) error {
	return c.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		_, err := kadm.NewClient(client).BrokerMetadata(ctx)
		return err
	})
}

// Ask puts a question that any node can answer and that changes nothing. Nodes are asked one after
// another without waiting for the slow, and the first answer wins.
func Ask[T any](ctx context.Context, c *Cluster, question func(context.Context, kmsg.Requestor) (T, error)) (T, error) {
	var askers sync.WaitGroup
	defer askers.Wait()
	bounded, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()

	type reply struct {
		answer T
		err    error
	}
	replies := make(chan reply)
	for i, node := range c.nodes() {
		askers.Go(func() {
			for wait := time.Duration(i) * hedgeDelay; notify.Sleep(bounded, wait); wait = redialInterval {
				answer, err := question(bounded, node)
				select {
				case replies <- reply{answer, err}:
				case <-bounded.Done():
				}
			}
		})
	}

	var none T
	var cause error
	for {
		select {
		case r := <-replies:
			if r.err == nil || final(r.err) {
				return r.answer, r.err
			}
			if err := c.Barred(); err != nil {
				return none, err
			}
			cause = keepRefusal(cause, r.err)
		case <-bounded.Done():
			return none, c.ended(ctx, cause)
		}
	}
}

// Change sends a request that changes the cluster to one node that answers. It repeats the request
// only while it is sure that nothing was done.
func (c *Cluster) Change(ctx context.Context, send func(context.Context, kmsg.Requestor) error) error {
	bounded, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	var cause error
	for attempt := 0; ; attempt++ {
		nodes := c.nodes()
		err := send(bounded, nodes[attempt%len(nodes)])
		_, refused := errors.AsType[*RefusalError](err)
		switch {
		case errors.Is(err, kerr.NotController), Unsent(err):
			cause = keepRefusal(cause, err)
		case err == nil, refused && !errors.Is(err, kerr.RequestTimedOut):
			return err
		case refused:
			return fmt.Errorf("%w; see `highwater cluster status`, and check before you repeat the command", err)
		default:
			if errors.Is(err, context.DeadlineExceeded) {
				err = c.GaveUp(cause)
			}
			return fmt.Errorf("the change may or may not take effect, so check before you repeat it: %w", err)
		}
		if c.Barred() != nil || !notify.Sleep(bounded, backoff(attempt)) {
			return c.ended(ctx, cause)
		}
	}
}

// Retry repeats a call that is routed to leaders or coordinators, and is harmless to repeat, until
// it succeeds, fails for good, or the timeout has passed.
func (c *Cluster) Retry(ctx context.Context, call func(context.Context, *kgo.Client) error) error {
	bounded, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	var cause error
	for attempt := 0; ; attempt++ {
		err := call(bounded, c.client)
		if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
			err = shards.Errs[0].Err
		}
		if err = Explain(err); err == nil || final(err) {
			return err
		}
		cause = keepRefusal(cause, err)
		if c.Barred() != nil || !notify.Sleep(bounded, backoff(attempt)) {
			return c.ended(ctx, cause)
		}
		c.client.ForceMetadataRefresh()
	}
}

// Unsent reports whether a request failed for want of a connection, so that no node can have acted on it.
func Unsent(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// final reports whether a node has said no, and asking again would not change that.
func final(err error) bool {
	refusal, ok := errors.AsType[*RefusalError](err)
	if errors.Is(err, kerr.ConcurrentTransactions) { // which passes, though franz-go does not mark it so
		return false
	}
	return ok && (!refusal.Code.Retriable || errors.Is(refusal, kerr.UnknownTopicOrPartition))
}

// keepRefusal returns the latest refusal, which explains more than a broken connection does.
func keepRefusal(earlier, err error) error {
	if _, ok := errors.AsType[*RefusalError](err); ok {
		return err
	}
	return earlier
}

func (c *Cluster) ended(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return c.GaveUp(cause)
}
