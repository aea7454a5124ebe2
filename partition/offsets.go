package partition

import (
	"context"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/types"
)

// What ListOffset takes in place of a time, with Kafka's values.
const (
	Latest       types.Timestamp = -1 // the high watermark
	Earliest     types.Timestamp = -2 // the log start
	MaxTimestamp types.Timestamp = -3 // the first record with the largest timestamp
)

// Listed is an offset, with the time and leader epoch of its record where there is one.
type Listed struct {
	Offset    types.Offset
	Timestamp types.Timestamp
	Epoch     types.LeaderEpoch
}

var noMatch = Listed{types.NoOffset, types.NoTimestamp, types.NoLeaderEpoch}

// ListOffset finds the first committed record at or after a time, or one of the special offsets.
// If no record matches, the offset is NoOffset.
func (r *Replica) ListOffset(ctx context.Context, t types.Timestamp, epoch types.LeaderEpoch) (Listed, error) {
	l, err := r.leadIn(epoch)
	if err != nil {
		return noMatch, err
	}
	if t == Earliest {
		return l.earliest(), nil
	}
	var v view
	var newest types.Timestamp
	if err := l.View(ctx, func(s *fsm.State) { v.read(s); newest = s.MaxTimestamp() }); err != nil {
		return noMatch, err
	}
	switch t {
	case Latest:
		return Listed{v.highWatermark, types.NoTimestamp, l.term.Epoch()}, nil
	case MaxTimestamp:
		t = newest
	}
	if t < 0 || t > newest {
		return noMatch, nil
	}
	e, found, err := r.log.FindTime(t, 0, v.commitIndex)
	if err != nil {
		return noMatch, r.failedRead(err)
	} else if !found {
		return noMatch, nil
	}
	offset, at, err := batch.Batch(e.Data).FindTime(t)
	if err != nil {
		return noMatch, r.failedRead(err)
	}
	return Listed{offset, at, batch.Batch(e.Data).LeaderEpoch()}, nil
}

// earliest needs no majority, so a consumer can start while the followers are away.
func (l *Lead) earliest() (listed Listed) {
	l.r.Peek(func(s *fsm.State) {
		term, ok := s.EpochAt(s.LogStart())
		if !ok {
			term = l.term
		}
		listed = Listed{s.LogStart(), types.NoTimestamp, term.Epoch()}
	})
	return listed
}

// EpochEnd returns the offset that follows the committed records of an epoch and those before it.
// Consumers compare it with their position, and take a lower one for data loss. An epoch that has
// not begun gives NoLeaderEpoch and NoOffset.
//
// No term is 0, but clients that track no epochs commit it, as Kafka's first. It stands for the
// current one: a record once read is never replaced, so no position needs to be cut back.
func (r *Replica) EpochEnd(ctx context.Context, asked, current types.LeaderEpoch) (types.LeaderEpoch, types.Offset, error) {
	l, err := r.leadIn(current)
	if err != nil {
		return types.NoLeaderEpoch, types.NoOffset, err
	}
	if asked == 0 {
		asked = l.term.Epoch()
	}
	epoch, end := types.NoLeaderEpoch, types.NoOffset
	find := func(s *fsm.State) {
		if asked >= 0 && asked <= l.term.Epoch() {
			epoch, end = asked, s.EpochEnd(types.Term(asked))
		}
	}
	if asked < l.term.Epoch() {
		r.Peek(find) // an earlier epoch has ended for good
	} else {
		err = l.View(ctx, find)
	}
	return epoch, end, err
}
