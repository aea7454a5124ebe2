package seglog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// without returns a model from which the entries from one index and before another are removed.
func (m model) without(from, next types.Index) model {
	m = slices.Clone(m)
	for i := from; i < next; i++ {
		m[i-1].Kind = 0
	}
	return m
}

// thinned is without, but keeps all, some or none of the entries, and shortens some of those.
func (m model) thinned(r *rand.Rand, from, next types.Index) model {
	m, odds := slices.Clone(m), r.IntN(4)
	for i := from; i < next; i++ {
		if e := &m[i-1]; r.IntN(3) >= odds {
			e.Kind = 0
		} else if r.IntN(3) == 0 {
			e.Size, e.Data = e.Size/2, e.Data[:e.Size/2]
		}
	}
	return m
}

// draft writes what the model holds from one index and before another.
func (m model) draft(fs vfs.FS, from, next types.Index) (*Draft, error) {
	d, err := newDraft(fs, testDir, segmentName{base: m[:from-1].last().NextOffset, first: from}, testInterval)
	if err != nil {
		return nil, err
	}
	for _, e := range m[from-1 : next-1].held() {
		if err := d.Add(e); err != nil {
			d.Discard()
			return nil, err
		}
	}
	return d, nil
}

func (m model) replaceIn(l *Log, from, next types.Index) error {
	d, err := m.draft(l.fs, from, next)
	if err != nil {
		return err
	}
	return l.Replace(d, next)
}

// readStored returns all that the log holds from an index on.
func readStored(l *Log, from types.Index) (found model, err error) {
	for last := l.Last().Index; from <= last; {
		run, err := l.Stored(from, last, 500)
		if err != nil {
			return nil, err
		}
		found, from = append(found, run.Entries...), run.Next
	}
	return found, nil
}

// compareArchive checks the floor, every stored entry, and what the log says of its segments.
func (m model) compareArchive(l *Log) error {
	start, _ := l.Start()
	if got, err := readStored(l, start); err != nil || !sameEntries(got, m.held()) {
		return mismatch("Stored gave %d entries, %v; want %d", len(got), err, len(m.held()))
	}
	if floor := l.Floor(); floor.Index > 0 {
		h, err := l.Header(floor.Index)
		if _, entryErr := l.Entry(floor.Index); err != nil || h != floor || h != m.floor(h.Index) || !errors.Is(entryErr, ErrNotFound) {
			return mismatch("the floor is %+v, its Header %+v, %v, and Entry gave %v", floor, h, err, entryErr)
		}
	}
	size := int64(0)
	for _, s := range l.Segments() {
		if s.First != start || s.Base != m[:s.First-1].last().NextOffset || s.End != m[:s.Next-1].last().NextOffset {
			return fmt.Errorf("segment %+v does not fit the entries", s)
		}
		want := Contents{MaxTimestamp: types.NoTimestamp}
		for _, e := range m[s.First-1 : s.Next-1] {
			if e.Kind == KindRecords {
				want.MaxTimestamp, want.RecordBytes = max(want.MaxTimestamp, e.MaxTimestamp), want.RecordBytes+frameHeaderSize+int64(e.Size)
			}
		}
		got, err := l.Contents(s.First)
		if want.Created = got.Created; err != nil || got != want || got.Created == 0 {
			return mismatch("Contents(%d) = %+v, %v; want %+v", s.First, got, err, want)
		}
		start, size = s.Next, size+s.Size
	}
	if int(start) != len(m)+1 || size != l.Size() {
		return fmt.Errorf("the segments end before entry %d with %d bytes; want %d and %d", start, size, len(m)+1, l.Size())
	}
	return nil
}

func (m model) compareStored(l *Log, r *rand.Rand) error {
	from, through, maxBytes := types.Index(1+r.IntN(len(m)+1)), types.Index(r.IntN(2*len(m)+1)), r.IntN(1<<r.IntN(14))
	run, err := l.Stored(from, through, maxBytes)
	if start, _ := l.Start(); from < start && errors.Is(err, ErrNotFound) {
		return nil
	}
	end := max(from, min(through, m.last().Index)+1)
	if err != nil || run.Next < from || run.Next > end || len(run.Entries) == 0 && run.Next != end {
		return mismatch("Stored(%d, %d, %d) gave %d entries up to %d, %v", from, through, maxBytes, len(run.Entries), run.Next, err)
	}
	stretch, size := m[from-1:run.Next-1], 0
	for _, e := range run.Entries {
		size += frameHeaderSize + e.Size
	}
	switch {
	case !sameEntries(run.Entries, stretch.held()), size > maxBytes && len(run.Entries) > 1:
		return fmt.Errorf("Stored(%d, %d, %d) gave the wrong %d entries up to %d", from, through, maxBytes, len(run.Entries), run.Next)
	case run.Dense && len(run.Entries) < len(stretch), !run.Dense && from > l.Floor().Index:
		return fmt.Errorf("Stored(%d, %d) has Dense %t", from, through, run.Dense)
	}
	return nil
}

