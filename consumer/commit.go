package consumer

import (
	"cmp"
	"context"
	"time"

	"highwater/consumer/membership"
	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/coordination"
	"highwater/internal/types"
)

// activityLease is how far ahead the commits to an empty group move its activeUntil, as a part of
// the retention. Such a group so costs one write in that time, and expires at most that much late.
const activityLease = 10

// TopicPartition is a partition as clients name it.
type TopicPartition = coordination.TopicPartition

// resolve returns the Raft group that the name stands for at present. A topic that is being
// restored counts, as its groups must have their positions before a consumer can see it.
func resolve(state *metadata.State, tp TopicPartition) (types.RaftGroup, bool) {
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
	// Include, if set, makes the commit part of a transaction. It returns that transaction once the
	// partitions are sure to get its marker.
	Include func(context.Context, []types.RaftGroup) (fsm.Transaction, error)
}

// Commit returns the partitions that failed. The others' offsets are as durable as records.
func (c *Coordinator) Commit(ctx context.Context, r CommitRequest) map[TopicPartition]error {
	ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()

	failures := map[TopicPartition]error{}
	state := c.host.Metadata()
	o := &order{action: actionCommit, group: r.Group}
	restoring := r.Generation < 0 && r.Include == nil
	for name := range r.Offsets {
		restoring = restoring && state.Restoring(name.Topic) != nil
	}
	for name, committed := range r.Offsets {
		switch p, ok := resolve(state, name); {
		case !ok, !restoring && state.Restoring(name.Topic) != nil:
			failures[name] = metadata.ErrUnknownTopic
		case int64(len(committed.Metadata)) > c.settings.OffsetMetadataMaxBytes:
			failures[name] = ErrMetadataTooLarge
		default:
			it := newItem(p, name)
			it.committed = committed
			o.items = append(o.items, it)
		}
	}
	if len(o.items) == 0 {
		return failures
	}

	s, err := c.shardOf(ctx, r.Group)
	if err == nil && r.Include != nil {
		err = o.stage(ctx, r.Include)
	}
	if err == nil {
		err = s.commit(ctx, &r, o, restoring)
	}
	for _, it := range o.items {
		switch {
		case err != nil:
			failures[it.name] = err
		case it.Status == coordination.TopicDeleted:
			failures[it.name] = metadata.ErrUnknownTopic
		case it.Status == coordination.Refused:
			failures[it.name] = coordination.ErrRefused
		case it.Status != coordination.Done:
			failures[it.name] = coordination.ErrOutcomeUnknown
		}
	}
	return failures
}

// stage turns a commit into one that waits for a transaction.
func (o *order) stage(ctx context.Context, include func(context.Context, []types.RaftGroup) (fsm.Transaction, error)) (err error) {
	partitions := make([]types.RaftGroup, len(o.items))
	for i, it := range o.items {
		partitions[i] = it.Partition
	}
	o.action = actionStage
	o.transaction, err = include(ctx, partitions)
	return err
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
			// A staged offset fences nothing, as its transaction may abort.
			if it.Status.Settled() && o.action == actionCommit {
				admitted.group.resolve(it.Partition, o.fence.Sequence)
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
	check := g.members.CheckCommit
	if o.action == actionStage {
		check = g.members.CheckStagedCommit
	}
	// No member can be reading a topic that is being restored, so the members do not stand in the way.
	if err := check(now, r.Identity, r.Generation); err != nil && !restoring {
		return err
	}
	if err := s.makeRoom(g, o.items); err != nil {
		return err
	}
	if o.action == actionStage && !g.transactional {
		g.transactional = true
		s.store.Changed(g)
	}
	g.lastActive = now
	if g.members.State() == membership.Empty && now.After(g.activeUntil) {
		g.activeUntil = now.Add(s.settings.OffsetsRetention / activityLease)
		s.store.Changed(g)
	}

	o.fence = s.nextFence()
	for _, it := range o.items {
		g.partitions[it.Partition] = struct{}{}
		it.mustWrite = g.send(it.Partition, o.fence.Sequence)
	}
	return nil
}

// makeRoom refuses offsets for which the shard has no room. One that takes no more than before
// always fits. The caller holds mu, and adds the partitions to the group.
func (s *shard) makeRoom(g *group, items []*item) error {
	added, metadataBytes := 0, g.metadataBytes
	for _, it := range items {
		if !g.has(it.Partition) {
			added++
		}
		metadataBytes = max(metadataBytes, roomFor(it.committed.Metadata))
	}
	forPartitions := added * g.offsetBytes(g.metadataBytes)
	forMetadata := (len(g.partitions) + added) * (metadataBytes - g.metadataBytes)
	switch {
	case added == 0 && forMetadata == 0:
		return nil
	case forPartitions > s.spare():
		return ErrTooManyGroups
	case forPartitions+forMetadata > s.spare():
		return ErrNoRoomForMetadata
	}
	g.metadataBytes = metadataBytes
	s.store.Changed(g)
	return nil
}

// forwardConfirmed forwards a change, and fails unless this node still coordinates afterwards. A
// partition that has not heard of a successor takes the change, but the successor may have read
// that partition already, and handed it to another member.
func (s *shard) forwardConfirmed(ctx context.Context, o *order) error {
	s.forward(ctx, o)
	if s.Confirm(ctx) != nil {
		return coordination.ErrOutcomeUnknown
	}
	return nil
}
