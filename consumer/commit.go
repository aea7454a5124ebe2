package consumer

import (
	"cmp"
	"context"
	"time"

	"highwater/consumer/membership"
	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/types"
)

// activityLease is how far ahead the commits to an empty group move its activeUntil, as a part of
// the retention. Such a group so costs one write in that time, and expires at most that much late.
const activityLease = 10

// TopicPartition is a partition as clients name it.
type TopicPartition struct {
	Topic     string
	Partition types.PartitionID
}

// resolve returns the Raft group that the name stands for at present. A topic that is being
// restored counts, as its groups must have their positions before a consumer can see it.
func (tp TopicPartition) resolve(state *metadata.State) (types.RaftGroup, bool) {
	topic := cmp.Or(state.Topic(tp.Topic), state.Restoring(tp.Topic))
	if topic == nil || !topic.Has(tp.Partition) {
		return 0, false
	}
	return topic.Serial.Group(tp.Partition), true
}

// CommitRequest asks to store a group's positions.
type CommitRequest struct {
	Group string
	membership.Identity
	Generation membership.Generation
	Offsets    map[TopicPartition]fsm.Committed
}

// Commit returns the partitions that failed. The others' offsets are as durable as records.
func (c *Coordinator) Commit(ctx context.Context, r CommitRequest) map[TopicPartition]error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	failures := map[TopicPartition]error{}
	state := c.host.metadata()
	o := &order{action: actionCommit, group: r.Group}
	restoring := r.Generation < 0
	for name := range r.Offsets {
		restoring = restoring && state.Restoring(name.Topic) != nil
	}
	for name, committed := range r.Offsets {
		switch p, ok := name.resolve(state); {
		case !ok, !restoring && state.Restoring(name.Topic) != nil:
			failures[name] = metadata.ErrUnknownTopic
		case int64(len(committed.Metadata)) > c.settings.OffsetMetadataMaxBytes:
			failures[name] = ErrMetadataTooLarge
		default:
			o.items = append(o.items, &item{name: name, partition: p, committed: committed})
		}
	}
	if len(o.items) == 0 {
		return failures
	}

	s, err := c.shardOf(ctx, r.Group)
	if err == nil {
		err = s.commit(ctx, &r, o, restoring)
	}
	for _, it := range o.items {
		switch {
		case err != nil:
			failures[it.name] = err
		case it.status == statusTopicDeleted:
			failures[it.name] = metadata.ErrUnknownTopic
		case it.status != statusDone:
			failures[it.name] = ErrOutcomeUnknown
		}
	}
	return failures
}

func (s *shard) commit(ctx context.Context, r *CommitRequest, o *order, restoring bool) error {
	done := make(chan struct{})
	defer close(done)
	admitted, err := s.update(r.Group, func(g *group, now time.Time) error {
		if err := s.admitCommit(g, now, r, o, restoring); err != nil {
			return err
		}
		g.committing[done] = g.members.Generation()
		return nil
	})
	if err != nil {
		return err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(admitted.group.committing, done)
		for _, it := range o.items {
			if it.status.settled() {
				admitted.group.resolve(it.partition, o.fence.Sequence)
			}
		}
	}()

	if err := s.await(ctx, admitted); err != nil {
		return err
	}
	return s.forwardConfirmed(ctx, o)
}

// admitCommit checks a commit, and gives it its place among the group's commands. The caller holds mu.
func (s *shard) admitCommit(g *group, now time.Time, r *CommitRequest, o *order, restoring bool) error {
	if !g.exists() && r.Generation >= 0 {
		return membership.ErrIllegalGeneration
	}
	if err := s.admits(g); err != nil {
		return err
	}
	// No member can be reading a topic that is being restored, so the members do not stand in the way.
	if err := g.members.CheckCommit(now, r.Identity, r.Generation); err != nil && !restoring {
		return err
	}
	added := 0
	for _, it := range o.items {
		if !g.has(it.partition) {
			added++
		}
	}
	if added > 0 {
		if added*partitionOverhead > s.spare() {
			return ErrTooManyGroups
		}
		s.changed(g)
	}
	g.lastActive = now
	if g.members.State() == membership.Empty && now.After(g.activeUntil) {
		g.activeUntil = now.Add(s.settings.OffsetsRetention / activityLease)
		s.changed(g)
	}

	o.fence = s.nextFence()
	for _, it := range o.items {
		g.partitions[it.partition] = struct{}{}
		it.mustWrite = g.send(it.partition, o.fence.Sequence)
	}
	return nil
}

// forwardConfirmed forwards a change, and fails unless this node still coordinates afterwards. A
// partition that has not heard of a successor takes the change, but the successor may have read
// that partition already, and handed it to another member.
func (s *shard) forwardConfirmed(ctx context.Context, o *order) error {
	s.forward(ctx, o)
	if s.confirm(ctx) != nil {
		return ErrOutcomeUnknown
	}
	return nil
}
