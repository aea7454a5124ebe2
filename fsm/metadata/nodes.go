package metadata

import (
	"cmp"
	"slices"

	"highwater/internal/types"
)

// Node is a registered node.
type Node struct {
	ID          types.NodeID      `json:"id"`
	Incarnation types.Incarnation `json:"incarnation"`
	Address     string            `json:"address"` // for clients
	PeerAddress string            `json:"peer_address"`
	Rack        string            `json:"rack,omitempty"`
	// Protocol is the newest that the node speaks.
	Protocol types.Protocol `json:"protocol"`
	// Status is the operator's word, which registering again does not change.
	Status NodeStatus `json:"status,omitempty"`
}

// NodeStatus is how far a node is on its way out of the cluster.
type NodeStatus string

// A node is forgotten only once it has no seat in the metadata group. It stops when it learns of
// that, and until then its vote may be needed.
const (
	Active   NodeStatus = ""
	Draining NodeStatus = "draining" // its replicas move away, and it gets no new ones
	Leaving  NodeStatus = "leaving"  // it holds no replica, and is giving up its seat
)

// Member returns the node as a server of a Raft group.
func (n Node) Member() types.Member { return types.Member{Node: n.ID, Incarnation: n.Incarnation} }

// Nodes returns the registered nodes, by id.
func (s *State) Nodes() []Node { return s.nodes }

// Node finds a registered node.
func (s *State) Node(id types.NodeID) (Node, bool) {
	if i, ok := s.findNode(id); ok {
		return s.nodes[i], true
	}
	return Node{}, false
}

func (s *State) findNode(id types.NodeID) (int, bool) {
	return slices.BinarySearchFunc(s.nodes, id, func(n Node, id types.NodeID) int { return cmp.Compare(n.ID, id) })
}

// ActiveNodes counts the nodes that take new replicas.
func (s *State) ActiveNodes() (count int) {
	for _, n := range s.nodes {
		if n.Status == Active {
			count++
		}
	}
	return count
}

// Removed reports whether a node has left the cluster. Its id is never used again.
func (s *State) Removed(id types.NodeID) bool {
	_, removed := slices.BinarySearch(s.removed, id)
	return removed
}

// UnknownNode returns the refusal of an id that no node has.
func (s *State) UnknownNode(id types.NodeID) error {
	if s.Removed(id) {
		return Refuse(ErrUnknownNode, "node %d has been removed from the cluster", id)
	}
	return Refuse(ErrUnknownNode, "the cluster has no node %d", id)
}

// AdmitNode registers a node that has asked for it, unless its id has changed hands since.
type AdmitNode struct {
	Node Node `json:"node"`
	// Replaces is the data directory that the id is registered with, or zero.
	Replaces types.Incarnation `json:"replaces"`
}

// DrainNode marks a node as Draining, or with Undo as Active.
type DrainNode struct {
	ID   types.NodeID `json:"id"`
	Undo bool         `json:"undo,omitempty"`
}

// RemoveNode marks a node as Leaving. No partition may want it any more. Those that are still
// moving away from it go on without its replica.
type RemoveNode struct {
	ID types.NodeID `json:"id"`
	// Spared holds the placement in which each of those was found able to do without it. Only their
	// leaders can tell, so a replica that nobody has asked about stops the removal.
	Spared map[types.RaftGroup]Epoch `json:"spared,omitempty"`
}

func (d draft) register(n Node) error {
	if err := d.CheckProtocol(n.ID, n.Protocol); err != nil {
		return err
	}
	i, known := d.findNode(n.ID)
	switch {
	case d.Removed(n.ID):
		return d.UnknownNode(n.ID)
	case !known:
		n.Status = Active
		d.nodes = slices.Insert(d.nodes, i, n)
		return nil
	case d.nodes[i].Incarnation != n.Incarnation:
		for group, p := range d.base.Partitions() {
			if slices.Contains(p.Replicas, n.ID) {
				d.partition(group).Epoch++
			}
		}
	}
	n.Status = d.nodes[i].Status
	d.nodes[i] = n
	return nil
}

func (d draft) admit(c AdmitNode) error {
	if known, _ := d.Node(c.Node.ID); known.Incarnation != c.Replaces && known.Incarnation != c.Node.Incarnation {
		return Refuse(ErrOutdated, "another node has just registered with id %d", c.Node.ID)
	}
	return d.register(c.Node)
}

func (d draft) drain(c DrainNode) error {
	i, known := d.findNode(c.ID)
	switch {
	case !known:
		return d.UnknownNode(c.ID)
	case d.nodes[i].Status == Leaving && c.Undo:
		return Refuse(ErrUnsafe, "node %d is being removed, which cannot be undone", c.ID)
	case c.Undo:
		d.nodes[i].Status = Active
	case d.nodes[i].Status == Active:
		d.nodes[i].Status = Draining
		if d.ActiveNodes() == 0 {
			return Refuse(ErrUnsafe, "node %d is the last that can hold replicas; add a node first", c.ID)
		}
	}
	return nil
}

func (d draft) removeNode(c RemoveNode) error {
	i, known := d.findNode(c.ID)
	if !known {
		return d.UnknownNode(c.ID)
	}
	if d.nodes[i].Status == Active {
		return Refuse(ErrUnsafe, "node %d is not drained; drain it first", c.ID)
	}
	d.nodes[i].Status = Leaving
	for group, p := range d.base.Partitions() {
		if !slices.Contains(p.Replicas, c.ID) {
			continue
		}
		if d.HoldsLastCopy(p, c.ID) {
			return Refuse(ErrUnsafe, "node %d holds the last copy of %s; wait until that has moved", c.ID, d.base.Name(group))
		}
		if epoch, spared := c.Spared[group]; !spared || epoch != p.Epoch || slices.Contains(p.Wanted(), c.ID) {
			return d.outdated(group)
		}
		d.partition(group).keep(without(p.Replicas, []types.NodeID{c.ID}))
	}
	return nil
}

// HoldsLastCopy reports whether a node has a replica of a partition, and no other node is known to
// have its records. One that a move adds may have none until the move ends, unless a recovery has
// founded the partition on it.
func (s *State) HoldsLastCopy(p Partition, id types.NodeID) bool {
	return slices.Contains(p.Replicas, id) && !slices.ContainsFunc(p.Replicas, func(other types.NodeID) bool {
		return other != id && (p.Move == nil || slices.Contains(p.Move.From, other) || slices.Contains(p.Founders, s.Member(p, other)))
	})
}

func (d draft) forget(id types.NodeID) error {
	i, known := d.findNode(id)
	if !known {
		return d.UnknownNode(id)
	}
	if d.nodes[i].Status != Leaving {
		return Refuse(ErrUnsafe, "node %d is not being removed", id)
	}
	d.nodes = slices.Delete(d.nodes, i, i+1)
	at, _ := slices.BinarySearch(d.removed, id)
	d.removed = slices.Insert(slices.Clone(d.removed), at, id)
	return nil
}
