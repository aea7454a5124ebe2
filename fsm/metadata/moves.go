package metadata

import (
	"slices"

	"highwater/internal/types"
)

// Reassign gives a partition a new placement. If that only reorders the nodes, it holds at once.
// Otherwise it starts a move, or turns the one under way toward the new target.
type Reassign struct {
	Group types.RaftGroup `json:"group"`
	// Epoch is the placement that the choice was made for.
	Epoch Epoch          `json:"epoch"`
	To    []types.NodeID `json:"to"`
	// Factor, if above the length of To, is what the partition is to regain.
	Factor int `json:"factor,omitempty"`
}

// FinishMove is a leader's word that a partition's Raft group has exactly the members of an epoch.
// Unless that epoch is over, it orders the other nodes to delete their replicas.
type FinishMove struct {
	Group types.RaftGroup `json:"group"`
	Epoch Epoch           `json:"epoch"`
}

// ResetReplica replaces a member with an empty one on the same node, unless it is gone already.
type ResetReplica struct {
	Group  types.RaftGroup `json:"group"`
	Member types.Member    `json:"member"`
}

// checkReplicas accepts a draining node, which a plan made a moment earlier may name. The
// controller moves such a replica on.
func (s *State) checkReplicas(p types.PartitionID, replicas []types.NodeID) error {
	if len(replicas) == 0 {
		return Refuse(ErrInvalidAssignment, "partition %d has no replicas", p)
	}
	for i, id := range replicas {
		if node, ok := s.Node(id); !ok || node.Status == Leaving {
			return Refuse(ErrInvalidAssignment, "partition %d names node %d, which is not in the cluster", p, id)
		}
		if slices.Contains(replicas[:i], id) {
			return Refuse(ErrInvalidAssignment, "partition %d names node %d twice", p, id)
		}
	}
	return nil
}

// CheckReplicas refuses a user's choice of nodes for a partition.
func (s *State) CheckReplicas(p types.PartitionID, replicas []types.NodeID) error {
	for _, id := range replicas {
		if node, _ := s.Node(id); node.Status == Draining {
			return Refuse(ErrInvalidAssignment, "partition %d would be on node %d, which is drained; choose another node, or undo the drain", p, id)
		}
	}
	return s.checkReplicas(p, replicas)
}

func (d draft) reassign(c Reassign) error {
	p := d.partition(c.Group)
	if p == nil {
		return nil // deleted since; the rest of a plan still stands
	}
	if p.Epoch != c.Epoch {
		return d.outdated(c.Group)
	}
	if err := d.checkReplicas(c.Group.Partition(), c.To); err != nil {
		return err
	}
	p.retarget(c.To)
	if p.Owed = 0; c.Factor > len(c.To) {
		p.Owed = c.Factor
	}
	return nil
}

func (s *State) outdated(group types.RaftGroup) error {
	return Refuse(ErrOutdated, "the placement of %s has just changed; try again", s.Name(group))
}

// retarget keeps every replica until the move is finished, also one that an earlier target added:
// it may be a voter by now.
func (p *Partition) retarget(to []types.NodeID) {
	sameNodes := len(to) == len(p.Wanted()) && len(without(to, p.Wanted())) == 0
	switch {
	case p.Move != nil:
		p.Move = &Move{From: p.Move.From, To: to}
	case !sameNodes:
		p.Move = &Move{From: p.Replicas, To: to}
	}
	if !sameNodes {
		p.Epoch++
		p.renew(without(to, p.Replicas)...)
	}
	p.Replicas = slices.Concat(to, without(p.Replicas, to))
}

func (d draft) finish(c FinishMove) error {
	if p, _ := d.Partition(c.Group); p.Move != nil && p.Epoch == c.Epoch {
		p := d.partition(c.Group)
		p.keep(p.Move.To)
		p.Move = nil
	}
	return nil
}

func (d draft) reset(c ResetReplica) error {
	p := d.partition(c.Group)
	if p == nil {
		return errTopicGone
	}
	if slices.Contains(p.Replicas, c.Member.Node) && d.Member(*p, c.Member.Node) == c.Member {
		p.Epoch++
		p.renew(c.Member.Node)
	}
	return nil
}
