package partition

import (
	"context"
	"fmt"

	"highwater/fsm"
	"highwater/internal/types"
)

// Trim moves the log start up to an offset, or for NoOffset to the high watermark, and returns
// the log start once that is committed. It refuses an offset beyond the high watermark.
func (r *Replica) Trim(ctx context.Context, before types.Offset) (types.Offset, error) {
	l, err := r.Lead()
	if err != nil {
		return types.NoOffset, err
	}
	var v view
	if err := l.View(ctx, v.read); err != nil {
		return types.NoOffset, err
	}
	if before == types.NoOffset {
		before = v.highWatermark
	}
	switch {
	case before < 0 || before > v.highWatermark:
		return types.NoOffset, fmt.Errorf("%w: cannot trim before %d, as the high watermark is %d", ErrOffsetOutOfRange, before, v.highWatermark)
	case before <= v.logStart:
		return v.logStart, nil
	}
	w, err := l.Propose(ctx, fsm.Trim{Before: before})
	if err == nil {
		_, err = w.Wait(ctx)
	}
	if err != nil {
		return types.NoOffset, err
	}
	r.Peek(v.read)
	return v.logStart, nil
}

// settled returns the index up to which segments may be dropped or rewritten. A checkpoint covers
// it, and no follower that is keeping up still needs an entry up to there.
func (r *Replica) settled() types.Index {
	var applied types.Index
	r.Peek(func(s *fsm.State) { applied = s.Applied().Index })
	return min(applied, r.group.Replicated(r.host.Settings.ReplicaLagTimeMax))
}
