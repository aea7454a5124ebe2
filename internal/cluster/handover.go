package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// handOverTime bounds one attempt, during which the partition refuses writes.
const handOverTime = 2 * time.Second

// maintain ticks every replica, and moves leadership to where it belongs: away from a damaged
// replica, and back to the preferred one, which is what keeps leaders evenly spread.
func (c *Cluster) maintain(ctx context.Context) {
	var handOvers sync.WaitGroup
	defer handOvers.Wait()
	lastBalanced := time.Now()
	for notify.Sleep(ctx, tick) {
		if err := c.ballots.Err(); err != nil {
			c.fail(err)
		}
		balance := c.settings.AutoLeaderRebalance && time.Since(lastBalanced) >= c.settings.LeaderImbalanceCheck
		if balance {
			lastBalanced = time.Now()
		}
		for _, s := range c.replicas.all() {
			r, p := s.replica.Load(), s.placement.Load()
			if r == nil || p == nil {
				continue
			}
			r.Maintain()
			r.Converge(p.members)
			var candidates []types.Member
			if s.damage.Err() != nil {
				candidates = p.members
			} else if balance && p.members[0].Node != c.Self() {
				candidates = p.members[:1]
			}
			if candidates != nil && s.lead() != nil && s.handingOver.CompareAndSwap(false, true) {
				handOvers.Go(func() {
					defer s.handingOver.Store(false)
					c.handOver(ctx, s, candidates)
				})
			}
		}
	}
}

// handOver passes a replica's leadership to the first of the candidates that is fit and takes it.
func (c *Cluster) handOver(ctx context.Context, s *slot, candidates []types.Member) {
	lead := s.lead()
	if lead == nil {
		return
	}
	c.tryEach(ctx, s.label.Name(), candidates, lead.Successors(), lead.HandOver)
}

func (c *Cluster) tryEach(ctx context.Context, name string, candidates, fit []types.Member, handOver func(context.Context, types.Member) error) {
	for _, m := range candidates {
		if !slices.Contains(fit, m) {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, handOverTime)
		go func() {
			defer cancel() // the successor may be stopping too
			_ = c.mesh.Await(attempt, func() bool { return !c.isUp(m.Node) })
		}()
		err := handOver(attempt, m)
		cancel()
		if err == nil {
			return
		}
		c.logger.Debug("cannot hand leadership over", "partition", name, "to", m.Node, "error", err)
	}
}

// Resign hands over all that the node leads, ahead of its stop, so that no partition has to wait
// for an election timeout. It gives up when ctx ends.
func (c *Cluster) Resign(ctx context.Context) {
	group := c.metadata.group
	c.resigning.Store(true)
	var handOvers sync.WaitGroup
	for _, s := range c.replicas.all() {
		if r, p := s.replica.Load(), s.placement.Load(); r != nil && p != nil {
			r.Decline()
			handOvers.Go(func() { c.handOver(ctx, s, p.members) })
		}
	}
	if term, leading := group.Leading(); leading {
		fit := group.Successors(term)
		c.tryEach(ctx, "metadata", fit, fit, func(ctx context.Context, to types.Member) error { return group.HandOver(ctx, term, to) })
	}
	handOvers.Wait()
}
