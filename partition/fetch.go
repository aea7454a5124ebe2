package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/partition/seglog"
)

// Isolation says how far a reader may see, with Kafka's values.
type Isolation int8

const (
	// ReadUncommitted sees up to the high watermark, whatever becomes of the transactions there.
	ReadUncommitted Isolation = 0
	// ReadCommitted sees up to the last stable offset, and is told which transactions aborted.
	ReadCommitted Isolation = 1
)

// FetchQuery asks for committed records.
type FetchQuery struct {
	Offset types.Offset
	// Epoch is the leader epoch that the client knows, or NoLeaderEpoch.
	Epoch    types.LeaderEpoch
	MaxBytes int
	// AtLeastOne returns the first batch even if it is above MaxBytes.
	AtLeastOne bool
	// Measure asks for Fetched.Unfit, which may cost a read.
	Measure   bool
	Isolation Isolation
}

// Fetched holds whole batches, in order, all below End. Nobody may change them.
type Fetched struct {
	Batches       []batch.Batch
	Bytes         int
	HighWatermark types.Offset
	LogStart      types.Offset
	LastStable    types.Offset
	// End is HighWatermark or LastStable, as the isolation has it.
	End types.Offset
	// Unfit is the size of the first batch, if that is above MaxBytes and so was not read.
	Unfit int
	// Aborted holds, for ReadCommitted, the aborted transactions that overlap the batches, by their
	// first offset. The batches include their records and all markers: the reader leaves those out.
	Aborted []fsm.AbortedRange
}

// view is the committed part of the log at one instant.
type view struct {
	commitIndex   types.Index
	highWatermark types.Offset
	logStart      types.Offset

	stableIndex      types.Index
	lastStable       types.Offset
	aborted          fsm.AbortedIndex
	tombstonesBefore types.Offset
}

func (v *view) read(s *fsm.State) {
	*v = view{s.Applied().Index, s.HighWatermark(), s.LogStart(), s.LastStableIndex(), s.LastStableOffset(), s.Aborted(), s.TombstonesBefore()}
}

// limit is how far a reader may see: through an entry, and up to an offset.
type limit struct {
	through types.Index
	end     types.Offset
}

func (v *view) limit(isolation Isolation) limit {
	if isolation == ReadCommitted {
		return limit{v.stableIndex, v.lastStable}
	}
	return limit{v.commitIndex, v.highWatermark}
}

// leadIn returns the current Lead, if it has the epoch that a client expects.
func (r *Replica) leadIn(epoch types.LeaderEpoch) (*Lead, error) {
	l, err := r.Lead()
	switch {
	case err != nil || epoch == types.NoLeaderEpoch:
		return l, err
	case epoch < l.term.Epoch():
		return nil, ErrFencedEpoch
	case epoch > l.term.Epoch():
		return nil, ErrUnknownEpoch
	}
	return l, nil
}

// Fetch returns committed batches from the one that holds an offset. It does not wait for more.
// A deposed leader may answer too: what it has committed stays committed.
func (r *Replica) Fetch(ctx context.Context, q FetchQuery) (Fetched, error) {
	l, err := r.leadIn(q.Epoch)
	if err != nil {
		return Fetched{}, err
	}
	var v view
	r.Peek(v.read)
	f := Fetched{HighWatermark: v.highWatermark, LogStart: v.logStart, LastStable: v.lastStable, End: v.limit(q.Isolation).end}
	switch {
	case q.Offset < v.logStart:
		return f, ErrOffsetOutOfRange
	case q.Offset > r.log.Last().NextOffset:
		// A successor may have this offset, and a consumer that is wrongly told otherwise resets.
		if err := l.View(ctx, v.read); err != nil {
			return Fetched{}, err
		}
		return f, ErrOffsetOutOfRange
	case q.Offset >= f.End:
		return f, nil
	}

	entries, err := r.log.ReadOn(q.Offset, v.limit(q.Isolation).through, q.MaxBytes, q.AtLeastOne)
	if err == nil && len(entries) == 0 && q.Measure {
		f.Unfit, err = r.log.SizeAt(q.Offset, v.limit(q.Isolation).through)
	}
	if errors.Is(err, seglog.ErrNotFound) { // trimmed since the view
		r.Peek(v.read)
		return Fetched{LogStart: v.logStart, HighWatermark: v.highWatermark}, ErrOffsetOutOfRange
	} else if err != nil {
		return Fetched{}, r.failedRead(err)
	}
	f.Batches = make([]batch.Batch, len(entries))
	for i, e := range entries {
		f.Batches[i] = e.Data
		f.Bytes += len(e.Data)
	}
	r.fetched.Add(int64(f.Bytes))
	r.host.Tally.FetchedBytes.Add(int64(f.Bytes))
	if q.Isolation == ReadCommitted && len(entries) > 0 {
		f.Aborted = v.abortedWithin(q.Offset, entries[len(entries)-1].NextOffset)
	}
	if len(f.Aborted) > 0 && r.markersExpiredSince(v) {
		return r.Fetch(ctx, q)
	}
	return f, nil
}

// abortedWithin sorts by first offset, as KafkaJS looks only at the head of the list.
func (v *view) abortedWithin(start, end types.Offset) []fsm.AbortedRange {
	ranges := slices.Collect(v.aborted.Overlapping(start, end))
	slices.SortFunc(ranges, func(a, b fsm.AbortedRange) int { return cmp.Compare(a.First, b.First) })
	return ranges
}

// markersExpiredSince reports whether compaction may have removed a marker that the view lists. A
// consumer would then take the producer's later transactions for aborted too.
func (r *Replica) markersExpiredSince(v view) (expired bool) {
	r.Peek(func(s *fsm.State) { expired = s.TombstonesBefore() != v.tombstonesBefore })
	return expired
}

func (r *Replica) failedRead(err error) error {
	if errors.Is(err, seglog.ErrClosed) {
		return ErrNotLeader
	}
	r.noteReadError(err)
	return fmt.Errorf("%w: %w", ErrStorage, err)
}

// Watch sends on a channel, if it has room, whenever the high watermark or the last stable offset
// moves, or a Lead ends.
func (r *Replica) Watch(wake chan<- struct{}) (stop func()) { return r.watchers.add(wake) }

type watchers struct {
	mu       sync.Mutex              // guards channels
	channels map[chan<- struct{}]int // with how often each was added
}

func (w *watchers) add(ch chan<- struct{}) (remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.channels == nil {
		w.channels = map[chan<- struct{}]int{}
	}
	w.channels[ch]++
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.channels[ch]--; w.channels[ch] <= 0 {
			delete(w.channels, ch)
		}
	}
}

func (w *watchers) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ch := range w.channels {
		notify.Poke(ch)
	}
}
