package seglog

import (
	"slices"

	"highwater/internal/types"
)

// seek returns the last slot of the segment that is usable, or else the segment's start.
// It rebuilds a damaged index, and does without it if that fails.
func (l *Log) seek(v view, usable func(cursor) bool) cursor {
	if best, ok := l.searchIndex(v, usable); ok || !l.holds(v.segment) {
		return best
	}
	l.saveMu.Lock()
	defer l.saveMu.Unlock()
	best, ok := l.searchIndex(v, usable) // Another reader may have rebuilt it meanwhile.
	if !ok && l.rebuildIndex(v) {
		best, _ = l.searchIndex(v, usable)
	}
	return best
}

func (l *Log) searchIndex(v view, usable func(cursor) bool) (best cursor, ok bool) {
	s := v.segment
	l.mu.RLock()
	x := s.index
	n := x.countPending(usable)
	if n > 0 {
		best = x.pending[n-1]
	}
	l.mu.RUnlock()
	switch {
	case n > 0:
		return best, true
	case x.loaded && (x.stored == 0 || usable(x.last)):
		return x.last, true
	}

	file, ok := s.openIndex(l.fs)
	if !ok {
		return s.start(), x.hopeless
	}
	defer file.Close()
	if !x.loaded {
		x.stored = file.slots
		ok = l.loadIndex(v, file)
	}
	best, _, intact := file.search(x.stored, usable)
	return best, ok && intact || x.hopeless
}

// loadIndex accepts an old segment's index file if it reaches the segment's end.
func (l *Log) loadIndex(v view, file indexFile) bool {
	end, ok := file.slot(file.slots - 1)
	if !ok || end.index != v.next {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if x := &v.segment.index; !x.loaded {
		x.loaded, x.stored, x.last = true, file.slots, end
	}
	return true
}

// rebuildIndex computes anew what the index file should hold. Those entries are committed, so no
// truncation interferes. The caller holds saveMu.
func (l *Log) rebuildIndex(v view) bool {
	s := v.segment
	l.mu.RLock()
	closed, end := l.closed, v.next
	if s.index.loaded {
		end = s.index.last.index
	}
	l.mu.RUnlock()
	if closed {
		return false
	}

	slots, err := l.computeSlots(s, end)
	l.mu.Lock()
	if err == nil {
		slots = append(slots, s.index.pending...)
		s.index = emptyIndex(s.segmentName)
		s.index.pending = slots
	}
	s.index.hopeless = isCorrupt(err)
	l.mu.Unlock()
	if err != nil {
		return false
	}
	_ = l.storeSlots(s, end) // On a full disk the slots serve from memory until a checkpoint stores them.
	return true
}

// computeSlots returns the slots of the segment up to a last one, which is before entry end.
func (l *Log) computeSlots(s *segment, end types.Index) ([]cursor, error) {
	l.mu.RLock()
	size := s.size
	l.mu.RUnlock()
	w, err := s.walk(l.fs, size, forHeaders)
	if err != nil {
		return nil, err
	}
	defer w.close()
	x := emptyIndex(s.segmentName)
	for w.at.index < end {
		x.note(w.at, l.indexInterval)
		if _, err := w.next(); err != nil {
			return nil, err
		}
	}
	return append(x.pending, w.at), nil
}

// storeIndexes moves every slot up to a committed entry from memory to disk. The caller holds saveMu.
func (l *Log) storeIndexes(through types.Index) error {
	var waiting []*segment
	l.mu.RLock()
	for _, s := range l.segments {
		if len(s.index.pending) > 0 {
			waiting = append(waiting, s)
		}
	}
	l.mu.RUnlock()
	for _, s := range waiting {
		if err := l.storeSlots(s, through); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) storeSlots(s *segment, through types.Index) error {
	x := &s.index
	l.mu.RLock()
	stored, slots := x.stored, x.pending[:x.countPending(atOrBefore(through))]
	l.mu.RUnlock()
	if len(slots) == 0 || s.staged.Load() != 0 {
		return nil
	}
	if err := s.writeSlots(l.fs, stored, slots); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	x.stored, x.last = stored+len(slots), slots[len(slots)-1]
	x.pending = slices.Concat(x.pending[len(slots):]) // A copy, which lets go of the stored ones.
	return nil
}
