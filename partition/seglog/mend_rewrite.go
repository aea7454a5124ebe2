package seglog

import (
	"errors"
	"slices"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// noSegment is the stretch.own of one that has nothing left of its own.
const noSegment = -1

// stretch is a part of a log that is to be written anew, as one segment.
type stretch struct {
	start    segmentName
	next     types.Index
	own      int // the number of the segment that has its intact entries
	holes    []hole
	sparse   bool
	prevTerm types.Term // unless sparse
}

// missing returns the stretch that is all one hole.
func missing(h hole) stretch {
	return stretch{start: segmentName{base: h.at.offset, first: h.at.index}, next: h.next, own: noSegment, holes: []hole{h}, prevTerm: h.term}
}

// restoreMissing fills the first gap between the segments of a closed log, and then has the work
// start again. A segment without a usable header counts as missing.
func (m *mender) restoreMissing() error {
	if m.found.broken != nil {
		return m.found.broken
	}
	if m.found.pending != nil {
		if err := m.found.tidy(m.fs, false); err != nil {
			return err
		}
	}
	all, ruins := m.segments, map[types.Index]*CorruptError{}
	m.segments = nil
	for _, s := range all {
		bad, ruined, err := s.inspect(m.fs)
		if err == nil && bad != nil && !ruined {
			err = m.mendHeader(s)
		}
		if err != nil {
			return err
		}
		if ruined {
			ruins[s.first] = bad
		} else {
			m.segments = append(m.segments, s)
		}
	}
	if len(all) == 0 {
		return nil
	}
	if last := all[len(all)-1]; ruins[last.first] != nil {
		return holesError([]hole{{at: last.start(), ending: ending{offset: types.NoOffset}, cause: ruins[last.first]}}, m.LogStart)
	}
	gap, found, err := m.firstGap()
	if !found {
		return err
	}
	if bad := ruins[gap.start.first]; bad != nil && gap.own == noSegment {
		gap.holes[0].cause = bad
	}
	if err := m.rewrite(gap); err != nil {
		return err
	}
	return errChanged
}

func (m *mender) firstGap() (gap stretch, found bool, err error) {
	if first := m.segments[0]; first.first > m.start {
		start := m.startName()
		gap = missing(hole{at: start.start(), ending: m.tailOf(-1), cause: corrupt(m.found.join(start.fileName(segmentSuffix)), 0, "the file is missing")})
		gap.sparse, gap.prevTerm = m.start <= m.floor.Index, m.floor.Term
		return gap, true, nil
	}
	for n, s := range m.segments[:len(m.segments)-1] {
		if s.header.Load().nextOrdinal() != m.segments[n+1].header.Load().ordinal {
			gap, err = m.gapAfter(n)
			return gap, err == nil, err
		}
	}
	return stretch{}, false, nil
}

// startName returns the name of a first segment that is missing. If nothing is left that tells its
// base offset, it is in the archive, where any lower one will do.
func (m *mender) startName() segmentName {
	if m.start == m.floor.Index+1 {
		return segmentName{base: m.floor.NextOffset, first: m.start}
	}
	for _, name := range m.found.names {
		if n, suffix := parseName(name); suffix != "" && n.first == m.start {
			return n
		}
	}
	return segmentName{first: m.start}
}

// gapAfter returns the stretch between segment n and the next that there is. If segment n has lost
// its end as well, nothing tells where that was, and the stretch takes it in.
func (m *mender) gapAfter(n int) (stretch, error) {
	s, err := m.sift(n, forPayloads)
	if err != nil {
		return stretch{}, err
	}
	defer s.close()
	holes, err := s.holes(m.Pace)
	if err != nil {
		return stretch{}, err
	}
	if last := len(holes) - 1; last >= 0 && holes[last].limit == anywhere && holes[last].at.position == s.size && s.size > segmentHeaderSize {
		gap := missing(holes[last])
		gap.holes[0].cause = corrupt(m.found.join(gap.start.fileName(segmentSuffix)), 0, "the file is missing")
		if gap.start.first == m.floor.Index+1 {
			gap.start.base, gap.prevTerm = m.floor.NextOffset, m.floor.Term
		}
		return gap, nil
	}
	h := m.segments[n].header.Load()
	return stretch{start: h.segmentName, next: s.tail.next, own: n, holes: holes, sparse: h.sparse, prevTerm: h.prevTerm}, nil
}

// restoreRuined replaces segment n of an open log, whose file or header is lost, together with any
// neighbours that are no better off.
func (m *mender) restoreRuined(n int, cause *CorruptError) error {
	s := m.segments[n]
	if m.written.end.index == s.first {
		return m.restoreEmpty(s)
	}
	ruined := func(n int) bool {
		if n < 0 || n >= len(m.segments) {
			return false
		}
		_, err := m.segments[n].readHeader(m.fs)
		return isCorrupt(err)
	}
	first, last := n, n
	for ruined(first - 1) {
		first--
	}
	for ruined(last + 1) {
		last++
	}
	if err := m.check(s, s.first); err != nil {
		return err
	}
	return m.rewrite(missing(hole{at: m.segments[first].start(), ending: m.tailOf(last), cause: cause}))
}

// restoreEmpty writes the file of an open log's last segment again, which has no entry yet.
func (m *mender) restoreEmpty(s *segment) error {
	l := m.log
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	switch {
	case l.stopped != nil:
		return l.stopped
	case l.activeSegment() != s || l.written.end.index != s.first:
		return errChanged
	}
	err := vfs.WriteFileAtomic(l.fs, s.path(segmentSuffix), s.header.Load().encode())
	if err == nil {
		err = l.activate(s)
	}
	if err != nil {
		return l.stop(err) // The file that it has open may not be the one with that name.
	}
	m.Changed = true
	return nil
}

// rewrite replaces a stretch by its own intact entries, and those of donors for its holes.
func (m *mender) rewrite(st stretch) error {
	w := rewriter{mender: m, archived: st.next-1 <= m.saved && (m.log == nil || st.next <= m.segments[len(m.segments)-1].first)}
	// An open log takes a new segment only into its archive.
	w.sparse = st.sparse || m.log != nil || st.start.first <= m.floor.Index
	switch {
	case m.log != nil && !w.archived && !m.covered:
		return m.cover(st.next)
	case st.next == endless || w.sparse && !w.archived:
		return holesError(st.holes, m.LogStart)
	}
	// A hole that stays is found before a whole segment is copied in vain, at every attempt.
	if left := slices.DeleteFunc(slices.Clone(st.holes), w.canStart); len(left) > 0 {
		return holesError(left, m.LogStart)
	}

	var err error
	if w.draft, err = NewDraft(m.fs, m.dir, Boundary{First: st.start.first, Base: st.start.base}); err != nil {
		return err
	}
	defer w.draft.Discard()
	if st.own == noSegment {
		err = w.fill(st.holes[0])
	} else {
		err = w.copy(st.own)
	}
	if err == nil {
		err = m.Swap(st.start.base, func() error { return w.swap(st) })
	}
	m.Changed = m.Changed || err == nil
	return err
}

// cover seals the entries before next and saves a checkpoint, so that they can go into the archive.
func (m *mender) cover(next types.Index) error {
	m.covered = true
	if next > m.segments[len(m.segments)-1].first {
		if err := m.log.Roll(); err != nil {
			return err
		}
	}
	if err := m.log.SaveCheckpoint(m.State()); err != nil {
		return err
	}
	return errChanged
}

// rewriter fills the draft of one stretch.
type rewriter struct {
	*mender
	draft    *Draft
	archived bool // the stretch is in the archive, or may become a part of it
	sparse   bool // the draft may lack something
}

// needless reports whether the rest of a hole has no record that anybody may fetch.
func (w *rewriter) needless(h hole) bool {
	return h.at.index == h.next || w.archived && h.offset <= max(h.at.offset, w.LogStart)
}

func (w *rewriter) askFor(h *hole) (Gift, bool) {
	return w.ask(h, func(g Gift) bool {
		_, _, ok := h.after(g)
		return ok && (g.Dense || w.archived) && g.proves(w.saved, h.anchor)
	})
}

func (w *rewriter) canStart(h hole) bool {
	if w.needless(h) {
		return true
	}
	_, ok := w.askFor(&h)
	return ok
}

func (w *rewriter) copy(n int) error {
	s, err := w.sift(n, forPayloads)
	if err != nil {
		return errors.Join(w.check(w.segments[n], w.start), err)
	}
	defer s.close()
	for s.more() {
		e, h, err := s.nextEntry()
		switch {
		case err != nil:
		case h != nil:
			err = w.fill(*h)
		case e.Kind != kindGap:
			err = w.add(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *rewriter) fill(h hole) error {
	for !w.needless(h) {
		g, ok := w.askFor(&h)
		if !ok {
			return holesError([]hole{h}, w.LogStart)
		}
		for _, e := range g.Entries {
			if err := w.add(e); err != nil {
				return err
			}
		}
		w.take(&h, g)
		w.sparse = w.sparse || !g.Dense
	}
	w.sparse = w.sparse || h.at.index < h.next
	return nil
}

func (w *rewriter) add(e Entry) error {
	if err := errors.Join(w.Pace(e.Size), w.Room()); err != nil {
		return err
	}
	return w.draft.Add(e)
}

func (w *rewriter) swap(st stretch) error {
	if w.log == nil {
		return splice(w.fs, w.dir, w.draft, patch{next: st.next, dense: !w.sparse, prevTerm: st.prevTerm})
	}
	// Another swap may have left a segment that starts at the same entry, and goes further.
	if err := w.check(w.segments[w.holding(st.start.first)], st.next); err != nil {
		return err
	}
	err := w.log.Replace(w.draft, st.next)
	if errors.Is(err, ErrNotFound) {
		return errors.Join(w.check(w.segments[w.holding(st.start.first)], st.next), err)
	}
	return err
}
