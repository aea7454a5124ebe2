package check

import (
	"highwater/internal/types"
	"highwater/jepsen/history"
)

// checkDurability looks for every acknowledged record in the final read.
func (p *partition) checkDurability(v *Verdict) {
	if p.final == nil {
		return // checkEnoughOperations fails the run
	}
	kept := map[history.Value]bool{}
	for _, r := range p.final.Records {
		kept[r.Value] = true
	}
	for _, op := range p.ops {
		switch {
		case !op.Is(history.Send) || kept[op.Value]:
		case op.Offset < p.finalEnd():
			v.add(LostWrite, ops(op, p.finalFrom(op.Offset)),
				"%s: value %d was acknowledged at offset %d, and the log goes on without it", p.name, op.Value, op.Offset)
		default:
			v.add(Unseen, ops(op, p.finalFrom(op.Offset)),
				"%s: value %d was acknowledged at offset %d, but after healing the log was read only up to %d", p.name, op.Value, op.Offset, p.finalEnd())
		}
	}
}

// checkPlaces requires that all observers pair offsets and values one to one.
func (p *partition) checkPlaces(v *Verdict) {
	byOffset, byValue := map[types.Offset]sighting{}, map[history.Value]sighting{}
	reported := map[history.Record]bool{}
	for _, s := range p.sightings {
		sameOffset, offsetSeen := byOffset[s.Offset]
		sameValue, valueSeen := byValue[s.Value]
		if !offsetSeen {
			byOffset[s.Offset], sameOffset = s, s
		}
		if !valueSeen {
			byValue[s.Value], sameValue = s, s
		}
		if sameOffset.Record == s.Record && sameValue.Record == s.Record || reported[s.Record] {
			continue
		}
		reported[s.Record] = true
		if sameOffset.Value != s.Value {
			v.add(InconsistentOffset, ops(sameOffset.witness(), s.witness()),
				"%s: offset %d holds both value %d and value %d", p.name, s.Offset, sameOffset.Value, s.Value)
		}
		if sameValue.Offset != s.Offset {
			v.add(Duplicate, ops(sameValue.witness(), s.witness()),
				"%s: value %d was sent once, and lies at both offset %d and offset %d", p.name, s.Value, sameValue.Offset, s.Offset)
		}
	}
}

// checkSources requires a send that may have succeeded behind every record that was read.
func (p *partition) checkSources(v *Verdict) {
	reported := map[history.Value]bool{}
	for _, s := range p.sightings {
		send := p.sends[s.Value]
		if send != nil && send.Outcome != history.Failed || reported[s.Value] {
			continue
		}
		reported[s.Value] = true
		why := "its send had failed"
		if send == nil {
			why = "nobody sent it there"
		}
		v.add(AbortedRead, ops(send, s.witness()), "%s: value %d was read, but %s", p.name, s.Value, why)
	}
}

// checkReadsLast requires that what was once read is in the final read, in the same place.
func (p *partition) checkReadsLast(v *Verdict) {
	if p.final == nil {
		return
	}
	reported := map[history.Record]bool{}
	for _, s := range p.sightings {
		value, present := p.finalAt[s.Offset]
		unreached := s.Offset >= p.finalEnd() && p.final.Outcome != history.OK
		if s.op.Kind == history.Send || present && value == s.Value || unreached || reported[s.Record] {
			continue
		}
		reported[s.Record] = true
		v.add(UncommittedRead, ops(s.witness(), p.finalFrom(s.Offset)),
			"%s: value %d was read at offset %d, and is no longer there", p.name, s.Value, s.Offset)
	}
}

// checkReplicas compares the replicas' files with each other and with what clients read.
func (p *partition) checkReplicas(v *Verdict) {
	for i, r := range p.replicas {
		if held := types.Offset(len(r.Values)); held < r.HighWatermark {
			v.add(Divergence, nil, "%s: node %d reported the high watermark %d, but its files end at offset %d", p.name, r.Node, r.HighWatermark, held)
		}
		for _, other := range p.replicas[:i] {
			if o, found := firstDifference(other, r); found {
				v.add(Divergence, nil, "%s: at offset %d, node %d holds value %d and node %d holds value %d",
					p.name, o, other.Node, other.Values[o], r.Node, r.Values[o])
			}
		}
		for o, value := range committed(r) {
			if read, ok := p.finalAt[types.Offset(o)]; ok && read != value {
				v.add(Divergence, ops(p.finalFrom(types.Offset(o))), "%s: at offset %d, node %d holds value %d, and clients read value %d", p.name, o, r.Node, value, read)
				break
			}
		}
	}
}

func committed(r history.Replica) []history.Value {
	return r.Values[:max(0, min(int(r.HighWatermark), len(r.Values)))]
}

func firstDifference(a, b history.Replica) (offset int, found bool) {
	for o := range min(len(committed(a)), len(committed(b))) {
		if a.Values[o] != b.Values[o] {
			return o, true
		}
	}
	return 0, false
}
