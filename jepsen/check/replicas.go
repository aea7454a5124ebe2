package check

import (
	"iter"

	"highwater/internal/types"
	"highwater/jepsen/history"
)

// checkReplicas requires each replica's files to hold the log, from its start to its high
// watermark. They may differ in what retention and compaction have removed so far, and in nothing else.
func (p *partition) checkReplicas(v *Verdict) {
	first := map[types.Offset]holding{}
	for _, r := range p.replicas {
		p.checkHeld(v, r, first)
		p.checkLacking(v, r)
	}
}

// holding is a value in a node's files.
type holding struct {
	node  types.NodeID
	value history.Value
}

// checkHeld compares a replica's records with what clients saw, and with the first replica to hold each.
func (p *partition) checkHeld(v *Verdict, r history.Replica, first map[types.Offset]holding) {
	for _, held := range committed(r) {
		other, compared := first[held.Offset]
		read, ok := p.finalAt[held.Offset]
		witness := p.finalFrom(held.Offset)
		if !ok {
			if read, witness = history.NoValue, p.sendAt[held.Offset]; witness != nil {
				read = witness.Value
			}
		}
		switch {
		case compared && other.value != held.Value:
			v.add(Divergence, nil, "%s: at offset %d, node %d holds value %d and node %d holds value %d",
				p.name, held.Offset, other.node, other.value, r.Node, held.Value)
			return
		case read != held.Value:
			v.add(Divergence, ops(witness), "%s: at offset %d, node %d holds value %d, and clients saw value %d", p.name, held.Offset, r.Node, held.Value, read)
			return
		case !compared:
			first[held.Offset] = holding{r.Node, held.Value}
		}
	}
}

// checkLacking requires a reason for each record that a replica lacks.
func (p *partition) checkLacking(v *Verdict, r history.Replica) {
	if limit := p.justified(r.At); r.LogStart > min(limit, r.HighWatermark) {
		v.add(ExcessiveTrim, nil, "%s: node %d ended with the log start %d, of at most %d", p.name, r.Node, r.LogStart, min(limit, r.HighWatermark))
	}
	lastHeld := map[string]types.Offset{}
	for _, held := range committed(r) {
		if send := p.sends[held.Value]; send != nil && !send.Tombstone && held.Offset >= r.LogStart {
			lastHeld[send.Key] = held.Offset
		}
	}
	for o := range p.lacking(r) {
		send := p.sendAt[o]
		switch {
		case p.deletion(o) != nil && hasKey(lastHeld, send.Key):
			v.add(RevivedKey, ops(p.sendAt[lastHeld[send.Key]], send),
				"%s: node %d holds key %s at offset %d, without its tombstone at offset %d", p.name, r.Node, send.Key, lastHeld[send.Key], o)
		case p.compactable(o, r.At):
		case p.policy.Compact && send != nil && p.keys.last[send.Key] == o:
			v.add(LostKey, ops(send), "%s: node %d lacks offset %d, the last record of key %s", p.name, r.Node, o, send.Key)
		default:
			v.add(Divergence, nil, "%s: node %d reported the offsets %d up to %d, but its files lack offset %d", p.name, r.Node, r.LogStart, r.HighWatermark, o)
			return
		}
	}
}

func hasKey(m map[string]types.Offset, key string) bool {
	_, ok := m[key]
	return ok
}

// lacking yields the offsets that a replica reported and its files do not hold. It leaves out
// those at the front that retention may have taken between the report and the node's end.
func (p *partition) lacking(r history.Replica) iter.Seq[types.Offset] {
	return func(yield func(types.Offset) bool) {
		held := committed(r)
		held = held[search(held, r.LogStart):]
		from := min(p.justified(r.At), r.HighWatermark)
		if len(held) > 0 {
			from = min(from, held[0].Offset)
		}
		for o := max(from, r.LogStart); o < r.HighWatermark; o++ {
			if len(held) > 0 && held[0].Offset == o {
				held = held[1:]
			} else if !yield(o) {
				return
			}
		}
	}
}

func committed(r history.Replica) []history.Record {
	return r.Records[:search(r.Records, r.HighWatermark)]
}
