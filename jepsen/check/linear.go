package check

import (
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"highwater/jepsen/history"
)

const (
	// pieceSize is how many steps a piece has before it is cut at the next chance.
	pieceSize = 200
	// searchTime bounds the search through one piece.
	searchTime = time.Minute
)

// step is an operation as a model sees it. It takes effect at some instant of its span.
type step struct {
	history.Span
	write bool
	value int64
	op    *history.Op
	// seenBy is the read that gave a write of unknown outcome its end.
	seenBy *history.Op
}

// model is an object with one number for its state. After a read, the state is the value read.
// It returns the state after a step, and whether the step can happen.
type model func(state int64, s step) (next int64, legal bool)

// unread is the state before the first step, which may read anything.
const unread = int64(-1 << 63)

func (m model) search(steps []step) porcupine.CheckResult {
	operations := make([]porcupine.Operation, len(steps))
	for i, s := range steps {
		operations[i] = porcupine.Operation{Input: s, Call: int64(s.Start), Return: int64(s.End)}
	}
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return unread },
		Step: func(state, input, _ any) (bool, any) {
			next, legal := m(state.(int64), input.(step))
			return legal, next
		},
	}, operations, searchTime)
}

// pieces cuts steps at reads that overlap nothing. Such a read fixes the state, so the whole is
// linearizable if each piece is, with the read ending one piece and starting the next.
func pieces(steps []step) [][]step {
	slices.SortStableFunc(steps, func(a, b step) int { return int(a.Start - b.Start) })
	var all [][]step
	first, busyUntil := 0, time.Duration(0)
	for i, s := range steps {
		alone := s.Start > busyUntil && i+1 < len(steps) && s.End < steps[i+1].Start
		if alone && !s.write && i-first >= pieceSize {
			all, first = append(all, steps[first:i+1]), i
		}
		busyUntil = max(busyUntil, s.End)
	}
	return append(all, steps[first:])
}

// verify reports each piece of the steps that no order explains. The first is shrunk to steps of
// which none can be left out, by way of without: that drops some steps, and those that need them.
func (m model) verify(v *Verdict, a Anomaly, subject string, steps []step, without func(steps []step, from, to int) []step) {
	for _, piece := range pieces(steps) {
		switch m.search(piece) {
		case porcupine.Ok:
		case porcupine.Unknown:
			v.add(Unfinished, nil, "%s: the search for an order of %d operations gave up after %v", subject, len(piece), searchTime)
		case porcupine.Illegal:
			if v.Find(a) == nil {
				piece = m.shrink(piece, without)
			}
			v.add(a, witnessOf(piece), "%s is not linearizable: no order of these operations explains their answers", subject)
		}
	}
}

func (m model) shrink(steps []step, without func([]step, int, int) []step) []step {
	for width := len(steps) / 2; width > 0; width /= 2 {
		for to := len(steps); to > 0; to -= width {
			to = min(to, len(steps))
			if fewer := without(steps, max(0, to-width), to); m.search(fewer) == porcupine.Illegal {
				steps = fewer
			}
		}
	}
	return steps
}

func witnessOf(steps []step) (witness []*history.Op) {
	for _, s := range steps {
		witness = append(witness, s.op)
		if !slices.ContainsFunc(steps, func(other step) bool { return other.op == s.seenBy }) {
			witness = append(witness, s.seenBy)
		}
	}
	return witness
}

func cut(steps []step, from, to int) []step { return slices.Concat(steps[:from], steps[to:]) }
