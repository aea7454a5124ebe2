package check

import (
	"slices"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/history"
)

// rising is the high watermark or the log start: a write proves that it has reached a value, and a
// read may find it higher still, as what is not yet acknowledged moves it too.
func rising(state int64, s step) (int64, bool) {
	return max(state, s.value), s.write || s.value >= state
}

// checkWatermark requires the answers of ListOffsets to be linearizable with each other, with
// acknowledgements, and with the records that were read.
func (p *partition) checkWatermark(v *Verdict) {
	var steps []step
	var starts []time.Duration
	for _, op := range p.ops {
		if op.Is(history.Watermark) {
			steps = append(steps, step{Span: op.Span, value: int64(op.Offset), op: op})
			starts = append(starts, op.Start)
		}
	}
	slices.Sort(starts)

	// A proof binds only the reads that begin after it has ended. So it can be put at its end,
	// where it overlaps little, and of those between two starts only the highest matters.
	highest, lastGap := types.Offset(0), -1
	for _, op := range p.ops {
		if reached(op) <= highest {
			continue
		}
		highest = reached(op)
		proof := step{Span: history.Span{Start: op.End, End: op.End}, write: true, value: int64(highest), op: op}
		if n := len(op.Records); n > 0 {
			proof.op = only(op, op.Records[n-1])
		}
		if gap, _ := slices.BinarySearch(starts, op.End+1); gap == lastGap {
			steps[len(steps)-1] = proof
		} else {
			steps, lastGap = append(steps, proof), gap
		}
	}
	model(rising).verify(v, WatermarkRegression, "the high watermark of "+p.name, steps, cut)
}
