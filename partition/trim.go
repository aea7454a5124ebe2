package partition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/fsm"
	"highwater/internal/diskspace"
	"highwater/internal/types"
	"highwater/partition/seglog"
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

// settled returns the index up to which segments may be dropped or rewritten, once a checkpoint
// covers it. It is applied, and no follower that is keeping up still needs an entry up to there.
func (r *Replica) settled() types.Index {
	var applied types.Index
	r.Peek(func(s *fsm.State) { applied = s.Applied().Index })
	return min(applied, r.group.Replicated(r.host.Settings.ReplicaLagTimeMax))
}

// Reclaim deletes the segments below the log start, and seals the last one when that is due. What
// has to wait for a checkpoint or for a follower, a later call does.
func (r *Replica) Reclaim(ctx context.Context, now time.Time) error {
	logStart := r.knownLogStart(ctx)
	segments := r.log.Segments()
	// Deleting comes first, as it may be what makes room for a new segment.
	err := r.dropBelow(logStart, segments)
	due, readErr := r.dueToSeal(segments[len(segments)-1], logStart, now)
	if err = errors.Join(err, readErr); due {
		if err = r.log.Roll(); err == nil {
			err = r.dropBelow(logStart, r.log.Segments())
		}
	}
	if errors.Is(err, seglog.ErrPoisoned) {
		r.group.Fail(err)
	}
	return err
}

func (r *Replica) dropBelow(logStart types.Offset, segments []seglog.Segment) error {
	if len(segments) == 1 || segments[1].Base > logStart {
		return nil
	}
	settled, saved := r.settled(), r.log.Saved()
	var first types.Index
	for _, s := range segments[1:] {
		if s.Base > logStart || s.First-1 > settled {
			break
		}
		if s.First-1 > saved {
			r.mu.Lock()
			r.checkpoints.take(r.state)
			r.mu.Unlock()
			break
		}
		first = s.First
	}
	if first == 0 {
		return nil
	}
	return r.log.DropBefore(first)
}

// knownLogStart is the replica's own, unless it is short of space. Then it may not have been sent
// the records that precede the very Trim which would free some, so it asks its leader.
func (r *Replica) knownLogStart(ctx context.Context) types.Offset {
	var v view
	r.Peek(v.read)
	if r.host.Disk.Level() < diskspace.Scarce && !r.cramped.Load() {
		return v.logStart
	}
	if leader := r.group.Leader(); leader != types.NoNode {
		if theirs, err := (donor{r.host.Mesh, leader, r.id}).logStart(ctx); err == nil {
			return max(v.logStart, theirs)
		}
	}
	return v.logStart
}

// dueToSeal reports whether the last segment should end, as only a sealed one can be deleted or
// compacted. An append sees to that too, but a quiet log has none.
func (r *Replica) dueToSeal(last seglog.Segment, logStart types.Offset, now time.Time) (bool, error) {
	const worthSealing = 16 << 20 // if only some of its records are removed
	if last.End == last.Base {
		return false, nil
	}
	var recordsEnd types.Offset // Only markers follow it, and the cleaner frees the rest of their segment.
	r.Peek(func(s *fsm.State) { recordsEnd = s.RecordsEnd() })
	if logStart >= last.End || logStart > last.Base && (last.Size >= worthSealing || logStart >= recordsEnd) {
		return true, nil
	}
	c, err := r.contents(last)
	return err == nil && now.Sub(time.UnixMilli(int64(c.Created))) >= r.Settings().SegmentAge, err
}
