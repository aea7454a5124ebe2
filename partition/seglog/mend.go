package seglog

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// Donor asks another replica, whose answer comes from Give.
type Donor func(Wish) (Gift, error)

// Rescue is what Mend needs from the replica. State may be nil for a closed log.
type Rescue struct {
	Donors []Donor
	// LogStart is the offset before which no record is wanted.
	LogStart types.Offset
	// Pace is told of the bytes that are read, and Room is asked as a draft grows. An error ends the work.
	Pace func(bytes int) error
	Room func() error
	// State returns a checkpoint of the last entry applied.
	State func() Checkpoint
	// Swap runs swap, which replaces the entries from an offset on by ones that may be less compacted.
	Swap func(from types.Offset, swap func() error) error
}

// Mended says what Mend did, also if it failed in the end.
type Mended struct {
	Changed bool
	// Entries counts those that came from donors.
	Entries int
}

// Mend repairs the segment at a path, if there is one. On a closed log it also restores any
// segments that are missing. After a crash at any step, nothing is lost that was intact.
//
// Where a donor has the very entries that the segment had, it overwrites the bad bytes. Otherwise it
// writes the segment anew, which moves it into the archive unless the log is closed and the donors
// have every entry. It never restores an end that the log has lost, as nothing can show where that was.
// What it finds no good copy of is a *HolesError.
func (s Salvage) Mend(path string, r Rescue) (Mended, error) {
	m := &mender{Rescue: r}
	for {
		var err error
		if m.inventory, err = s.inventory(); err == nil {
			err = m.mend(path)
		}
		if !errors.Is(err, errChanged) {
			return m.Mended, err
		}
		if err := r.Pace(0); err != nil {
			return m.Mended, err
		}
	}
}

type mender struct {
	*inventory
	Rescue
	Mended
	favourite int  // among the donors
	covered   bool // the log has been rolled and a checkpoint saved, as far as that helps
}

func (m *mender) mend(path string) error {
	if m.log == nil {
		if err := m.restoreMissing(); err != nil {
			return err
		}
	}
	name, suffix := parseName(filepath.Base(path))
	n, found := findSegment(m.segments, name.first)
	if suffix != segmentSuffix || !found {
		return nil
	}
	switch bad, ruined, err := m.segments[n].inspect(m.fs); {
	case err != nil:
		return err
	case ruined:
		return m.restoreRuined(n, bad)
	}
	return m.mendSegment(n)
}

func (m *mender) mendSegment(n int) error {
	seg := m.segments[n]
	s, err := m.sift(n, forPayloads)
	if err != nil {
		return err
	}
	holes, err := s.holes(m.Pace)
	s.close()
	if err != nil {
		return err
	}
	if s.tail.next == endless {
		holes = m.withoutTornTail(holes, s)
	}
	if s.badHeader != nil {
		if err := m.mendHeader(seg); err != nil {
			return err
		}
	}
	var left []hole
	for _, h := range holes {
		filled := false
		// Bytes that the disk cannot read are better written elsewhere.
		if !s.unsound {
			if filled, err = m.overwrite(seg, &h); err != nil {
				return err
			}
		}
		if !filled {
			left = append(left, h)
		}
	}
	if len(left) == 0 {
		return nil
	}
	if err := m.check(seg, left[len(left)-1].next); err != nil {
		return err
	}
	h := seg.header.Load()
	return m.rewrite(stretch{start: seg.segmentName, next: s.tail.next, own: n, holes: left, sparse: h.sparse, prevTerm: h.prevTerm})
}

// withoutTornTail returns those holes of a closed log's last segment that are damage, by the rule of
// replayLast. The last hole is what follows the last intact frame. Its entries must fill the file to
// the byte: else the file may have held more of them, which this replica has acknowledged.
func (m *mender) withoutTornTail(holes []hole, s *sieve) []hole {
	synced := max(m.proven, s.witnessed)
	last := &holes[len(holes)-1]
	last.next, last.limit, last.anchor = synced+1, s.size, types.Position{Index: last.at.index - 1, Term: last.term}
	if synced == m.saved {
		last.anchor = types.Position{Index: m.saved, Term: m.savedTerm}
	}
	return slices.DeleteFunc(holes, func(h hole) bool { return h.at.index > synced })
}

func (m *mender) mendHeader(s *segment) error {
	return m.change(s, s.first, func(f vfs.File) error { return f.WriteAt(0, s.header.Load().encode()) })
}

