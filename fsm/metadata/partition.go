package metadata

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"highwater/internal/types"
)

// Epoch numbers the placements of a partition. It rises whenever the members that the partition
// should have change, so an epoch names one set of them for good.
type Epoch uint32

// Partition is where one partition is placed.
type Partition struct {
	// Replicas are the nodes that should hold it. The first is its preferred leader. During a move
	// they are its target, and then the nodes that are yet to give it up.
	Replicas []types.NodeID `json:"replicas"`
	// Founders are the members that it was made with, or last revived with. Only these ever
	// bootstrap its Raft group, so that a node that lost its disk cannot start the log anew.
	Founders []types.Member `json:"founders"`
	Epoch    Epoch          `json:"epoch,omitempty"`
	// Generations holds, for each replica that came later, the epoch in which it did.
	Generations map[types.NodeID]types.Generation `json:"generations,omitempty"`
	// Owed, unless zero, is the replication factor that it has had to give up for lack of nodes.
	Owed    int      `json:"owed,omitempty"`
	Move    *Move    `json:"move,omitempty"`
	Revival *Revival `json:"revival,omitempty"`
}

// Move is a change of placement that the partition's leader has yet to complete.
type Move struct {
	From []types.NodeID `json:"from"`
	To   []types.NodeID `json:"to"`
}

// Wanted returns the nodes that hold the partition once its move, if any, is done.
func (p Partition) Wanted() []types.NodeID {
	if p.Move != nil {
		return p.Move.To
	}
	return p.Replicas
}

// Factor returns how many replicas the partition has when there are nodes enough.
func (p Partition) Factor() int { return max(p.Owed, len(p.Wanted())) }

// Adding returns the nodes that a move gives the partition to.
func (p Partition) Adding() []types.NodeID {
	if p.Move == nil {
		return nil
	}
	return without(p.Move.To, p.Move.From)
}

// Removing returns the nodes that a move takes the partition from.
func (p Partition) Removing() []types.NodeID { return without(p.Replicas, p.Wanted()) }

// Copies returns how many replicas are in sync when all is well, at any point of a move.
func (p Partition) Copies() int {
	if p.Move != nil {
		return min(len(p.Move.From), len(p.Move.To))
	}
	return len(p.Replicas)
}

// Member returns a node's replica of a partition as a server of its Raft group.
func (s *State) Member(p Partition, id types.NodeID) types.Member {
	node, _ := s.Node(id)
	return types.Member{Node: id, Incarnation: node.Incarnation, Generation: p.Generations[id]}
}

// Members returns the voters that a partition's Raft group should have, the preferred leader first.
func (s *State) Members(p Partition) []types.Member {
	members := make([]types.Member, len(p.Wanted()))
	for i, id := range p.Wanted() {
		members[i] = s.Member(p, id)
	}
	return members
}

// Partition finds a partition of any topic.
func (s *State) Partition(group types.RaftGroup) (Partition, bool) {
	if t := s.TopicBySerial(group.Topic()); t != nil && t.Has(group.Partition()) {
		return t.Partitions[group.Partition()], true
	}
	return Partition{}, false
}

// Partitions yields the partitions of all topics, hidden ones too.
func (s *State) Partitions() iter.Seq2[types.RaftGroup, Partition] {
	return func(yield func(types.RaftGroup, Partition) bool) {
		for _, t := range s.topics {
			for i, p := range t.Partitions {
				if !yield(t.Serial.Group(types.PartitionID(i)), p) {
					return
				}
			}
		}
	}
}

// Name returns the name, such as "orders-0", of a partition that exists.
func (s *State) Name(group types.RaftGroup) string {
	return fmt.Sprintf("%s-%d", s.TopicBySerial(group.Topic()).Name, group.Partition())
}

// draft is the state that a command is making out of its base.
type draft struct {
	*State
	base *State
}

// partition returns a partition to change, or nil if there is none. It copies each topic once,
// however many of its partitions a command touches. Slices and maps within are still shared with
// earlier states: replace them.
func (d draft) partition(group types.RaftGroup) *Partition {
	i, ok := d.findTopic(group.Topic())
	if !ok || !d.topics[i].Has(group.Partition()) {
		return nil
	}
	if d.topics[i] == d.base.topics[i] {
		own := *d.topics[i]
		own.Partitions = slices.Clone(own.Partitions)
		d.topics[i] = &own
	}
	return &d.topics[i].Partitions[group.Partition()]
}

// renew makes the replicas on these nodes new members, as of the current epoch.
func (p *Partition) renew(nodes ...types.NodeID) {
	generations := map[types.NodeID]types.Generation{}
	maps.Copy(generations, p.Generations)
	for _, id := range nodes {
		generations[id] = types.Generation(p.Epoch)
	}
	p.Generations = generations
}

// keep drops all replicas but these.
func (p *Partition) keep(nodes []types.NodeID) {
	p.Replicas, p.Generations = nodes, maps.Clone(p.Generations)
	maps.DeleteFunc(p.Generations, func(id types.NodeID, _ types.Generation) bool { return !slices.Contains(nodes, id) })
}

// without returns the nodes of one list that another lacks, or nil.
func without(nodes, others []types.NodeID) (rest []types.NodeID) {
	for _, id := range nodes {
		if !slices.Contains(others, id) {
			rest = append(rest, id)
		}
	}
	return rest
}
