package partition

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/partition/seglog"
)

// FetchQuery asks for committed records.
type FetchQuery struct {
	Offset types.Offset
	// Epoch is the leader epoch that the client knows, or NoLeaderEpoch.
	Epoch    types.LeaderEpoch
	MaxBytes int
	// AtLeastOne returns the first batch even if it is above MaxBytes.
	AtLeastOne bool
}

// Fetched holds whole batches, in order, all below HighWatermark. Nobody may change them.
type Fetched struct {
	Batches       []batch.Batch
	Bytes         int
	HighWatermark types.Offset
	LogStart      types.Offset
}

// view is the committed part of the log at one instant.
type view struct {
	commitIndex   types.Index
	highWatermark types.Offset
	logStart      types.Offset
}

func (v *view) read(s *fsm.State) {
	*v = view{s.Applied().Index, s.HighWatermark(), s.LogStart()}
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
	f := Fetched{HighWatermark: v.highWatermark, LogStart: v.logStart}
	switch {
	case q.Offset < v.logStart:
		return f, ErrOffsetOutOfRange
	case q.Offset > r.log.Last().NextOffset:
		// A successor may have this offset, and a consumer that is wrongly told otherwise resets.
		if err := l.View(ctx, v.read); err != nil {
			return Fetched{}, err
		}
		return f, ErrOffsetOutOfRange
	case q.Offset >= v.highWatermark:
		return f, nil
	}

	entries, err := r.log.Read(q.Offset, v.commitIndex, q.MaxBytes, q.AtLeastOne)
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
	return f, nil
}

func (r *Replica) failedRead(err error) error {
	if errors.Is(err, seglog.ErrClosed) {
		return ErrNotLeader
	}
	r.noteReadError(err)
	return fmt.Errorf("%w: %w", ErrStorage, err)
}

// Watch sends on a channel, if it has room, whenever the high watermark moves or a Lead ends.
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
