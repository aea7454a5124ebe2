package consumer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/types"
)

// Position is what Fetch found out about one partition.
type Position struct {
	TopicPartition
	fsm.Committed       // Offset is NoOffset if the group has none there, or if Err is set
	Err           error // ErrUnavailable if the partition could not be reached
}

var noCommit = fsm.Committed{Offset: types.NoOffset, Epoch: types.NoLeaderEpoch}

// Fetch returns a group's position in each of some distinct partitions, in their order. It sees
// every commit that was acknowledged before it began. If it fails as a whole, every position has the error too.
func (c *Coordinator) Fetch(ctx context.Context, groupID string, partitions []TopicPartition) ([]Position, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	v, err := c.view(ctx, groupID)
	if err != nil {
		failed := make([]Position, len(partitions))
		for i, name := range partitions {
			failed[i] = Position{name, noCommit, err}
		}
		return failed, err
	}
	return c.read(ctx, v, partitions), nil
}

// FetchAll is Fetch for the partitions in which the group has an offset, sorted by name.
func (c *Coordinator) FetchAll(ctx context.Context, groupID string) ([]Position, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	v, err := c.view(ctx, groupID)
	if err != nil {
		return nil, err
	}
	var names []TopicPartition
	for _, p := range v.partitions {
		if topic := v.state.TopicBySerial(p.Topic()); topic != nil && topic.Restoring == "" {
			names = append(names, TopicPartition{topic.Name, p.Partition()})
		}
	}
	slices.SortFunc(names, func(a, b TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return slices.DeleteFunc(c.read(ctx, v, names), func(p Position) bool { return p.Err == nil && p.Committed == noCommit }), nil
}

// groupView is what a fetch needs to know of a group.
type groupView struct {
	name       string
	deleting   bool
	partitions []types.RaftGroup // in order
	state      *metadata.State   // has heard of all the partitions
}

func (c *Coordinator) view(ctx context.Context, groupID string) (groupView, error) {
	v := groupView{name: groupID}
	s, err := c.shardOf(ctx, groupID)
	if err != nil {
		return v, err
	}
	var earlier []chan struct{}
	r, err := s.update(groupID, func(g *group, _ time.Time) error {
		v.deleting, v.partitions = g.deleting, slices.Sorted(maps.Keys(g.partitions))
		for done, generation := range g.committing {
			if generation < g.members.Generation() {
				earlier = append(earlier, done)
			}
		}
		return nil
	})
	if err == nil && v.deleting {
		err = s.await(ctx, r) // only then is it certain that the offsets go
	}
	if err == nil {
		err = s.confirm(ctx)
	}
	if err != nil {
		return v, err
	}

	// A partition's new owner must start from what its old owner is still committing.
	for _, done := range earlier {
		select {
		case <-done:
		case <-ctx.Done():
			return v, ErrUnavailable
		}
	}
	v.state, err = c.stateKnowing(ctx, v.partitions)
	return v, err
}

// stateKnowing returns metadata that has heard of the partitions. A node that is behind an earlier
// coordinator would take them for unknown, and report that the group has no offset there.
func (c *Coordinator) stateKnowing(ctx context.Context, partitions []types.RaftGroup) (*metadata.State, error) {
	for pause := c.pauser(); ; {
		state := c.host.metadata()
		unheardOf := func(p types.RaftGroup) bool {
			topic := state.TopicBySerial(p.Topic())
			return !state.Deleted(p.Topic()) && (topic == nil || !topic.Has(p.Partition()))
		}
		if !slices.ContainsFunc(partitions, unheardOf) {
			return state, nil
		}
		if !pause(ctx) {
			return nil, ErrUnavailable
		}
	}
}

// read asks the partitions' leaders. A partition enters the group's record before any commit goes
// to it, so one that is not there has no offset, and cannot hold the group up by being offline.
func (c *Coordinator) read(ctx context.Context, v groupView, names []TopicPartition) []Position {
	o := &order{action: actionFetch, group: v.name}
	items := make([]*item, len(names))
	for i, name := range names {
		p, exists := name.resolve(v.state)
		if _, used := slices.BinarySearch(v.partitions, p); exists && used && !v.deleting {
			items[i] = &item{partition: p}
			o.items = append(o.items, items[i])
		}
	}
	c.forward(ctx, o)

	positions := make([]Position, len(names))
	for i, it := range items {
		positions[i] = Position{TopicPartition: names[i], Committed: noCommit}
		switch {
		case it == nil, it.status == statusTopicDeleted:
		case it.status == statusDone:
			positions[i].Committed = it.committed
		default:
			positions[i].Err = ErrUnavailable
		}
	}
	return positions
}
