package metadata

import (
	"cmp"
	"math"
	"slices"
)

// shift is the move of one replica of a piece from one node to another.
type shift struct {
	piece    *piece
	from, to *holder
}

// crowding is how many more pairs of the piece's replicas share a rack after the shift.
func (s shift) crowding() int {
	if s.from.Rack == s.to.Rack {
		return 0
	}
	return s.piece.rackmates(s.to) - s.piece.rackmates(s.from)
}

// gap and topicGap are by how many replicas the giver exceeds the taker.
func (s shift) gap() int      { return s.from.total.replicas - s.to.total.replicas }
func (s shift) topicGap() int { return s.from.of(s.piece).replicas - s.to.of(s.piece).replicas }

// shiftOnce makes the best of a piece's shifts between open nodes that are allowed, if there is one.
func (b *board) shiftOnce(p *piece, allowed func(shift) bool) bool {
	var best shift
	for _, from := range p.nodes {
		for _, to := range b.open {
			s := shift{p, from, to}
			if !from.isOpen() || slices.Contains(p.nodes, to) || !allowed(s) {
				continue
			}
			if best.piece == nil || cmp.Or(cmp.Compare(s.gap(), best.gap()), cmp.Compare(s.topicGap(), best.topicGap())) > 0 {
				best = s
			}
		}
	}
	if best.piece != nil {
		p.edit(func() { p.nodes[slices.Index(p.nodes, best.from)] = best.to })
	}
	return best.piece != nil
}

// shiftAll goes round the pieces, one shift each, until none is allowed.
func (b *board) shiftAll(allowed func(shift) bool) {
	for again := true; again; {
		again = false
		for _, p := range b.pieces {
			again = b.shiftOnce(p, allowed) || again
		}
	}
}

func (b *board) spreadOverRacks() { b.shiftAll(func(s shift) bool { return s.crowding() < 0 }) }

// evenReplicas shifts replicas until no two open nodes differ by more than one, or racks forbid it.
//
// It first takes only from nodes above their share and gives only to those below, so that no node
// both gives and takes. Without racks that leaves nothing to do, after the fewest possible moves.
func (b *board) evenReplicas() {
	if len(b.open) == 0 {
		return
	}
	sum := 0
	for _, h := range b.open {
		sum += h.total.replicas
	}
	low, high := sum/len(b.open), (sum+len(b.open)-1)/len(b.open)
	for _, bounds := range []struct{ above, below int }{{high, low}, {high, high}, {low, low}, {0, math.MaxInt}} {
		// Shifts that even out their topic too come first.
		for _, topicGap := range []int{2, 1, math.MinInt} {
			b.shiftAll(func(s shift) bool {
				return s.from.total.replicas > bounds.above && s.to.total.replicas < bounds.below &&
					s.gap() > 1 && s.crowding() <= 0 && s.topicGap() >= topicGap
			})
		}
	}
}

// promote makes one of the piece's nodes its preferred leader.
func (p *piece) promote(h *holder) {
	p.edit(func() {
		i := slices.Index(p.nodes, h)
		p.nodes[0], p.nodes[i] = h, p.nodes[0]
	})
}

// evenLeaders reorders the nodes of some pieces until the open nodes lead as evenly as they can.
// That copies nothing.
func (b *board) evenLeaders(pieces []*piece) {
	for _, p := range pieces {
		for _, h := range p.nodes[1:] {
			from := p.nodes[0]
			if from.isOpen() && h.isOpen() && from.total.leaders > h.total.leaders+1 && from.of(p).leaders > h.of(p).leaders+1 {
				p.promote(h)
			}
		}
	}
	r := relay{}
	for _, p := range pieces {
		r.add(p)
	}
	for again := true; again; {
		busiestFirst := slices.SortedStableFunc(slices.Values(b.open), func(x, y *holder) int { return cmp.Compare(y.total.leaders, x.total.leaders) })
		again = slices.ContainsFunc(busiestFirst, func(h *holder) bool { return r.relieve(h, b.open) })
	}
}

// relay lists, for two nodes, the pieces that the first leads and the second could. A list may
// still hold pieces whose leader has changed.
type relay map[[2]*holder][]*piece

func (r relay) add(p *piece) {
	for _, h := range p.nodes[1:] {
		pair := [2]*holder{p.nodes[0], h}
		r[pair] = append(r[pair], p)
	}
}

// next returns a piece whose lead one node can pass to another, or nil.
func (r relay) next(from, to *holder) *piece {
	pair := [2]*holder{from, to}
	for ; len(r[pair]) > 0; r[pair] = r[pair][1:] {
		if p := r[pair][0]; p.nodes[0] == from {
			return p
		}
	}
	return nil
}

// relieve passes one lead from a node to one that has at least two fewer. Where the two share no
// piece, it goes along the shortest chain of nodes that each take one lead and give one.
func (r relay) relieve(busy *holder, open []*holder) bool {
	via := map[*holder]*piece{busy: nil}
	for queue := []*holder{busy}; len(queue) > 0; queue = queue[1:] {
		var idlest *holder
		for _, h := range open {
			if _, seen := via[h]; seen {
				continue
			}
			if p := r.next(queue[0], h); p != nil {
				via[h], queue = p, append(queue, h)
				if idlest == nil || h.total.leaders < idlest.total.leaders {
					idlest = h
				}
			}
		}
		if idlest == nil || idlest.total.leaders+1 >= busy.total.leaders {
			continue
		}
		for h := idlest; h != busy; {
			p := via[h]
			giver := p.nodes[0]
			p.promote(h)
			r.add(p)
			h = giver
		}
		return true
	}
	return false
}
