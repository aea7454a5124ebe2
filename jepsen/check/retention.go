package check

import (
	"maps"
	"slices"
	"sort"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/history"
)

// startLimits holds what bounds a partition's log start over time.
type startLimits struct {
	logStarts, watermarks, trims timeline
	commits                      []timeline // for each of the policy's groups
	// newer lists, by offset, the records that were sent later than all before them.
	newer []dated
}

type dated struct {
	offset types.Offset
	sent   time.Duration
}

func (p *partition) indexStarts() {
	answered := func(k history.Kind) timeline {
		return newTimeline(p.ops, func(op *history.Op) bool { return op.Is(k) })
	}
	asked := func(k history.Kind, group string) timeline {
		return newTimeline(p.ops, func(op *history.Op) bool { return op.Kind == k && op.Group == group && op.Outcome != history.Failed })
	}
	l := &p.starts
	l.logStarts, l.watermarks, l.trims = answered(history.LogStart), answered(history.Watermark), asked(history.Trim, "")
	for _, group := range p.policy.Groups {
		l.commits = append(l.commits, asked(history.Commit, group))
	}
	if p.policy.Retention == 0 {
		return
	}
	for _, o := range slices.Sorted(maps.Keys(p.sendAt)) {
		// A record that compaction removes no longer holds its segment back.
		if p.compactable(o, forever) {
			continue
		}
		if sent := p.sendAt[o].Start; len(l.newer) == 0 || sent > l.newer[len(l.newer)-1].sent {
			l.newer = append(l.newer, dated{o, sent})
		}
	}
}

// forever is later than any run, with room for a clock's shift.
const forever = time.Duration(1 << 62)

// startAtMost returns the highest that the log start can have been at a time, by what was read
// later. checkRemovals looks at whether it was right to be there.
func (p *partition) startAtMost(at time.Duration) types.Offset {
	if start := p.starts.logStarts.lowestAfter(at); start != unbounded {
		return start
	}
	return p.justified(at)
}

// justified returns the highest log start that the policy and the clients' requests allow at a time.
func (p *partition) justified(at time.Duration) types.Offset {
	l, policy := &p.starts, p.policy
	var limit types.Offset
	switch {
	case len(l.commits) > 0:
		limit = unbounded
		for _, commits := range l.commits {
			limit = min(limit, commits.highestBy(at))
		}
	case policy.Retention > 0:
		limit = unbounded
		expired := p.clock.latest(at) - policy.Retention
		if n := sort.Search(len(l.newer), func(i int) bool { return l.newer[i].sent > expired }); n < len(l.newer) {
			limit = l.newer[n].offset
		}
	}
	if policy.RetentionBytes > 0 && policy.RecordBytes > 0 {
		limit = max(limit, l.watermarks.lowestAfter(at)-types.Offset(policy.RetentionBytes/policy.RecordBytes))
	}
	return max(limit, l.trims.highestBy(at))
}

// checkLogStartRises requires the log starts that were read to be linearizable with each other,
// and with the trims that were acknowledged.
func (p *partition) checkLogStartRises(v *Verdict) {
	var steps []step
	for _, op := range p.ops {
		if op.Is(history.LogStart) || op.Is(history.Trim) {
			steps = append(steps, step{Span: op.Span, write: op.Kind == history.Trim, value: int64(op.Offset), op: op})
		}
	}
	model(rising).verify(v, LogStartRegression, "the log start of "+p.name, steps, cut)
}

// checkRemovals requires a reason for each log start, and that none passes the high watermark.
func (p *partition) checkRemovals(v *Verdict) {
	var judged types.Offset
	for _, op := range p.ops {
		if !op.Is(history.LogStart) && !op.Is(history.Trim) || op.Offset <= judged {
			continue
		}
		judged = op.Offset
		if watermark := p.starts.watermarks.lowestAfter(op.End); op.Offset > watermark {
			v.add(ExcessiveTrim, ops(op), "%s: the log start was %d, and the high watermark later only %d", p.name, op.Offset, watermark)
		} else if limit := p.justified(op.End); op.Offset > limit {
			v.add(ExcessiveTrim, ops(p.sendAt[limit], op),
				"%s: the log start was %d, when neither retention nor a trim could remove offset %d", p.name, op.Offset, limit)
		}
	}
}

// checkOffsetsGoOn requires that no send lies below a log start that was read before it began.
func (p *partition) checkOffsetsGoOn(v *Verdict) {
	var rises []*history.Op // by their ends
	for _, op := range p.ops {
		if op.Is(history.LogStart) && (len(rises) == 0 || op.Offset > rises[len(rises)-1].Offset) {
			rises = append(rises, op)
		} else if op.Is(history.Send) {
			n := sort.Search(len(rises), func(i int) bool { return rises[i].End >= op.Start })
			if n > 0 && op.Offset < rises[n-1].Offset {
				v.add(OffsetRestart, ops(rises[n-1], op), "%s: a new record got offset %d, after all before %d had gone", p.name, op.Offset, rises[n-1].Offset)
			}
		}
	}
}