// checkTidy checks that an opened log has no file left over, and two checkpoints to recover from.
func checkTidy(fs vfs.FS, l *Log) error {
	names, err := fs.ReadDir(testDir)
	if err != nil {
		return err
	}
	usable := 0
	for _, name := range names {
		n, suffix := parseName(name)
		if !isLogFile(name) || name == intentName || suffix != "" && l.segmentAt(n.first).segmentName != n {
			return fmt.Errorf("%s is left over", name)
		}
		if c, err := readCheckpoint(fs, testDir+"/"+name); err == nil && c.Index >= l.Floor().Index {
			usable++
		}
	}
	if l.Floor().Index > 0 && usable < 2 {
		return fmt.Errorf("%d checkpoints cover the floor, among %v", usable, names)
	}
	return nil
}

// swapTo runs a swap that leads to the given promise.
func (w *workload) swapTo(next promise, swap func() error) error {
	w.swapped = &next
	if err := swap(); err != nil {
		return err
	}
	w.promise, w.swapped = next, nil
	return nil
}

// settleSwap finds out whether an interrupted swap took effect: wholly, or not at all.
func (w *workload) settleSwap() error {
	start, _ := w.log.Start()
	fits := func(p promise) bool { return p.dropped == start-1 && p.floor == w.log.Floor().Index }
	if p := w.swapped; p != nil && fits(*p) {
		found, err := readStored(w.log, start)
		if err != nil {
			return err
		}
		if n := int(w.log.Last().Index); n <= len(p.entries) && sameEntries(found, p.entries[:n].held()) {
			w.promise = *p
		}
	}
	if w.swapped = nil; !fits(w.promise) {
		return fmt.Errorf("the log starts at %d with floor %d; want %d and %d", start, w.log.Floor().Index, w.dropped+1, w.floor)
	}
	return nil
}

// covered returns the segments that have a checkpoint at or after the entry before them.
func (w *workload) covered() []Segment {
	return slices.DeleteFunc(w.log.Segments(), func(s Segment) bool { return s.First-1 > w.saved })
}

// pickRun returns the starts of two of the segments, of which there are at least two.
func pickRun(r *rand.Rand, segments []Segment) (from, next types.Index) {
	a := r.IntN(len(segments) - 1)
	return segments[a].First, segments[a+1+r.IntN(min(3, len(segments)-1-a))].First
}

func (w *workload) drop() error {
	segments, p := w.covered(), w.promise
	first := segments[w.r.IntN(len(segments))].First
	p.entries, p.dropped, p.floor = p.entries.without(1, first), first-1, max(p.floor, first-1)
	return w.swapTo(p, func() error { return w.log.DropBefore(first) })
}

func (w *workload) replace() error {
	segments, p := w.covered(), w.promise
	if len(segments) < 2 {
		return w.checkpoint()
	}
	from, next := pickRun(w.r, segments)
	p.entries, p.floor = p.entries.thinned(w.r, from, next), max(p.floor, next-1)
	return w.swapTo(p, func() error { return p.entries.replaceIn(w.log, from, next) })
}

// install catches up with a leader that shares the committed entries, and may be ahead.
func (w *workload) install() error {
	if err := w.close(); err != nil {
		return err
	}
	leader := w.entries[:w.committed].grown(w.r, w.r.IntN(8)+1-min(1, int(w.committed)), 100)
	last, keep := leader.last(), w.r.IntN(4) > 0
	from := w.committed + 1
	if !keep {
		from = 1 + types.Index(w.r.IntN(len(leader)+1))
	} else if w.r.IntN(2) == 0 {
		from -= types.Index(w.r.IntN(int(w.committed-w.dropped) + 1))
	}
	p := promise{durable: len(leader), saved: last.Index, committed: last.Index, dropped: w.dropped, floor: last.Index}
	if p.entries = leader.thinned(w.r, from, last.Index+1); !keep {
		p.entries, p.dropped = p.entries.without(1, from), from-1
	}
	return w.swapTo(p, func() error {
		d, err := p.entries.draft(w.options.FS, from, last.Index+1)
		if err != nil {
			return err
		}
		return Install(w.options.FS, testDir, d, leader.checkpoint(last.Index), last.NextOffset, keep)
	})
}

// splice rebuilds some segments of the closed log: sparse if a checkpoint allows, or else dense.
func (w *workload) splice() error {
	segments := w.log.Segments()
	if err := w.close(); err != nil || len(segments) < 2 {
		return err
	}
	from, next := pickRun(w.r, segments)
	p := w.promise
	how := patch{next: next, dense: next-1 > w.saved, prevTerm: p.entries[:from-1].last().Term}
	if !how.dense {
		p.entries, p.floor = p.entries.thinned(w.r, from, next), max(p.floor, next-1)
	} else if from <= w.floor {
		return nil
	}
	return w.swapTo(p, func() error {
		d, err := p.entries.draft(w.options.FS, from, next)
		if err != nil {
			return err
		}
		return splice(w.options.FS, testDir, d, how)
	})
}
