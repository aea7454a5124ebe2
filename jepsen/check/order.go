package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/internal/types"
	"highwater/jepsen/history"
)

// checkConsumers requires every reader to get offsets one by one, but for those that may have been
// removed. A consumer starts at 0, a fetch where it asked to, and a group member anywhere:
// checkGroupCoverage looks at that.
func (p *partition) checkConsumers(v *Verdict) {
	lastRead := map[string]sighting{}
	for _, op := range p.ops {
		if len(op.Records) == 0 {
			continue
		}
		last, known := lastRead[op.Process]
		switch {
		case op.Kind == history.Fetch:
			last = sighting{Record: history.Record{Offset: op.Offset - 1}}
		case !known && op.Group != "":
			last.Offset = op.Records[0].Offset - 1
		case !known:
			last.Offset = -1
		}
		for _, r := range op.Records {
			s := sighting{r, op}
			due := last.Offset + 1
			if missing, ok := p.firstMissing(due, r.Offset, op.End); ok {
				v.add(Skip, ops(last.witness(), s.witness()), "%s: %s got offset %d when %d was next", p.name, op.Process, r.Offset, missing)
			} else if r.Offset < due {
				v.add(Reorder, ops(last.witness(), s.witness()), "%s: %s went back to offset %d when %d was next", p.name, op.Process, r.Offset, due)
			}
			last = s
		}
		lastRead[op.Process] = last
	}
}

// checkGroupCoverage requires that a group's members, between them, leave out no offset.
func (p *partition) checkGroupCoverage(v *Verdict) {
	groups := map[string][]sighting{}
	for _, s := range p.sightings {
		if s.op.Group != "" {
			groups[s.op.Group] = append(groups[s.op.Group], s)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		last := sighting{Record: history.Record{Offset: -1}}
		for _, s := range slices.SortedStableFunc(slices.Values(groups[group]), byOffset) {
			if missing, ok := p.firstMissing(last.Offset+1, s.Offset, s.op.End); ok {
				v.add(Skip, ops(last.witness(), s.witness()), "%s: no member of %s read offset %d", p.name, group, missing)
			}
			last = s
		}
	}
}

func byOffset(a, b sighting) int { return cmp.Compare(a.Offset, b.Offset) }

// placed is a send whose offset is known, from its acknowledgement or from a read.
type placed struct {
	send *history.Op
	at   sighting
}

func (s placed) witness() []*history.Op {
	if s.at.op == s.send {
		return ops(s.send)
	}
	return ops(s.send, s.at.witness())
}

// placedSends returns the sends by the offset at which each was first seen.
func (p *partition) placedSends() []placed {
	var sends []placed
	seen := map[history.Value]bool{}
	for _, s := range p.sightings {
		if send := p.sends[s.Value]; send != nil && !seen[s.Value] {
			seen[s.Value] = true
			sends = append(sends, placed{send, s})
		}
	}
	slices.SortStableFunc(sends, func(a, b placed) int { return byOffset(a.at, b.at) })
	return sends
}

// checkProducerOrder requires that an idempotent producer's records lie in the order of their sends.
func (p *partition) checkProducerOrder(v *Verdict) {
	lastSent := map[string]placed{}
	for _, s := range p.placedSends() {
		if !s.send.Ordered {
			continue
		}
		if last, ok := lastSent[s.send.Process]; ok && last.send.Value > s.send.Value {
			v.add(Reorder, append(s.witness(), last.witness()...),
				"%s: %s sent value %d before value %d, and they lie at offsets %d and %d",
				p.name, s.send.Process, s.send.Value, last.send.Value, s.at.Offset, last.at.Offset)
		}
		lastSent[s.send.Process] = s
	}
}

// checkSequences requires that no producer is stopped for a gap in its sequence. They retry until
// they succeed, so they leave none: the partition has lost a batch, or its count of them.
func (p *partition) checkSequences(v *Verdict) {
	for _, op := range p.ops {
		if op.Kind == history.Send && op.Error == kerr.OutOfOrderSequenceNumber.Message {
			v.add(FalseGap, ops(op), "%s: %s was stopped for a gap that it had not left", p.name, op.Process)
		}
	}
}

// checkRealTimeOrder requires that a send lies after all that were acknowledged before it began.
func (p *partition) checkRealTimeOrder(v *Verdict) {
	var latest placed // of the sends at lower offsets, the one that began last
	for _, s := range p.placedSends() {
		if latest.send != nil && s.send.Outcome == history.OK && s.send.End < latest.send.Start && s.at.Offset > latest.at.Offset {
			v.add(RealTimeOrder, append(s.witness(), latest.witness()...),
				"%s: value %d was acknowledged before value %d was sent, and they lie at offsets %d and %d",
				p.name, s.send.Value, latest.send.Value, s.at.Offset, latest.at.Offset)
		}
		if latest.send == nil || s.send.Start > latest.send.Start {
			latest = s
		}
	}
}

// reached returns the high watermark that an operation proves to have been reached, or 0.
func reached(op *history.Op) types.Offset {
	if op.Is(history.Send) {
		return op.Offset + 1
	} else if len(op.Records) > 0 {
		return op.Records[len(op.Records)-1].Offset + 1
	}
	return 0
}
