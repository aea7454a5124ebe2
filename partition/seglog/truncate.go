package seglog

import (
	"fmt"
	"slices"

	"highwater/internal/types"
)

// TruncateFrom durably removes entry i and all after it. It refuses to remove an entry that a
// checkpoint covers. A crash meanwhile leaves the entries before i and some prefix of the rest.
func (l *Log) TruncateFrom(i types.Index) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.stopped != nil || i > l.written.last.Index {
		return l.stopped
	}
	// With nothing unsynced, a failure further on leaves nothing to cut back.
	if err := l.sync(); err != nil {
		return err
	}
	to, err := l.tipBefore(i)
	if err != nil {
		return fmt.Errorf("truncate %s from entry %d: %w", l.dir, i, err)
	}

	if err := l.void(); err != nil {
		return l.stop(err)
	}

	removed, err := l.cutUncommitted(to)
	if err != nil {
		return fmt.Errorf("truncate %s from entry %d: %w", l.dir, i, err)
	}
	if err := l.cutFiles(to, removed); err != nil {
		return l.stop(err)
	}
	return nil
}

func (l *Log) cutUncommitted(to tip) (removed []*segment, err error) {
	l.flushMu.Lock()
	defer l.flushMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if to.last.Index < l.committed {
		return nil, fmt.Errorf("entries up to %d are committed", l.committed)
	}
	l.flushed = to.last.Index
	return l.cutTo(to), nil
}

// tipBefore returns the end of the log without entry i. It lies in the segment that holds i, which
// stays even if it becomes empty: a base checkpoint may already belong to it.
func (l *Log) tipBefore(i types.Index) (to tip, err error) {
	v, err := l.viewOf(i)
	if err != nil {
		return tip{}, err
	}
	err = l.walk(v, forHeaders, func(w *walker) error {
		w.at = l.seek(v, atOrBefore(i))
		err := w.skipTo(i)
		to.end = w.at
		return err
	})
	if err == nil && i > 1 {
		to.last, err = l.Header(i - 1)
	}
	return to, err
}

// cutTo makes memory forget all behind a durable tip, and returns the segments that go whole.
// The caller holds mu. Files are cut afterwards, so a reader that trips over them sees cuts change.
func (l *Log) cutTo(to tip) (removed []*segment) {
	n := l.segmentOf(to.end.index)
	removed = slices.Clone(l.segments[n+1:])
	l.segments = slices.Delete(l.segments, n+1, len(l.segments))
	for _, s := range removed {
		l.size -= s.size
	}
	s := l.segments[n]
	l.size -= s.size - to.end.position
	s.size = to.end.position
	s.index.pending = s.index.pending[:s.index.countPending(atOrBefore(to.last.Index))]
	l.written, l.synced, l.backlog = to, to, nil
	l.cache.dropFrom(to.end.index)
	l.cuts++
	return removed
}

// cutFiles works backwards in durable steps, each of which leaves a log that Open accepts.
func (l *Log) cutFiles(to tip, removed []*segment) error {
	if err := l.mark.setDurably(to.last.Index); err != nil {
		return err
	}
	for _, s := range slices.Backward(removed) {
		if err := l.fs.Remove(s.path(segmentSuffix)); err != nil {
			return err
		}
		if err := l.fs.SyncDir(l.dir); err != nil {
			return err
		}
	}
	if len(removed) > 0 {
		if err := l.activate(l.activeSegment()); err != nil {
			return err
		}
	}
	if err := l.active.Truncate(to.end.position); err != nil {
		return err
	}
	return l.active.Sync()
}