// overwrite fills a hole with the bytes that were there, as far as donors have them. Since only bad
// bytes change, a crash meanwhile leaves a smaller hole, or the same.
func (m *mender) overwrite(s *segment, h *hole) (filled bool, err error) {
	if h.frame != nil {
		return m.overwritePayload(s, h)
	}
	header := s.header.Load()
	if header.sparse && h.at.index < h.next {
		return false, nil // Nothing says which entries it had.
	}
	for h.at.index < h.next {
		g, ok := m.ask(h, func(g Gift) bool { return g.Dense && g.proves(m.saved, h.anchor) && h.fits(g) })
		if !ok {
			return false, nil
		}
		frames := encodeFrames(g.Entries, header.salt, h.at.position, 0)
		if err := m.change(s, h.next, func(f vfs.File) error { return f.WriteAt(h.at.position, frames...) }); err != nil {
			return false, err
		}
		m.take(h, g)
	}
	if h.limit != anywhere {
		return true, nil
	}
	return true, m.change(s, h.next, func(f vfs.File) error { return f.Truncate(h.at.position) })
}

func (m *mender) overwritePayload(s *segment, h *hole) (filled bool, err error) {
	g, ok := m.ask(h, func(g Gift) bool {
		return len(g.Entries) == 1 && g.Entries[0].Header == h.frame.Header && checksum(g.Entries[0].Data) == h.frame.payloadSum
	})
	if !ok {
		return false, nil
	}
	m.Entries++
	return true, m.change(s, h.next, func(f vfs.File) error { return f.WriteAt(h.frame.payloadPosition(), g.Entries[0].Data) })
}

// ask returns the first gift for the start of a hole that is usable. Why a donor has none is for
// its caller to tell, who knows who that is.
func (m *mender) ask(h *hole, usable func(Gift) bool) (Gift, bool) {
	w := Wish{From: h.at.index, Through: h.next - 1, Anchor: h.anchor}
	for n := range m.Donors {
		// The last to have helped comes first, as one that cannot may take long to say so.
		n = (m.favourite + n) % len(m.Donors)
		if g, err := m.Donors[n](w); err == nil && g.answers(w) && usable(g) {
			m.favourite = n
			return g, true
		}
	}
	return Gift{}, false
}

// take moves the start of a hole behind a gift.
func (m *mender) take(h *hole, g Gift) {
	h.at, h.term, _ = h.after(g)
	m.Entries += len(g.Entries)
}

// after returns the place and the term behind a gift, and whether that can stand at the hole's start.
func (h *hole) after(g Gift) (at cursor, term types.Term, ok bool) {
	at, term = h.at, h.term
	for _, e := range g.Entries {
		if at.admits(e.Header, term, true) != nil {
			return at, term, false
		}
		at, term = at.after(e.Header), e.Term
	}
	at.index = g.Next
	return at, term, (h.offset == types.NoOffset || at.offset <= h.offset) && (h.anchor.Index < g.Next-1 || term <= h.anchor.Term)
}

// fits reports whether a gift's frames take the bytes that the lost ones took.
func (h *hole) fits(g Gift) bool {
	at, _, ok := h.after(g)
	switch {
	case !ok || h.limit == anywhere:
		return ok
	case at.index == h.next:
		return at.position == h.limit
	}
	// With nothing after it to vouch for the hole, only the last byte shows that a gift is right.
	return at.position < h.limit && h.offset != types.NoOffset
}

// change writes to a segment's file and syncs it, if the segment is still as it was up to entry next.
func (m *mender) change(s *segment, next types.Index, write func(vfs.File) error) error {
	if l := m.log; l != nil {
		l.writeMu.Lock()
		defer l.writeMu.Unlock()
		if l.stopped != nil {
			return l.stopped
		}
		// If the sync below fails, the frames that it drops must be none of the writer's.
		if err := l.sync(); err != nil {
			return err
		}
		l.saveMu.Lock()
		defer l.saveMu.Unlock()
		if err := l.finishSwap(); err != nil {
			return err
		}
		if err := m.check(s, next); err != nil {
			return err
		}
		l.mu.Lock()
		s.index.hopeless = false
		l.mu.Unlock()
	}
	f, err := m.fs.OpenFile(s.path(segmentSuffix), os.O_RDWR)
	if err != nil {
		return err
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err == nil {
		m.Changed, err = true, m.resize(s, f)
	}
	return errors.Join(err, f.Close())
}

// resize corrects the size of a sealed segment, which Open took from the damaged file.
func (m *mender) resize(s *segment, f vfs.File) error {
	l := m.log
	if l == nil || s == l.activeSegment() {
		return nil
	}
	size, err := f.Size()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.size, s.size = l.size+size-s.size, size
	return nil
}
