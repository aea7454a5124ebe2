package consumer

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/coordination"
	"highwater/internal/types"
)

// DeleteOffsets deletes a group's offsets in some distinct partitions, of topics that none of its
// members reads. It returns the partitions that failed, or else an error.
func (c *Coordinator) DeleteOffsets(ctx context.Context, groupID string, names []TopicPartition) (map[TopicPartition]error, error) {
	ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()
	s, err := c.namedShardOf(ctx, groupID)
	if err != nil {
		return nil, err
	}
	if err := s.Confirm(ctx); err != nil { // a deposed coordinator does not know the members
		return nil, err
	}

	failures := map[TopicPartition]error{}
	state := c.host.Metadata()
	o := &order{action: actionDelete, group: groupID}
	r, err := s.update(groupID, func(g *group, _ time.Time) error {
		subscribed, err := g.subscriptions()
		if err != nil {
			return err
		}
		o.fence = s.nextFence()
		for _, name := range names {
			switch p, ok := resolve(state, name); {
			case !ok:
				failures[name] = metadata.ErrUnknownTopic
			case subscribed(name.Topic):
				failures[name] = ErrSubscribed
			case g.has(p):
				g.send(p, o.fence.Sequence)
				o.items = append(o.items, newItem(p, name))
			}
		}
		return nil
	})
	if err == nil {
		err = s.forwardConfirmed(ctx, o)
	}
	if err != nil {
		return nil, err
	}

	var emptied []types.RaftGroup
	for _, it := range o.items {
		if it.Status.Settled() {
			emptied = append(emptied, it.Partition)
		} else {
			failures[it.name] = coordination.ErrOutcomeUnknown
		}
	}
	s.dropPartitions(r.group, emptied, o.fence.Sequence)
	return failures, nil
}

// dropPartitions takes partitions out of a group's record, if a deletion was the last command for them.
func (s *shard) dropPartitions(g *group, partitions []types.RaftGroup, deletion uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Over() || g.removed {
		return
	}
	for _, p := range partitions {
		if g.resolve(p, deletion) {
			delete(g.partitions, p)
			s.store.Changed(g)
		}
	}
	s.settle(g, time.Now())
}

// subscriptions returns a test for whether some member may be reading a topic.
func (g *group) subscriptions() (func(topic string) bool, error) {
	switch {
	case !g.exists():
		return nil, ErrGroupNotFound
	case g.members.Size() > 0 && g.members.ProtocolType() != "consumer":
		return nil, ErrGroupNotEmpty // what other kinds of member say about themselves is their own affair
	}
	topics := map[string]bool{}
	for encoded := range g.members.Subscriptions() {
		var subscription kmsg.ConsumerMemberMetadata
		if subscription.ReadFrom(encoded) != nil {
			return func(string) bool { return true }, nil
		}
		for _, topic := range subscription.Topics {
			topics[topic] = true
		}
	}
	return func(topic string) bool { return topics[topic] }, nil
}
