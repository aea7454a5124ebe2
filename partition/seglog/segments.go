package seglog

import (
	"highwater/internal/types"
)

// Segment describes a segment. It covers the entries from First and before Next, and the offsets
// from Base and before End, though in the archive it need not hold them all.
type Segment struct {
	First, Next types.Index
	Base, End   types.Offset
	Size        int64
	// Sealed is false only for the last, which takes the appends.
	Sealed bool
}

// Segments lists the segments, oldest first, without I/O.
func (l *Log) Segments() []Segment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	list := make([]Segment, len(l.segments))
	next, end := l.written.end.index, l.written.end.offset
	for n := len(list) - 1; n >= 0; n-- {
		s := l.segments[n]
		list[n] = Segment{First: s.first, Next: next, Base: s.base, End: end, Size: s.size, Sealed: n+1 < len(list)}
		next, end = s.first, s.base
	}
	return list
}

// Contents sums up what a segment holds.
type Contents struct {
	// Created is when the segment was started. One that replaced others has the time of the first.
	Created types.Timestamp
	// MaxTimestamp is the latest time of a record, or types.NoTimestamp.
	MaxTimestamp types.Timestamp
	// RecordBytes is the size of the KindRecords entries, with their frames.
	RecordBytes int64
}

// Contents describes the segment that starts at entry first, or is ErrNotFound. The first call for
// an old segment reads its header and the end of its index, and later ones nothing.
func (l *Log) Contents(first types.Index) (Contents, error) {
	return consistently(l, func(uint64) (Contents, error) {
		l.mu.RLock()
		v := l.view(l.segmentOf(first))
		l.mu.RUnlock()
		if v.segment.first != first {
			return Contents{}, ErrNotFound
		}
		end, known := l.end(v)
		if !known {
			err := l.walk(v, forHeaders, func(w *walker) error {
				w.at = l.seek(v, atOrBefore(v.next))
				err := w.skipTo(v.next) // Reads nothing, unless the index is lost for good.
				end = w.at
				return err
			})
			if err != nil {
				return Contents{}, err
			}
		}
		return Contents{Created: v.segment.header.Load().created, MaxTimestamp: end.maxTime, RecordBytes: end.recordBytes}, nil
	})
}
