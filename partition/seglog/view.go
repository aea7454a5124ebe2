package seglog

import (
	"highwater/internal/types"
)

// view is one segment as it was at an instant. A reader takes a view under the lock and reads
// without it. Appends leave a view true; after a truncation or a swap the reader starts again.
type view struct {
	segment *segment
	size    int64
	next    types.Index // the index after the segment's last entry
}

// view needs mu.
func (l *Log) view(n int) view {
	v := view{segment: l.segments[n], size: l.segments[n].size, next: l.written.end.index}
	if n+1 < len(l.segments) {
		v.next = l.segments[n+1].first
	}
	return v
}

// end returns the place behind a segment's last entry, if that is known without I/O.
func (l *Log) end(v view) (c cursor, ok bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if v.segment == l.segments[len(l.segments)-1] {
		return l.written.end, true
	}
	c = v.segment.index.newest()
	return c, v.segment.index.loaded && c.index == v.next
}

// viewOf returns the segment that holds entry i, or would if it had not been removed.
func (l *Log) viewOf(i types.Index) (view, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	switch {
	case l.closed:
		return view{}, ErrClosed
	case i < l.segments[0].first || i > l.written.last.Index:
		return view{}, ErrNotFound
	}
	return l.view(l.segmentOf(i)), nil
}

// walk runs f on the viewed segment. Each walk opens the file for itself, which costs little beside
// the reads, and leaves no descriptor to be shared, counted or evicted.
func (l *Log) walk(v view, ahead readAhead, f func(*walker) error) error {
	l.cache.readers <- struct{}{}
	defer func() { <-l.cache.readers }()
	w, err := v.segment.walk(l.fs, v.size, ahead)
	if err != nil {
		return err
	}
	defer w.close()
	return f(w)
}

// consistently repeats a read until no truncation or swap has overlapped it, since such a read may have
// met a cut or missing file, or frames of two histories. The read is told the count of cuts that it started at.
func consistently[T any](l *Log, read func(cuts uint64) (T, error)) (T, error) {
	for {
		cuts, _ := l.generation()
		result, err := read(cuts)
		now, closed := l.generation()
		if closed {
			var none T
			return none, ErrClosed // The files may be gone, and that is no damage.
		}
		if now == cuts {
			return result, err
		}
	}
}

func (l *Log) generation() (cuts uint64, closed bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.cuts, l.closed
}
