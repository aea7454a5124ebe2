package check

import (
	"maps"
	"slices"

	"highwater/jepsen/history"
)

// register is a committed offset. Its values are the commits' tags, which are unique.
func register(state int64, s step) (int64, bool) {
	return s.value, s.write || state == unread || s.value == state
}

// checkCommits requires each group's committed offset to be linearizable.
func (p *partition) checkCommits(v *Verdict) {
	groups := map[string][]*history.Op{}
	for _, op := range p.ops {
		if op.Kind == history.Commit || op.Is(history.Committed) {
			groups[op.Group] = append(groups[op.Group], op)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		subject := "the offset of " + group + " in " + p.name
		checkLateCommits(v, subject, groups[group])
		model(register).verify(v, OffsetRegression, subject, commitSteps(v, subject, groups[group]), cutWithReaders)
	}
}

// checkLateCommits holds the coordinator to more than linearizability does: a commit that it has
// answered without knowing the outcome must not overwrite a later one that was acknowledged.
func checkLateCommits(v *Verdict, subject string, all []*history.Op) {
	doubtful, overtakenBy := map[history.Value]*history.Op{}, map[history.Value]*history.Op{}
	for _, op := range all {
		switch later := overtakenBy[op.Value]; {
		case op.Is(history.Commit):
			for tag, earlier := range doubtful {
				if overtakenBy[tag] == nil && earlier.End < op.Start {
					overtakenBy[tag] = op
				}
			}
		case op.Kind == history.Commit && op.Ordered:
			doubtful[op.Value] = op
		case op.Kind == history.Committed && later != nil && later.End < op.Start:
			v.add(OffsetRegression, ops(doubtful[op.Value], later, op), "%s went back to a commit that a later one had replaced", subject)
		}
	}
}

// commitSteps reports the reads that no commit accounts for, and returns the other steps.
//
// A commit with an unknown outcome that nobody saw is left out: it may as well have had no effect.
// One that was seen had taken effect when the first read that saw it ended.
func commitSteps(v *Verdict, subject string, all []*history.Op) []step {
	var steps []step
	commits, placed := map[history.Value]*history.Op{}, map[history.Value]bool{}
	for _, op := range all {
		if op.Kind == history.Commit {
			commits[op.Value] = op
		}
	}
	for _, op := range all {
		commit := commits[op.Value]
		switch {
		case op.Kind == history.Commit && op.Outcome != history.OK:
			continue
		case op.Kind == history.Commit, op.Value == history.NoValue && op.Offset < 0:
		case commit == nil || commit.Offset != op.Offset || commit.Start > op.End:
			v.add(OffsetRegression, ops(commit, op), "%s was one that nobody had committed", subject)
			continue
		case commit.Outcome == history.Failed:
			v.add(AbortedRead, ops(commit, op), "%s came from a commit that had failed", subject)
			continue
		case commit.Outcome == history.Unknown && !placed[op.Value]:
			placed[op.Value] = true
			steps = append(steps, step{history.Span{Start: commit.Start, End: op.End}, true, int64(op.Value), commit, op})
		}
		steps = append(steps, step{op.Span, op.Kind == history.Commit, int64(op.Value), op, nil})
	}
	return steps
}

// cutWithReaders drops the reads of a dropped commit too, which would else seem to come from nowhere.
func cutWithReaders(steps []step, from, to int) []step {
	dropped := map[int64]bool{}
	for _, s := range steps[from:to] {
		if s.write {
			dropped[s.value] = true
		}
	}
	return slices.DeleteFunc(cut(steps, from, to), func(s step) bool { return dropped[s.value] })
}
