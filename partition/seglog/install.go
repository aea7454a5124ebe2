package seglog

import (
	"errors"
	"fmt"
	"time"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// Install gives a closed log a new end, or starts a log with it. The draft covers the entries from
// its start through c.Index, c becomes the floor and the recovery point, and appends go on at
// nextOffset. With keep, the log's entries before the draft's start stay: it must have them all,
// and they must be committed. All its other entries go.
//
// It refuses a checkpoint older than the log's own, and uses the draft up, even if it fails. After
// a crash or a disk error, Open finds either the old log or the new.
func Install(fs vfs.FS, dir string, d *Draft, c Checkpoint, nextOffset types.Offset, keep bool) error {
	defer d.Discard()
	if err := install(fs, dir, d, c, segmentName{base: nextOffset, first: c.Index + 1}, keep); err != nil {
		return fmt.Errorf("install entries %d to %d in %s: %w", d.first, c.Index, dir, err)
	}
	return nil
}

func install(fs vfs.FS, dir string, d *Draft, c Checkpoint, tail segmentName, keep bool) error {
	switch {
	case d.err != nil:
		return d.err
	case c.Index == 0 || d.at.index > tail.first || d.at.offset > tail.base || d.term > c.Term:
		return fmt.Errorf("a checkpoint of term %d at offset %d cannot follow a draft that reaches entry %d, term %d and offset %d",
			c.Term, tail.base, d.at.index-1, d.term, d.at.offset)
	}
	s, found, err := beginOffline(fs, dir)
	if err != nil {
		return err
	}
	own, _, err := found.newestCheckpoint(fs)
	if err != nil {
		return err
	}
	if newest := max(own.Index, s.floor.Index); newest > c.Index {
		return fmt.Errorf("the log has a checkpoint at entry %d already", newest)
	}

	in := installation{swap: s, created: types.Timestamp(time.Now().UnixMilli())}
	s.start, s.next, s.floor = d.first, endless, floorAt(c.Index, c.Term, tail.base)
	if keep && found.manifest.start < d.first {
		err = in.keepHead(d, tail)
	}
	if err == nil {
		err = in.addEnd(d, c, tail)
	}
	if err != nil {
		s.abandon()
		return err
	}
	return s.runOffline()
}

// installation gathers the segments of the new log, oldest first.
type installation struct {
	*swap
	created  types.Timestamp
	segments int
	ordinal  uint64 // of the next
}

func (in *installation) add(d *Draft, h segmentHeader, next segmentName) error {
	h.ordinal, h.span = in.ordinal, 1
	in.ordinal, in.segments = in.ordinal+1, in.segments+1
	_, err := in.addSegment(d, h, next)
	return err
}

// keepHead keeps the log's entries before the draft.
func (in *installation) keepHead(d *Draft, tail segmentName) (err error) {
	l, err := open(in.dir, Options{FS: in.fs, indexInterval: d.indexInterval}, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	if last := l.Last().Index; last < d.first-1 {
		return fmt.Errorf("the log ends at entry %d, so it has not all those before the draft", last)
	}
	if l.Last().Index == d.first-1 {
		if err := l.Roll(); err != nil {
			return err
		}
	}
	next := d.segmentName
	if d.first == tail.first {
		next = tail
	}
	// The segment at the seam stays as it is if it ends there. Otherwise its head is copied.
	n, aligned := findSegment(l.segments, d.first)
	seam := l.view(n - 1)
	h, err := seam.segment.readHeader(l.fs)
	if err != nil {
		return err
	}
	in.start = l.segments[0].first
	if aligned && l.segments[n].base == next.base {
		in.from, in.segments, in.ordinal = d.first, n, h.nextOrdinal()
		return l.storeIndexes(d.first)
	}
	in.from, in.segments, in.ordinal = h.first, n-1, h.ordinal
	if err := l.storeIndexes(h.first); err != nil {
		return err
	}
	return in.copyHead(l, h, next)
}

func (in *installation) copyHead(l *Log, h *segmentHeader, next segmentName) error {
	head, err := newDraft(in.fs, in.dir, h.segmentName, l.indexInterval)
	if err != nil {
		return err
	}
	defer head.Discard()
	for from := h.first; from < next.first; {
		run, err := l.Stored(from, next.first-1, draftBuffer)
		if err != nil {
			return err
		}
		for _, e := range run.Entries {
			if err := head.Add(e); err != nil {
				return err
			}
		}
		from = run.Next
	}
	return in.add(head, segmentHeader{created: h.created, sparse: true}, next)
}

// addEnd adds the draft, an empty segment for appends, and the files that describe the log's end.
func (in *installation) addEnd(d *Draft, c Checkpoint, tail segmentName) error {
	if d.first < tail.first {
		if err := in.add(d, segmentHeader{created: in.created, sparse: true}, tail); err != nil {
			return err
		}
	}
	h := segmentHeader{segmentName: tail, ordinal: in.ordinal, span: 1, prevTerm: c.Term, created: in.created, salt: newSalt()}
	in.gone = in.ordinal - uint64(in.segments)
	checkpoint := c.encode()
	for _, file := range []struct {
		name string
		data []byte
	}{
		{tail.fileName(segmentSuffix), h.encode()},
		{tail.fileName(checkpointSuffix), checkpoint},
		{recoveryName, checkpoint},
		{markName, encodeMark(c.Index)},
	} {
		if err := in.addFile(file.name, file.data); err != nil {
			return err
		}
	}
	return nil
}
