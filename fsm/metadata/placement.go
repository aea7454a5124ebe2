package metadata

import (
	"cmp"
	"slices"

	"highwater/internal/types"
)

// load counts what a node holds.
type load struct{ replicas, leaders int }

// candidate is a node during one placement.
type candidate struct {
	Node
	down         bool
	topic, total load
}

// Place chooses the nodes of count new partitions, for a topic that need not exist yet.
//
// It prefers nodes that are up, then racks that the partition does not use yet, then the nodes
// that hold least of the topic, and then those that hold least of all. The first node of each
// list, its preferred leader, is chosen in the same way by what the nodes lead.
func (s *State) Place(topic *Topic, count, replicationFactor int, up func(types.NodeID) bool) ([][]types.NodeID, error) {
	if err := s.checkFactor(replicationFactor); err != nil {
		return nil, err
	}
	nodes := s.candidates(topic, up)
	assignment := make([][]types.NodeID, count)
	for i := range assignment {
		assignment[i] = placePartition(nodes, replicationFactor)
	}
	return assignment, nil
}

func (s *State) checkFactor(n int) error {
	switch active := s.ActiveNodes(); {
	case n < 1:
		return Refuse(ErrInvalidReplicationFactor, "a topic needs at least 1 replica, not %d", n)
	case n > active && active < len(s.nodes):
		return Refuse(ErrInvalidReplicationFactor, "%d replicas need as many nodes, but the cluster has %d that are not drained; ask for at most %d",
			n, active, active)
	case n > active:
		return Refuse(ErrInvalidReplicationFactor, "%d replicas need as many nodes, but the cluster has %d; ask for at most %d", n, active, active)
	}
	return nil
}

func (s *State) candidates(topic *Topic, up func(types.NodeID) bool) []*candidate {
	nodes := make([]*candidate, len(s.nodes))
	for i, n := range s.nodes {
		nodes[i] = &candidate{Node: n, down: !up(n.ID)}
	}
	for _, t := range s.topics {
		if t.Internal() != topic.Internal() {
			continue // shards carry next to no load, and must not skew users' topics
		}
		for _, p := range t.Partitions {
			for rank, id := range p.Wanted() {
				if i, ok := s.findNode(id); ok {
					nodes[i].count(rank == 0, t == topic)
				}
			}
		}
	}
	return slices.DeleteFunc(nodes, func(c *candidate) bool { return c.Status != Active })
}

func (c *candidate) count(leads, sameTopic bool) {
	c.total.add(leads)
	if sameTopic {
		c.topic.add(leads)
	}
}

func (l *load) add(leads bool) {
	l.replicas++
	if leads {
		l.leaders++
	}
}

func placePartition(nodes []*candidate, replicationFactor int) []types.NodeID {
	leader := slices.MinFunc(nodes, func(a, b *candidate) int {
		return cmp.Or(
			falseFirst(a.down, b.down),
			cmp.Compare(a.topic.leaders, b.topic.leaders),
			cmp.Compare(a.total.leaders, b.total.leaders),
			byReplicas(a, b),
		)
	})
	leader.count(true, true)
	chosen := []types.NodeID{leader.ID}
	racks := map[string]int{leader.Rack: 1}
	for len(chosen) < replicationFactor {
		follower := slices.MinFunc(nodes, func(a, b *candidate) int {
			return cmp.Or(
				falseFirst(slices.Contains(chosen, a.ID), slices.Contains(chosen, b.ID)),
				falseFirst(a.down, b.down),
				cmp.Compare(racks[a.Rack], racks[b.Rack]),
				// By the copies that a node follows: those that it leads are even already.
				cmp.Compare(a.topic.replicas-a.topic.leaders, b.topic.replicas-b.topic.leaders),
				byReplicas(a, b),
				falseFirst(a.ID < leader.ID, b.ID < leader.ID),
			)
		})
		follower.count(false, true)
		chosen = append(chosen, follower.ID)
		racks[follower.Rack]++
	}
	return chosen
}

func byReplicas(a, b *candidate) int {
	return cmp.Or(cmp.Compare(a.topic.replicas, b.topic.replicas), cmp.Compare(a.total.replicas, b.total.replicas))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
