package seglog

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"highwater/internal/types"
)

// anywhere is the limit of a hole that may take any number of bytes.
const anywhere = -1

// hole is a run of entries that a segment should hold, and that cannot be read.
type hole struct {
	at   cursor     // of the first
	term types.Term // of the entry before
	ending
	// frame is set if the hole is one payload, whose header is intact.
	frame *frame
	cause *CorruptError
}

// ending is what the intact part of a log says about the end of a hole.
type ending struct {
	next   types.Index
	offset types.Offset // no record of the hole is at or after it; NoOffset if unknown
	limit  int64        // the position at which its frames must end
	// anchor is an entry that the log is known to have had, if possible at or after the hole's last.
	anchor types.Position
}

// sieve is a walker that goes on after damage.
type sieve struct {
	*walker
	tail      ending
	badHeader *CorruptError

	witnessed types.Index // the highest index that a frame says was synced
	unsound   bool        // the disk has refused a read
}

// asDamage sorts an error. A sector that the disk cannot read is as lost as one that fails its checksum.
func asDamage(err error, path string, position int64) (*CorruptError, error) {
	if bad, ok := errors.AsType[*CorruptError](err); ok {
		return bad, nil
	}
	if errors.Is(err, syscall.EIO) {
		return corrupt(path, position, "%v", syscall.EIO), nil
	}
	return nil, err
}

func (s *sieve) more() bool { return s.at.index < s.tail.next }

func (s *sieve) blame(err error, position int64) (*CorruptError, error) {
	s.unsound = s.unsound || errors.Is(err, syscall.EIO)
	return asDamage(err, s.path, position)
}

// nextFrame steps over an intact header and its payload, or over the hole up to the next such header.
func (s *sieve) nextFrame() (frame, *hole, error) {
	at, term := s.at, s.term
	f, err := s.next()
	switch {
	case err == nil && f.Index < s.tail.next:
		s.witnessed = max(s.witnessed, f.synced)
		return f, nil, nil
	case err == nil:
		s.at, s.term = at, term
		err = corrupt(s.path, at.position, "entry %d belongs to a later segment", f.Index)
	case at.position >= s.size && s.tail.next != endless:
		err = corrupt(s.path, at.position, "entries %d to %d are missing", at.index, s.tail.next-1)
	}
	h := &hole{at: at, term: term, ending: s.tail}
	if h.cause, err = s.blame(err, at.position); err != nil {
		return frame{}, nil, err
	}
	f, found, err := s.findFrame()
	if found {
		h.ending = ending{next: f.Index, offset: f.NextOffset, limit: f.position, anchor: types.Position{Index: f.Index, Term: f.Term}}
		s.at.position = f.position
	}
	s.at.index = h.next
	return frame{}, h, err
}

// findFrame looks for an intact header behind the bad one at s.at. That one's length cannot be
// trusted, so it tries every position. A checksum holds only where it was written.
func (s *sieve) findFrame() (frame, bool, error) {
	const sector = 512
	for position := s.at.position + 1; position+frameHeaderSize <= s.size; position++ {
		b, err := s.read(position, frameHeaderSize, s.ahead.limit)
		if errors.Is(err, errShort) {
			break
		}
		if err != nil {
			if _, err := s.blame(err, position); err != nil {
				return frame{}, false, err
			}
			position |= sector - 1
			continue
		}
		if b[13]|b[14]|b[15] != 0 { // The flags rule out most positions, at less cost than a checksum.
			continue
		}
		f, err := decodeFrame(b, s.salt, position)
		if err == nil && f.Index > s.at.index && f.Index < s.tail.next && s.at.admits(f.Header, s.term, true) == nil {
			return f, true, nil
		}
	}
	return frame{}, false, nil
}

// nextEntry is nextFrame, and also checks the payload.
func (s *sieve) nextEntry() (Entry, *hole, error) {
	at, term := s.at, s.term
	f, h, err := s.nextFrame()
	if h != nil || err != nil {
		return Entry{}, h, err
	}
	e, err := s.entry(f)
	if err == nil {
		return e, nil, nil
	}
	at.index = f.Index // A sparse segment is known to have nothing in between.
	h = &hole{at: at, term: term, frame: new(f), ending: ending{
		next: f.Index + 1, offset: f.NextOffset, limit: f.end(), anchor: types.Position{Index: f.Index, Term: f.Term},
	}}
	h.cause, err = s.blame(err, f.position)
	return Entry{}, h, err
}

// paceBytes is how much is read between two calls of a pace function.
const paceBytes = 256 << 10

// holes reads the rest of the segment, and tells pace of the bytes.
func (s *sieve) holes(pace func(bytes int) error) (found []hole, err error) {
	var paced int64
	for s.more() {
		_, h, err := s.nextEntry()
		if err != nil {
			return nil, err
		}
		if h != nil {
			found = append(found, *h)
		}
		if read := min(s.at.position, s.size) - paced; read >= paceBytes {
			if err := pace(int(read)); err != nil {
				return nil, err
			}
			paced += read
		}
	}
	reachesEnd := len(found) > 0 && found[len(found)-1].limit == anywhere
	if s.tail.limit == anywhere && s.at.position < s.size && !reachesEnd {
		found = append(found, hole{at: s.at, term: s.term, ending: s.tail, cause: corrupt(s.path, s.at.position, "it goes on after its last entry")})
	}
	return found, pace(int(s.size - paced))
}

// HolesError reports entries of which no replica gave a copy that could be trusted.
type HolesError struct {
	// Cause is the first damaged place.
	Cause *CorruptError
	// Offsets bound the records that are affected. Where a frame's header is lost, they take in the
	// batch that follows it, as only that header said where the one ends and the other starts.
	Offsets []types.OffsetRange
}

// Error implements error.
func (e *HolesError) Error() string {
	const most = 5
	var ranges []string
	for _, r := range e.Offsets[:min(most, len(e.Offsets))] {
		ranges = append(ranges, r.String())
	}
	if more := len(e.Offsets) - most; more > 0 {
		ranges = append(ranges, fmt.Sprintf("%d more ranges", more))
	}
	if e.Offsets[len(e.Offsets)-1].End == types.NoOffset {
		return fmt.Sprintf("the log has lost its end, and with it %s: %v", strings.Join(ranges, ", "), e.Cause)
	}
	return fmt.Sprintf("no good copy of %s can be had: %v", strings.Join(ranges, ", "), e.Cause)
}

// holesError returns the error for some holes, in order, leaving out offsets before the log start.
func holesError(holes []hole, logStart types.Offset) *HolesError {
	e := &HolesError{Cause: holes[0].cause}
	for _, h := range holes {
		r := types.OffsetRange{Start: h.at.offset, End: h.offset}
		if r.End > logStart || r.End == types.NoOffset {
			r.Start = max(r.Start, logStart)
		}
		if n := len(e.Offsets); n > 0 && e.Offsets[n-1].End >= r.Start {
			e.Offsets[n-1].End = r.End
		} else {
			e.Offsets = append(e.Offsets, r)
		}
	}
	return e
}
