package check

import (
	"highwater/internal/types"
	"highwater/jepsen/history"
)

// checkDurability looks in the final read for every acknowledged record that nothing may have removed.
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
		case op.Offset < p.final.Offset && p.gone(op.Offset):
		case op.Offset < p.final.Offset:
			v.add(LostWrite, ops(op, p.finalFrom(op.Offset)),
				"%s: value %d was acknowledged at offset %d, and the log goes on without it", p.name, op.Value, op.Offset)
		default:
			v.add(Unseen, ops(op, p.finalFrom(op.Offset)),
				"%s: value %d was acknowledged at offset %d, but after healing the log was read only up to %d", p.name, op.Value, op.Offset, p.final.Offset)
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

// checkReadsLast requires that what was once read is in the final read, in the same place,
// unless it may have been removed.
func (p *partition) checkReadsLast(v *Verdict) {
	if p.final == nil {
		return
	}
	reported := map[history.Record]bool{}
	for _, s := range p.sightings {
		value, present := p.finalAt[s.Offset]
		unreached := s.Offset >= p.final.Offset && p.final.Outcome != history.OK
		if s.op.Kind == history.Send || present && value == s.Value || unreached || reported[s.Record] {
			continue
		}
		if s.Offset < p.final.Offset && p.gone(s.Offset) {
			continue
		}
		reported[s.Record] = true
		v.add(UncommittedRead, ops(s.witness(), p.finalFrom(s.Offset)),
			"%s: value %d was read at offset %d, and is no longer there", p.name, s.Value, s.Offset)
	}
}
