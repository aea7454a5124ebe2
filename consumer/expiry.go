package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/notify"
)

// expireGroups deletes the groups that have been idle for too long, at the start of the term and at intervals.
func (s *shard) expireGroups(ctx context.Context) {
	ticker := time.NewTicker(s.settings.OffsetsRetentionCheckInterval)
	defer ticker.Stop()
	for {
		for _, g := range s.expireIdle() {
			s.expireUnlessStaged(ctx, g)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// expireIdle drops deleted topics from all groups, and expires the idle ones. It returns instead
// those that a transaction may still be using.
func (s *shard) expireIdle() (unsure []*group) {
	state := s.host.Metadata()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Over() {
		return nil
	}
	now := time.Now()
	for _, g := range s.groups {
		for p := range g.partitions {
			if state.Deleted(p.Topic()) {
				delete(g.partitions, p)
				delete(g.unresolved, p)
				s.store.Changed(g)
			}
		}
		switch {
		case !s.idle(g, now):
		case g.transactional:
			unsure = append(unsure, g)
		default:
			s.expire(g)
		}
		s.settle(g, now)
	}
	return unsure
}

// expireUnlessStaged expires an idle group once all its partitions have said that they hold no
// staged offset of it. One that does counts as a commit at this time.
func (s *shard) expireUnlessStaged(ctx context.Context, seen *group) {
	began := time.Now()
	positions, err := s.FetchAll(ctx, seen.name, RequireStable)
	_, _ = s.update(seen.name, func(g *group, now time.Time) error { // it fails only once the term is over
		switch {
		case g != seen || !s.idle(g, began):
		case slices.ContainsFunc(positions, func(p Position) bool { return errors.Is(p.Err, ErrUnstable) }):
			g.lastActive = now
			s.store.Changed(g)
		case err == nil && !slices.ContainsFunc(positions, func(p Position) bool { return p.Err != nil }):
			s.expire(g)
		}
		return nil
	})
}

// idle reports whether a group's time was up at some instant. The caller holds mu.
func (s *shard) idle(g *group, at time.Time) bool {
	keep := s.settings.OffsetsRetention
	if len(g.partitions) == 0 {
		keep = min(keep, s.settings.OffsetsRetentionCheckInterval)
	}
	return !g.deleting && g.members.Vacant() && at.Sub(g.lastActive) >= keep
}

// expire begins the deletion of an idle group. The caller holds mu.
func (s *shard) expire(g *group) {
	s.logger.Info("an idle group expired", "group", hclog.Quote(g.name), "offsets", len(g.partitions))
	s.markDeleted(g)
	notify.Poke(s.deleteWake)
}
