package backup

import (
	"bytes"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/internal/admin"
	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/internal/units"
)

const (
	// callBytes is small enough for a node to take the calls of all workers at once.
	callBytes = int(units.MiB)
	// maxFutileTries is how many leaders in a row may lose all that they were sent.
	maxFutileTries = 8
)

// filler sends one partition's batches to its leader. The log's end is the only record of how far
// it has come, so a new leader and a new run go on in the same way.
type filler struct {
	*logPlan
	dir    *Directory
	report *reporter
	log    admin.Log

	sent     types.Offset // where the log ends once all calls so far are committed
	reported types.Offset

	queue  [][]byte     // the batches of the next call
	queued int          // their bytes
	next   types.Offset // follows them
}

func (f *filler) fill(ctx context.Context, l *link, reader *fileReader) error {
	f.reported = f.Start
	for reached, futile := types.NoOffset, 0; ; futile++ {
		state, err := l.describe(ctx, f.log, types.NoLeaderEpoch)
		if err != nil {
			return err
		}
		if state.HighWatermark > reached {
			reached, futile = state.HighWatermark, 0
		}
		err = f.sendFrom(ctx, l, reader, state.HighWatermark)
		if lost := errors.Is(err, kerr.OutOfOrderSequenceNumber); !lost || futile == maxFutileTries {
			return err
		}
	}
}

func (f *filler) sendFrom(ctx context.Context, l *link, reader *fileReader, from types.Offset) error {
	f.next = from
	f.markSent(0)
	for _, file := range f.Files {
		if file.End <= from || file.Base >= f.end {
			continue
		}
		batches, err := reader.read(f.dir, file)
		if err != nil {
			return err
		}
		for _, stored := range batches {
			b, err := f.clip(stored)
			if b != nil && b.NextOffset() > from {
				err = f.add(ctx, l, b)
			}
			if err != nil {
				return err
			}
		}
		if err := f.flush(ctx, l); err != nil { // the next file takes this one's memory
			return err
		}
	}
	// Only a batch moves a log's end. Its epoch must not be above that of any consumer's position,
	// or that consumer would be told that its epoch ends an offset early, and take that for data loss.
	if f.next < f.end {
		if err := f.add(ctx, l, batch.Empty(f.end-1, f.end, max(f.lastEpoch, 1))); err != nil {
			return err
		}
	}
	if err := f.flush(ctx, l); err != nil {
		return err
	}
	_, err := callLeader(ctx, l, f.log, admin.EndLogRestore, admin.EndLogRestoreArgs{Log: f.log, Start: f.Start, End: f.end}, nil)
	return err
}

func (f *filler) add(ctx context.Context, l *link, b batch.Batch) error {
	if f.queued+len(b) > callBytes || len(f.queue) == admin.MaxRestoreBatches {
		if err := f.flush(ctx, l); err != nil {
			return err
		}
	}
	f.queue, f.queued, f.next = append(f.queue, b), f.queued+len(b), b.NextOffset()
	return nil
}

func (f *filler) flush(ctx context.Context, l *link) error {
	if f.queued == 0 {
		return nil
	}
	_, err := callLeader(ctx, l, f.log, admin.RestoreBatches, admin.RestoreBatchesArgs{Log: f.log, Follows: f.sent}, bytes.Join(f.queue, nil))
	if err == nil {
		f.markSent(f.queued)
	}
	return err
}

// markSent empties the queue.
func (f *filler) markSent(size int) {
	f.sent, f.queue, f.queued = f.next, nil, 0
	reached := max(f.reported, f.sent)
	f.report.advance(int64(reached-f.reported), int64(size))
	f.reported = reached
}
