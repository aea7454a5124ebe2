package metadata

import (
	"cmp"
	"slices"

	"highwater/internal/types"
)

// PlanUpkeep takes every partition off the nodes that are not Active, and gives each as many of its
// replicas as there are nodes for. Where it moves anything, it also evens out the preferred leaders.
func (s *State) PlanUpkeep(shardReplicas int, up func(types.NodeID) bool) []Reassign {
	var plan []Reassign
	active := s.ActiveNodes()
	for _, internal := range []bool{false, true} {
		b := s.newBoard(internal, up)
		for _, p := range b.pieces {
			factor := p.factor
			if internal {
				factor = max(factor, shardReplicas)
			}
			// One that grew onto a node that is down would only wait for it.
			b.resize(p, min(max(len(p.nodes), min(factor, len(b.open))), active))
		}
		if slices.ContainsFunc(b.pieces, (*piece).changed) {
			b.evenLeaders(b.pieces)
			plan = append(plan, b.plan()...)
		}
	}
	return plan
}

// PlanFactor gives each partition of a topic a number of replicas, and touches no other topic.
func (s *State) PlanFactor(t *Topic, factor int, up func(types.NodeID) bool) ([]Reassign, error) {
	if err := s.checkFactor(factor); err != nil {
		return nil, err
	}
	b := s.newBoard(t.Internal(), up)
	own := slices.DeleteFunc(slices.Clone(b.pieces), func(p *piece) bool { return p.group.Topic() != t.Serial })
	for _, p := range own {
		p.factor = factor
		b.resize(p, factor)
	}
	if slices.ContainsFunc(own, (*piece).changed) {
		b.evenLeaders(own)
	}
	return b.plan(), nil
}

// PlanRebalance spreads each partition over as many racks as it can have, and then evens out the
// replicas and the preferred leaders of the active nodes that are up.
func (s *State) PlanRebalance(up func(types.NodeID) bool) []Reassign {
	var plan []Reassign
	for _, internal := range []bool{false, true} {
		b := s.newBoard(internal, up)
		b.spreadOverRacks()
		b.evenReplicas()
		b.evenLeaders(b.pieces)
		plan = append(plan, b.plan()...)
	}
	return plan
}

// board is a placement that is being planned. It has either the users' topics or the coordinators'
// shards, which carry next to no load and so are evened out by themselves.
type board struct {
	nodes  []*holder // by id
	open   []*holder // those that are active and up
	pieces []*piece
}

// holder is a node on a board.
type holder struct {
	Node
	down    bool
	total   load
	byTopic map[types.TopicSerial]*load
}

// piece is a partition on a board.
type piece struct {
	group  types.RaftGroup
	before Partition
	nodes  []*holder // the first leads
	factor int
}

func (s *State) newBoard(internal bool, up func(types.NodeID) bool) *board {
	b := &board{}
	for _, n := range s.nodes {
		h := &holder{Node: n, down: !up(n.ID), byTopic: map[types.TopicSerial]*load{}}
		if b.nodes = append(b.nodes, h); h.isOpen() {
			b.open = append(b.open, h)
		}
	}
	for _, t := range s.topics {
		if t.Internal() != internal {
			continue
		}
		for i, before := range t.Partitions {
			p := &piece{group: t.Serial.Group(types.PartitionID(i)), before: before, factor: before.Factor()}
			for _, id := range before.Wanted() {
				at, _ := s.findNode(id)
				p.nodes = append(p.nodes, b.nodes[at])
			}
			p.weigh(+1)
			b.pieces = append(b.pieces, p)
		}
	}
	return b
}

func (b *board) plan() (plan []Reassign) {
	for _, p := range b.pieces {
		if p.changed() {
			to := make([]types.NodeID, len(p.nodes))
			for i, h := range p.nodes {
				to[i] = h.ID
			}
			plan = append(plan, Reassign{Group: p.group, Epoch: p.before.Epoch, To: to, Factor: p.factor})
		}
	}
	return plan
}

func (h *holder) isOpen() bool { return h.Status == Active && !h.down }

// of returns what the node holds of a piece's topic.
func (h *holder) of(p *piece) *load {
	l := h.byTopic[p.group.Topic()]
	if l == nil {
		l = &load{}
		h.byTopic[p.group.Topic()] = l
	}
	return l
}

func (p *piece) changed() bool {
	return p.factor != p.before.Factor() ||
		!slices.EqualFunc(p.nodes, p.before.Wanted(), func(h *holder, id types.NodeID) bool { return h.ID == id })
}

func (p *piece) weigh(by int) {
	for rank, h := range p.nodes {
		for _, l := range [...]*load{&h.total, h.of(p)} {
			if l.replicas += by; rank == 0 {
				l.leaders += by
			}
		}
	}
}

// edit changes the piece's nodes, and keeps their loads right.
func (p *piece) edit(change func()) {
	p.weigh(-1)
	change()
	p.weigh(+1)
}

// rackmates counts the piece's other replicas in a node's rack.
func (p *piece) rackmates(h *holder) (count int) {
	for _, other := range p.nodes {
		if other != h && other.Rack == h.Rack {
			count++
		}
	}
	return count
}

// lighter orders nodes by what they hold of a piece's topic, and then of all.
func (p *piece) lighter(a, b *holder) int {
	return cmp.Or(cmp.Compare(a.of(p).replicas, b.of(p).replicas), cmp.Compare(a.total.replicas, b.total.replicas))
}

// resize puts a piece on a number of active nodes, and keeps as many of its own as it can.
func (b *board) resize(p *piece, count int) {
	inactive := func(h *holder) bool { return h.Status != Active }
	if count == 0 || count == len(p.nodes) && !slices.ContainsFunc(p.nodes, inactive) {
		return
	}
	// A node that has the records already is worth more than an even load.
	lacks := func(h *holder) bool {
		return !slices.Contains(p.before.Replicas, h.ID) || slices.Contains(p.before.Adding(), h.ID)
	}
	better := func(x, y *holder) int {
		return cmp.Or(
			falseFirst(x.down, y.down),
			cmp.Compare(p.rackmates(x), p.rackmates(y)),
			falseFirst(lacks(x), lacks(y)),
			p.lighter(x, y),
		)
	}
	p.edit(func() {
		p.nodes = slices.DeleteFunc(p.nodes, inactive)
		for len(p.nodes) > count {
			// Of equals the last goes, so that the leader stays.
			backward := slices.Clone(p.nodes)
			slices.Reverse(backward)
			i := slices.Index(p.nodes, slices.MaxFunc(backward, better))
			p.nodes = slices.Delete(p.nodes, i, i+1)
		}
		for len(p.nodes) < count {
			free := slices.DeleteFunc(slices.Clone(b.nodes), func(h *holder) bool { return inactive(h) || slices.Contains(p.nodes, h) })
			p.nodes = append(p.nodes, slices.MinFunc(free, better))
		}
	})
}
