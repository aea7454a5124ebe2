package cluster

import (
	"context"
	"errors"
	"time"

	"highwater/internal/diskspace"
	"highwater/internal/notify"
	"highwater/partition"
	"highwater/partition/seglog"
)

// reclaimInterval is how soon files follow a log start that has moved.
const reclaimInterval = 500 * time.Millisecond

func (c *Cluster) startRetention() {
	c.replicas.host.ServeFollowers(c.LocalReplica)
	c.running.Go(func() {
		c.sweep(func() time.Duration { return c.settings.RetentionCheck }, "apply retention", (*partition.Replica).Retain)
	})
	c.running.Go(func() {
		c.sweep(func() time.Duration { return c.settings.ProducerExpirationCheck }, "expire producers", (*partition.Replica).ExpireProducers)
	})
	c.running.Go(func() { c.sweep(c.reclaimPause, "delete old segments", (*partition.Replica).Reclaim) })
}

// reclaimPause is longer on a node with many replicas, unless it is short of space.
func (c *Cluster) reclaimPause() time.Duration {
	pause := reclaimInterval
	if c.disk.Level() == diskspace.Ample {
		pause = max(pause, c.replicas.rest())
	}
	return min(pause, c.settings.RetentionCheck)
}

// sweep does a job on every replica at an interval. A topic that is being restored is left whole.
func (c *Cluster) sweep(interval func() time.Duration, what string, job func(*partition.Replica, context.Context, time.Time) error) {
	var complained time.Time
	for notify.Sleep(c.ctx, notify.UntilTick(interval())) {
		var ctx context.Context
		var renewed time.Time
		cancel := func() {}
		for _, s := range c.replicas.all() {
			r, p := s.replica.Load(), s.placement.Load()
			if r == nil || p == nil || p.topic.Restoring != "" || c.ctx.Err() != nil {
				continue
			}
			// Each job gets at least a tick. Quick ones share a timer, which would cost more than they do.
			now := time.Now()
			if now.Sub(renewed) > tick {
				cancel()
				ctx, cancel = context.WithTimeout(c.ctx, 2*tick)
				renewed = now
			}
			err := job(r, ctx, now)
			if isDiskTrouble(err) && r.Err() == nil && time.Since(complained) > time.Minute {
				complained = time.Now()
				c.logger.Warn("cannot "+what, "partition", s.label.Name(), "error", err)
			}
		}
		cancel()
	}
}

// isDiskTrouble tells an error from losing a race, which the next sweep makes up for.
func isDiskTrouble(err error) bool {
	return err != nil && !errors.Is(err, seglog.ErrNotFound) && !errors.Is(err, partition.ErrNotLeader) && !errors.Is(err, context.DeadlineExceeded)
}
