package seglog

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"highwater/internal/types"
)

// DropBefore deletes the segments before the one that starts at entry first, and raises the floor
// to at least first-1, which a saved checkpoint must cover. It is ErrNotFound if no segment starts
// there, and does nothing if the log starts there or later. It works on a full disk.
//
// It may run beside any other call, and a failure does not poison the log. If Start has moved in
// spite of an error, the next DropBefore, Replace or Open removes the files.
func (l *Log) DropBefore(first types.Index) error {
	l.saveMu.Lock()
	defer l.saveMu.Unlock()
	if err := l.dropBefore(first); err != nil {
		return fmt.Errorf("drop the segments of %s before entry %d: %w", l.dir, first, err)
	}
	return nil
}

func (l *Log) dropBefore(first types.Index) error {
	if err := l.finishSwap(); err != nil {
		return err
	}
	start, _ := l.Start()
	if first <= start {
		return nil
	}
	s, old, err := l.planSwap(start, first)
	if err != nil {
		return err
	}
	s.start = first
	// Without room for a spare, the drop goes first, since nothing else will make any.
	if err := l.keepSpare(s.floor.Index); err != nil && !isFull(err) {
		return err
	}
	if err = s.prepare(); isFull(err) {
		if err = l.removeIndexes(old); err == nil {
			err = s.prepare()
		}
	}
	if err != nil {
		return err
	}
	if err := l.applySwap(s, old); err != nil {
		return err
	}
	if err := l.keepSpare(s.floor.Index); !isFull(err) {
		return err
	}
	return nil
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// removeIndexes makes room for an intent. Should the segments stay after all, lookups rebuild them.
func (l *Log) removeIndexes(segments []*segment) error {
	if err := removeAll(l.fs, l.dir, fileNames(segments, indexSuffix)); err != nil {
		return err
	}
	return l.fs.SyncDir(l.dir) // A journalling file system hands the blocks out only after that.
}

func fileNames(segments []*segment, suffixes ...string) (names []string) {
	for _, s := range segments {
		for _, suffix := range suffixes {
			names = append(names, s.fileName(suffix))
		}
	}
	return names
}

// Replace puts a draft in the place of the sealed segments from its start up to the one that starts
// at entry next, and raises the floor to at least next-1, which a saved checkpoint must cover. If
// there is no segment at either place, it is ErrNotFound. It uses the draft up, even if it fails.
//
// It may run beside any other call, and a failure does not poison the log. After a disk error the
// log holds either the old segments or the new one.
func (l *Log) Replace(d *Draft, next types.Index) error {
	defer d.Discard()
	l.saveMu.Lock()
	defer l.saveMu.Unlock()
	if err := l.replace(d, next); err != nil {
		return fmt.Errorf("replace entries %d to %d of %s: %w", d.first, next-1, l.dir, err)
	}
	return nil
}

func (l *Log) replace(d *Draft, next types.Index) error {
	if err := l.finishSwap(); err != nil {
		return err
	}
	s, old, err := l.planSwap(d.first, next)
	if err != nil {
		return err
	}
	if old[0].base != d.base {
		return fmt.Errorf("the segment starts at offset %d, and the draft at %d: %w", old[0].base, d.base, ErrNotFound)
	}
	h, err := l.inherit(old[0])
	if err != nil {
		return err
	}
	if err := l.keepSpare(s.floor.Index); err != nil {
		return err
	}
	after := l.segmentAt(next).header.Load()
	h.span = after.ordinal - h.ordinal
	if _, err := s.addSegment(d, h, after.segmentName); err != nil {
		return err
	}
	s.gone--
	if err := s.prepare(); err != nil {
		s.abandon()
		return err
	}
	return l.applySwap(s, old)
}

// inherit starts the header of a segment that takes the place of old. If that has lost its own, the
// segment before it tells the ordinal.
func (l *Log) inherit(old *segment) (segmentHeader, error) {
	switch h, err := old.readHeader(l.fs); {
	case err == nil:
		return segmentHeader{ordinal: h.ordinal, created: h.created, sparse: true}, nil
	case !isCorrupt(err):
		return segmentHeader{}, err
	}
	h := segmentHeader{created: types.Timestamp(l.now().UnixMilli()), sparse: true}
	if before := l.segmentAt(old.first - 1); before != old {
		prev, err := before.readHeader(l.fs)
		if err != nil {
			return segmentHeader{}, err
		}
		h.ordinal = prev.nextOrdinal()
	}
	return h, nil
}

// segmentAt returns the last segment that starts at or before entry i, or else the first.
func (l *Log) segmentAt(i types.Index) *segment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.segments[l.segmentOf(i)]
}

// planSwap returns a swap that removes the segments from one start up to another, and those
// segments. They are committed, so they stay as they are while the caller holds saveMu.
func (l *Log) planSwap(from, next types.Index) (s *swap, old []*segment, err error) {
	l.mu.RLock()
	a, startsFrom := findSegment(l.segments, from)
	b, startsNext := findSegment(l.segments, next)
	switch {
	case !startsFrom || !startsNext || a >= b:
		err = ErrNotFound
	case l.saved < next-1:
		err = fmt.Errorf("the newest checkpoint is at entry %d; save one at entry %d or later first", l.saved, next-1)
	default:
		old = slices.Clone(l.segments[a:b])
		gone := countGone(l.segments[len(l.segments)-1], len(l.segments)-len(old))
		s = &swap{fs: l.fs, dir: l.dir, manifest: manifest{start: l.segments[0].first, floor: l.floor, gone: gone, from: from, next: next}}
	}
	l.mu.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	after, err := l.segmentAt(next).readHeader(l.fs)
	if err != nil {
		return nil, nil, err
	}
	s.raiseFloor(after)
	return s, old, nil
}

// applySwap carries out a prepared swap. Memory changes before the files, so that a reader that
// trips over those sees cuts change.
func (l *Log) applySwap(s *swap, old []*segment) error {
	s.doom(fileNames(old, segmentSuffix, indexSuffix, checkpointSuffix))
	l.mu.Lock()
	for _, seg := range old {
		l.size -= seg.size
	}
	for _, seg := range s.added {
		l.size, seg.hasBase = l.size+seg.size, old[0].hasBase
	}
	n := l.segmentOf(s.from)
	l.segments = slices.Replace(l.segments, n, n+len(old), s.added...)
	l.floor = s.floor
	l.cache.dropThrough(l.floor.Index)
	l.cuts++
	l.mu.Unlock()

	l.unfinished = s
	return l.finishSwap()
}

// finishSwap brings the files up to date with memory. The caller holds saveMu.
func (l *Log) finishSwap() error {
	if _, closed := l.generation(); closed {
		return ErrClosed
	}
	s := l.unfinished
	if s == nil {
		return nil
	}
	if err := s.finish(); err != nil {
		return err
	}
	l.unfinished = nil
	for _, seg := range s.added {
		_ = l.storeSlots(seg, s.next) // On a full disk the slots serve from memory until a checkpoint stores them.
	}
	return nil
}
