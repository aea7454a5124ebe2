package seglog

import (
	"fmt"
	"slices"
	"time"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// beginOffline returns a swap that changes nothing yet, for a closed log whose segments may be
// damaged. It first finishes an earlier swap.
func beginOffline(fs vfs.FS, dir string) (*swap, *directory, error) {
	found, err := listDirectory(fs, dir)
	if err != nil {
		return nil, nil, err
	}
	if found.broken != nil {
		return nil, nil, found.broken
	}
	if err := found.tidy(fs, true); err != nil {
		return nil, nil, err
	}
	return &swap{fs: fs, dir: dir, manifest: manifest{start: found.manifest.start, floor: found.manifest.floor}}, found, nil
}

// runOffline carries out a swap on a closed log.
func (s *swap) runOffline() error {
	names, err := s.fs.ReadDir(s.dir)
	if err == nil {
		s.doom(names)
		err = s.prepare()
	}
	if err != nil {
		s.abandon()
		return err
	}
	if err := s.finish(); err != nil {
		return err
	}
	for _, seg := range s.added {
		// A segment without an index file gets one at its first lookup, or from Open.
		if slots := seg.index.pending; len(slots) > 0 && seg.index.newest().index <= s.floor.Index+1 {
			_ = seg.writeSlots(s.fs, 0, slots)
		}
	}
	return nil
}

// patch says where and how a draft goes into a closed log.
type patch struct {
	// next is the start of the segment that follows the draft.
	next types.Index
	// dense says that the draft holds every entry as it was appended. If not, the floor rises to
	// at least next-1, which an intact checkpoint must cover.
	dense bool
	// prevTerm is the term of the entry before a dense draft.
	prevTerm types.Term
}

// splice puts a draft in the place of whatever a closed log has from the draft's start up to
// p.next, which may be damaged or missing. The segment before must end at the draft's start, and
// the headers of both neighbours must be intact. It uses the draft up, even if it fails.
func splice(fs vfs.FS, dir string, d *Draft, p patch) error {
	defer d.Discard()
	s, found, err := beginOffline(fs, dir)
	if err != nil {
		return err
	}
	s.from, s.next = d.first, p.next
	a, _ := findSegment(found.segments, s.from)
	b, _ := findSegment(found.segments, s.next)
	h, after, err := p.header(fs, found, found.segments[:a])
	if err != nil {
		return err
	}
	if s.from < s.start || p.dense && s.from <= s.floor.Index && s.floor.Index+1 < s.next {
		return fmt.Errorf("a draft from entry %d would reach across the start, %d, or the floor, %d, of %s", s.from, s.start, s.floor.Index, dir)
	}
	c, _, err := found.newestCheckpoint(fs)
	if err != nil {
		return err
	}
	if !p.dense {
		if s.raiseFloor(&after); c.Index < s.floor.Index {
			return fmt.Errorf("%s has no checkpoint at entry %d or later, so it needs every entry up to there", dir, s.floor.Index)
		}
	}
	seg, err := s.addSegment(d, h, after.segmentName)
	if err == nil && s.from <= c.Index && c.Index+1 < s.next {
		err = s.addFile(recoveryName, c.encode()) // It may be the base of a segment that goes.
	}
	if err != nil {
		s.abandon()
		return err
	}
	s.gone = sumGone(fs, slices.Replace(found.segments, a, b, seg))
	return s.runOffline()
}

// header returns the draft's header, which fills the gap between its neighbours, and that of the next segment.
func (p patch) header(fs vfs.FS, found *directory, before []*segment) (h, after segmentHeader, err error) {
	h = segmentHeader{span: 1, created: types.Timestamp(time.Now().UnixMilli()), sparse: !p.dense}
	if p.dense {
		h.prevTerm = p.prevTerm
	}
	if len(before) > 0 {
		prev, err := before[len(before)-1].readHeader(fs)
		if err != nil {
			return h, after, err
		}
		h.ordinal = prev.nextOrdinal()
	}
	next := found.segmentAt(p.next)
	if next == nil {
		return h, after, fmt.Errorf("no segment of %s starts at entry %d: %w", found.path, p.next, ErrNotFound)
	}
	loaded, err := next.readHeader(fs)
	if err != nil {
		return h, after, err
	}
	h.span = loaded.ordinal - h.ordinal
	return h, *loaded, nil
}

// sumGone returns manifest.gone from what the headers say, and not from the number of segments, so
// that one which is still missing does not pass for merged.
func sumGone(fs vfs.FS, segments []*segment) (gone uint64) {
	for n, s := range segments {
		h, err := s.readHeader(fs)
		if err != nil {
			continue // The sum comes out too low, and Open then reads the headers itself.
		}
		if n == 0 {
			gone = h.ordinal
		}
		if n+1 < len(segments) {
			gone += h.span - 1
		}
	}
	return gone
}
