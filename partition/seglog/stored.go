package seglog

import (
	"highwater/internal/types"
)

// Run is what a log holds of a stretch of indexes.
type Run struct {
	Entries []Entry
	// Next is where the stretch ends, and the next one starts.
	Next types.Index
	// Dense says that nothing was ever removed from the stretch: it is as it was appended.
	Dense bool
}

// Stored returns the entries from one index through another, of every kind and from the archive
// too, as long as they fit maxBytes with their frames. The first need not fit. A run also ends
// where Dense would change. So it has no entries only if there are none up to through.
//
// It reads from disk, verifies what it returns, and leaves the cache alone. It stops before an entry
// that it cannot read, and fails if that is the first. An index before the log's start is ErrNotFound.
func (l *Log) Stored(from, through types.Index, maxBytes int) (Run, error) {
	return consistently(l, func(uint64) (Run, error) {
		if start, _ := l.Start(); from < start {
			return Run{}, ErrNotFound
		}
		r := runReader{Run: Run{Next: from, Dense: true}, through: min(through, l.Last().Index), room: maxBytes}
		for !r.done && r.Next <= r.through {
			if err := r.readSegment(l); err != nil && len(r.Entries) == 0 {
				return Run{}, err
			} else if err != nil {
				break
			}
		}
		return r.Run, nil
	})
}

type runReader struct {
	Run
	through types.Index
	room    int
	done    bool
}

func (r *runReader) readSegment(l *Log) error {
	v, err := l.viewOf(r.Next)
	if err != nil {
		return err
	}
	ahead := forPayloads
	ahead.limit = min(ahead.limit, max(r.room, forHeaders.limit))
	return l.walk(v, ahead, func(w *walker) error {
		if r.done = len(r.Entries) > 0 && w.sparse == r.Dense; r.done {
			return nil
		}
		r.Dense = r.Dense && !w.sparse
		if r.Next > v.segment.first {
			w.at = l.seek(v, atOrBefore(r.Next))
		}
		for !r.done && r.Next <= r.through && w.at.index < v.next {
			if err := r.readEntry(w); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *runReader) readEntry(w *walker) error {
	f, err := w.next()
	switch {
	case err != nil || f.Index < r.Next:
		return err
	case f.Index > r.through:
		r.Next = r.through + 1
		return nil
	case f.Kind != kindGap:
		if r.room -= frameHeaderSize + f.Size; r.room < 0 && len(r.Entries) > 0 {
			r.done = true
			return nil
		}
		e, err := w.entry(f)
		if err != nil {
			return err
		}
		r.Entries = append(r.Entries, e)
	}
	r.Next = f.Index + 1
	return nil
}
