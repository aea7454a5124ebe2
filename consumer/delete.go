package consumer

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"highwater/consumer/membership"
	"highwater/internal/coordination"
	"highwater/internal/notify"
)

const (
	// maxPurges bounds the groups whose offsets one shard removes at a time in the background.
	maxPurges = 16
	// purgeRetry is the pause before partitions that could not be reached are tried again.
	purgeRetry = time.Second
)

// Delete deletes a group that has no members, with its offsets.
//
// The group is first marked in its record, and is gone for clients from then on. If a partition is
// down, Delete still succeeds: this coordinator or the next removes that offset when it can, and
// until then the name cannot be used again.
func (c *Coordinator) Delete(ctx context.Context, groupID string) error {
	ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()
	s, err := c.shardOf(ctx, groupID)
	if err != nil {
		return err
	}
	marked, err := s.update(groupID, func(g *group, _ time.Time) error {
		switch {
		case g.blank():
			return ErrGroupNotFound
		case g.members.State() != membership.Empty:
			return ErrGroupNotEmpty
		}
		s.markDeleted(g)
		return nil
	})
	if err != nil {
		return err
	}
	defer notify.Poke(s.deleteWake) // for whatever is left over
	if s.await(ctx, marked) != nil {
		return coordination.ErrOutcomeUnknown
	}
	s.logger.Info("deleted a group", "group", hclog.Quote(groupID))
	s.purge(ctx, marked)
	return nil
}

// markDeleted begins a group's deletion. The caller holds mu.
func (s *shard) markDeleted(g *group) {
	if !g.deleting {
		g.deleting = true
		s.store.Changed(g)
	}
}

// purge removes the offsets of a group that is marked as deleted, and once all are gone its record.
func (s *shard) purge(ctx context.Context, marked receipt) {
	if s.await(ctx, marked) != nil {
		return
	}
	g := marked.group
	s.mu.Lock()
	o := &order{action: actionDelete, group: g.name, fence: s.nextFence()}
	for p := range g.partitions {
		o.items = append(o.items, newItem(p, TopicPartition{}))
	}
	s.mu.Unlock()

	s.forward(ctx, o)

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range o.items {
		if it.Status.Settled() {
			delete(g.partitions, it.Partition)
		}
	}
	if len(g.partitions) == 0 && !g.removed {
		s.remove(g)
	}
}

// finishDeletions purges the groups that expired, or that a request or an earlier coordinator left half deleted.
func (s *shard) finishDeletions(ctx context.Context) {
	for {
		var marked []receipt
		s.mu.Lock()
		for _, g := range s.groups {
			if g.deleting {
				marked = append(marked, g.receipt())
			}
		}
		s.mu.Unlock()

		var purges errgroup.Group
		purges.SetLimit(maxPurges)
		for _, r := range marked {
			purges.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
				defer cancel()
				s.purge(ctx, r)
				return nil
			})
		}
		_ = purges.Wait() // a purge that fails leaves its group marked

		var retry <-chan time.Time
		if len(marked) > 0 {
			retry = time.After(purgeRetry)
		}
		select {
		case <-s.deleteWake:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}
