package seglog

import (
	"errors"
	"path/filepath"

	"highwater/internal/types"
)

// This file decides what is whole, what is torn and what is damaged. Open and Scan both ask it,
// so that `verify` and a starting node cannot disagree.

// replay hands visit every entry from w.at to the end of the file, with its place. After a bad
// frame it returns a *CorruptError, and w.at is the place of that frame.
func (w *walker) replay(visit func(cursor, Entry) error) error {
	for w.at.position < w.size {
		at := w.at
		f, err := w.next()
		if err != nil {
			return err
		}
		e := Entry{Header: f.Header}
		if f.Index > w.applied || f.end() > w.size {
			if e, err = w.entry(f); err != nil {
				w.at = at
				return err
			}
		}
		if err := visit(at, e); err != nil {
			return err
		}
	}
	return nil
}

// replaySealed replays a segment that another follows. It was synced, so any flaw is damage.
func (w *walker) replaySealed(next segmentName, visit func(cursor, Entry) error) error {
	if err := w.replay(visit); err != nil {
		return err
	}
	switch {
	case w.at.index < next.first:
		return corrupt(w.path, w.at.position, "entries %d to %d are missing", w.at.index, next.first-1)
	case w.at.index > next.first || w.at.offset > next.base || w.at.offset < next.base && !w.sparse:
		return corrupt(w.path, w.at.position, "it ends before entry %d and offset %d, where %s does not start",
			w.at.index, w.at.offset, next.fileName(segmentSuffix))
	}
	return nil
}

// replayLast replays the last segment, whose entries up to synced are known to have been durable.
// If it returns nil, the bytes from w.at to the end of the file are a torn tail.
func (w *walker) replayLast(synced types.Index, visit func(cursor, Entry) error) error {
	err := w.replay(visit)
	if err == nil && w.at.index <= synced {
		return corrupt(w.path, w.at.position, "entries %d to %d were synced, and are missing", w.at.index, synced)
	}
	bad, ok := errors.AsType[*CorruptError](err)
	if !ok || !bad.mayBeTorn || w.at.index <= synced {
		return err
	}
	witnessed, err := w.witnessed()
	if witnessed {
		return bad
	}
	return err
}

// witnessed reports whether some frame behind the bad one at w.at was written after that one was
// synced. The bad frame's length cannot be trusted, so it tries every position.
func (w *walker) witnessed() (bool, error) {
	for position := w.at.position + 1; position+frameHeaderSize <= w.size; position++ {
		b, err := w.read(position, frameHeaderSize, w.ahead.limit)
		if err != nil {
			return false, err
		}
		// Among millions of positions a checksum can match by chance; a known type and a
		// sensible index as well cannot.
		f, err := decodeFrame(b, w.salt, position)
		if err == nil && w.at.index <= f.synced && f.synced < f.Index {
			return true, nil
		}
	}
	return false, nil
}

// checkFollows checks a segment's header against the term of the entry before it.
func (s *segment) checkFollows(term types.Term) error {
	if h := s.header.Load(); h.prevTerm != term {
		return corrupt(s.path(segmentSuffix), 0, "it follows term %d, but the segment before ends in term %d", h.prevTerm, term)
	}
	return nil
}

// checkDense checks the header of a segment above the floor.
func (s *segment) checkDense() error {
	if s.header.Load().sparse {
		return corrupt(filepath.Join(s.dir, manifestName), 0, "it is missing or out of date: %s was rewritten, but lies above the floor",
			s.fileName(segmentSuffix))
	}
	return nil
}

// checkEntry checks the checkpoint against an entry, if that is the one it names.
func (c Checkpoint) checkEntry(path string, at cursor, h Header) error {
	if h.Index == c.Index && h.Term != c.Term {
		return corrupt(path, at.position, "entry %d has term %d, but its checkpoint has term %d", h.Index, h.Term, c.Term)
	}
	return nil
}
