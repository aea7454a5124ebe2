package seglog

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// Salvage works on a log whose files may be damaged: it gives their intact entries to other
// replicas, and mends them with the entries of others. The log may be open, or one that Open refuses.
type Salvage struct {
	fs  vfs.FS
	dir string
	log *Log // nil if closed
}

// Salvage returns a Salvage that may be used beside any other call.
func (l *Log) Salvage() Salvage { return Salvage{fs: l.fs, dir: l.dir, log: l} }

// SalvageClosed returns a Salvage for a log that nobody opens meanwhile.
func SalvageClosed(fs vfs.FS, dir string) Salvage { return Salvage{fs: fs, dir: dir} }

// Checkpoint returns the newest intact checkpoint of a closed log, or one with index 0.
func (s Salvage) Checkpoint() (Checkpoint, error) {
	found, err := listDirectory(s.fs, s.dir)
	if err != nil {
		return Checkpoint{}, err
	}
	c, _, err := found.newestCheckpoint(s.fs)
	return c, err
}

// inventory is what a log should hold, at one instant.
type inventory struct {
	Salvage
	segments []*segment
	start    types.Index
	floor    Header
	saved    types.Index // entries up to here are committed, and a checkpoint covers them

	// Of an open log.
	cuts    uint64
	written tip

	// Of a closed log.
	found     *directory
	savedTerm types.Term
	proven    types.Index // entries up to here are known to have been synced
}

func (s Salvage) inventory() (*inventory, error) {
	if l := s.log; l != nil {
		l.mu.RLock()
		defer l.mu.RUnlock()
		if l.closed {
			return nil, ErrClosed
		}
		return &inventory{
			Salvage: s, segments: slices.Clone(l.segments), start: l.segments[0].first, floor: l.floor, saved: l.saved,
			cuts: l.cuts, written: l.written,
		}, nil
	}
	found, err := listDirectory(s.fs, s.dir)
	if err != nil {
		return nil, err
	}
	marked, err := readMark(s.fs, found.locate(markName))
	if err != nil && !absent(err) {
		return nil, err
	}
	c, _, err := found.newestCheckpoint(s.fs)
	return &inventory{
		Salvage: s, segments: found.segments, start: found.manifest.start, floor: found.manifest.floor, saved: c.Index,
		found: found, savedTerm: c.Term, proven: max(marked, c.Index),
	}, err
}

// holding returns the number of the last segment that starts at or before entry i, or -1.
func (v *inventory) holding(i types.Index) int {
	n, _ := findSegment(v.segments, i+1)
	return n - 1
}

// errChanged means that a truncation or a swap got in the way, so that the work must start again.
var errChanged = errors.New("the log has changed meanwhile")

// check returns errChanged unless a segment is as it was, up to entry next.
func (v *inventory) check(s *segment, next types.Index) error {
	if v.log == nil {
		return nil
	}
	switch cuts, closed := v.log.generation(); {
	case closed:
		return ErrClosed
	case !v.log.holds(s), cuts != v.cuts && next-1 > v.saved:
		return errChanged
	}
	return nil
}

// salvageHeader returns the header of a segment whose file is f, and what is wrong with it there.
// One that memory does not hold, and that has more than one flipped bit, is nil.
func (s *segment) salvageHeader(f vfs.File) (*segmentHeader, *CorruptError, error) {
	path, b := s.path(segmentSuffix), make([]byte, segmentHeaderSize)
	n, err := f.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		bad, err := asDamage(err, path, 0)
		return s.header.Load(), bad, err
	}
	b = b[:n]
	h, err := decodeSegmentHeader(b)
	if errors.Is(err, errNewerFormat) {
		return nil, nil, blame(path, err)
	}
	known := s.header.Load()
	if err == nil && (h.segmentName != s.segmentName || known != nil && h != *known) {
		return nil, corrupt(path, 0, "its header is that of another segment"), nil
	}
	var bad *CorruptError
	if err != nil {
		bad = corrupt(path, 0, "%v", err)
		h, err = mendSegmentHeader(b)
	}
	if err == nil && h.segmentName == s.segmentName {
		s.header.CompareAndSwap(nil, &h)
	}
	return s.header.Load(), bad, nil
}

// mendSegmentHeader decodes a header with one flipped bit. The salt is all that stands between that
// and the loss of the whole segment. In so few bytes, no two valid headers are as close as two bits.
func mendSegmentHeader(b []byte) (h segmentHeader, err error) {
	err = errChecksum
	for bit := 0; err != nil && bit < 8*len(b); bit++ {
		b[bit/8] ^= 1 << (bit % 8)
		h, err = decodeSegmentHeader(b)
		b[bit/8] ^= 1 << (bit % 8)
	}
	return h, err
}

// inspect returns what is wrong with a segment's header, and whether its frames are out of reach.
func (s *segment) inspect(fs vfs.FS) (bad *CorruptError, ruined bool, err error) {
	f, err := s.open(fs)
	if err != nil {
		bad, err = asDamage(err, s.path(segmentSuffix), 0)
		return bad, true, err
	}
	defer f.Close()
	h, bad, err := s.salvageHeader(f)
	return bad, h == nil, err
}

// sift opens segment n at its first frame. It fails with damage if the frames are out of reach.
func (v *inventory) sift(n int, ahead readAhead) (_ *sieve, err error) {
	s := v.segments[n]
	f, err := s.open(v.fs)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = f.Close()
		}
	}()
	h, bad, err := s.salvageHeader(f)
	if err != nil || h == nil {
		return nil, cmp.Or(err, error(bad))
	}
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	tail := v.tailOf(n)
	if tail.limit != anywhere {
		size = min(size, tail.limit) // Beyond it, an append may be under way.
	}
	return &sieve{walker: h.walk(f, s.path(segmentSuffix), size, ahead), badHeader: bad, tail: tail}, nil
}

// tailOf returns what is known of the end of segment n, without reading that.
func (v *inventory) tailOf(n int) ending {
	switch {
	case n+1 < len(v.segments):
		next := v.segments[n+1]
		end := ending{next: next.first, offset: next.base, limit: anywhere}
		if h, err := next.readHeader(v.fs); err == nil && !h.sparse {
			end.anchor = types.Position{Index: next.first - 1, Term: h.prevTerm}
		}
		return end
	case v.log != nil:
		last, end := v.written.last, v.written.end
		return ending{next: end.index, offset: end.offset, limit: end.position, anchor: types.Position{Index: last.Index, Term: last.Term}}
	}
	return ending{next: endless, offset: types.NoOffset, limit: anywhere}
}
