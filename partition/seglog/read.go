package seglog

import (
	"bytes"
	"cmp"
	"errors"
	"sort"

	"highwater/internal/types"
)

// selection gathers the answer to a Read, from disk and from the cache alike.
type selection struct {
	from       types.Offset // the first offset that is not yet among the entries
	through    types.Index
	room       int
	atLeastOne bool

	entries []Entry
	done    bool
	size    int // of the last entry that was held against room
}

// wants is shown each entry in order. It sets done at the first that must be left out.
func (s *selection) wants(h Header) bool {
	if h.Index > s.through {
		s.done = true
		return false
	}
	if h.Kind != KindRecords || h.NextOffset <= s.from {
		return false
	}
	s.size = h.Size
	s.done = h.Size > s.room && (len(s.entries) > 0 || !s.atLeastOne)
	return !s.done
}

func (s *selection) add(e Entry) {
	s.entries = append(s.entries, e)
	s.from, s.room = e.NextOffset, s.room-e.Size
}

// Read returns the KindRecords entries from the one that holds an offset, or else the next, up to the index through,
// as long as their payloads fit maxBytes. With atLeastOne, the first need not fit.
//
// It never skips an entry: it stops before one that it cannot read, and fails if that is the
// first. An offset before the log's start is ErrNotFound; one at or past its end gives no entries.
func (l *Log) Read(from types.Offset, through types.Index, maxBytes int, atLeastOne bool) ([]Entry, error) {
	return consistently(l, func(uint64) ([]Entry, error) {
		s := &selection{from: from, through: through, room: maxBytes, atLeastOne: atLeastOne}
		if err := l.gather(s); err != nil && len(s.entries) == 0 {
			return nil, err
		}
		return s.entries, nil
	})
}

// SizeAt returns the size of the first payload that Read would give, without reading it, or 0 if there is none.
func (l *Log) SizeAt(from types.Offset, through types.Index) (int, error) {
	return consistently(l, func(uint64) (int, error) {
		s := &selection{from: from, through: through}
		err := l.gather(s)
		return s.size, err
	})
}

func (l *Log) gather(s *selection) error {
	for next := types.Index(0); ; {
		if l.cache.fill(s); s.done {
			return nil
		}
		v, ok, err := l.viewAtOffset(s.from, next)
		if !ok {
			return err
		}
		if v.segment.first > s.through {
			return nil
		}
		next = v.next
		if end, known := l.end(v); known && end.recordBytes == 0 {
			continue // So a run of emptied segments costs only its first reader any I/O.
		}
		ahead := forPayloads
		ahead.limit = min(ahead.limit, max(s.room, forHeaders.limit))
		err = l.walk(v, ahead, func(w *walker) error {
			w.at = l.seek(v, func(c cursor) bool { return c.offset <= s.from && c.index < v.next })
			return s.fillFrom(w, v)
		})
		if err != nil || s.done {
			return err
		}
	}
}

func (s *selection) fillFrom(w *walker, v view) error {
	for !s.done && w.at.index < v.next {
		if w.at.index > s.through {
			s.done = true
			break
		}
		f, err := w.next()
		if err != nil {
			return err
		}
		if s.wants(f.Header) {
			e, err := w.entry(f)
			if err != nil {
				return err
			}
			if f.Size < w.ahead.large {
				e.Data = bytes.Clone(e.Data) // or it would keep the commands around it in memory
			}
			s.add(e)
		}
	}
	return nil
}

// viewAtOffset returns the segment in which to look for an offset, given that the entries before
// index next have been looked at. It is not ok if there is none.
func (l *Log) viewAtOffset(offset types.Offset, next types.Index) (v view, ok bool, err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if offset < l.segments[0].base {
		return view{}, false, ErrNotFound
	}
	if offset >= l.written.end.offset || next > l.written.last.Index {
		return view{}, false, nil
	}
	n := sort.Search(len(l.segments), func(n int) bool { return l.segments[n].base > offset }) - 1
	return l.view(max(n, l.segmentOf(next))), true, nil
}

// FindTime returns the first KindRecords entry whose MaxTimestamp is at least t, of those that end
// beyond the offset from, up to the index through. Times need not rise along the log.
func (l *Log) FindTime(t types.Timestamp, from types.Offset, through types.Index) (Entry, bool, error) {
	e, err := consistently(l, func(uint64) (Entry, error) {
		next, start := l.Start()
		for next <= through {
			v, ok, err := l.viewAtOffset(max(from, start), next)
			if !ok {
				return Entry{}, cmp.Or(err, ErrNotFound)
			}
			if e, err := l.findTimeIn(v, t, from, through); !errors.Is(err, ErrNotFound) {
				return e, err
			}
			next = v.next
		}
		return Entry{}, ErrNotFound
	})
	if errors.Is(err, ErrNotFound) {
		return Entry{}, false, nil
	}
	return e, err == nil, err
}

func (l *Log) findTimeIn(v view, t types.Timestamp, from types.Offset, through types.Index) (e Entry, err error) {
	if end, known := l.end(v); known && end.maxTime < t {
		return Entry{}, ErrNotFound // All of the segment is earlier, and no file need be opened.
	}
	err = l.walk(v, forHeaders, func(w *walker) error {
		w.at = l.seek(v, func(c cursor) bool { return c.maxTime < t || c.offset <= from })
		for w.at.index < v.next && w.at.index <= through {
			f, err := w.next()
			if err != nil {
				return err
			}
			if f.Kind == KindRecords && f.MaxTimestamp >= t && f.NextOffset > from && f.Index <= through {
				e, err = w.entry(f)
				return err
			}
		}
		return ErrNotFound
	})
	return e, err
}
