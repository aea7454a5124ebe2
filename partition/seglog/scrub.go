package seglog

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// Scrubbed is the outcome of one step of a scrub.
type Scrubbed struct {
	// Next is where the scrub goes on, or 0 after the last segment.
	Next types.Index
	// Damage is the first bad place in the segment, which takes Salvage.Mend.
	Damage *CorruptError
	// Rebuilt lists damage to other files, which are whole again.
	Rebuilt []*CorruptError
}

// Scrub checks every checksum of the segment that holds entry from, or else the first, with its
// index and its base checkpoint. From 0 it also checks the files that belong to no segment. It reads
// from disk, tells pace of the bytes, and calls state for a checkpoint of the last entry applied
// if it must replace one.
//
// It may run beside any other call, and takes none of their work for damage.
func (l *Log) Scrub(from types.Index, state func() Checkpoint, pace func(bytes int) error) (Scrubbed, error) {
	s := scrubber{Log: l, state: state, pace: pace}
	if from == 0 {
		if err := errors.Join(s.checkMark(), s.checkManifest(), s.checkLoose(recoveryName), s.checkLoose(spareName)); err != nil {
			return s.Scrubbed, err
		}
	}
	for {
		if err := s.checkSegment(from); !errors.Is(err, errChanged) {
			return s.Scrubbed, err
		}
	}
}

type scrubber struct {
	*Log
	Scrubbed
	state func() Checkpoint
	pace  func(bytes int) error
}

func (s *scrubber) checkSegment(from types.Index) error {
	v, err := s.Salvage().inventory()
	if err != nil {
		return err
	}
	n := max(0, v.holding(from))
	seg, next := v.segments[n], v.tailOf(n).next
	if s.Next = 0; n+1 < len(v.segments) {
		s.Next = next
	}
	bad, reach, err := s.read(v, n)
	if err != nil {
		return err
	}
	if bad != nil {
		if err := v.check(seg, min(reach, next)); err != nil {
			return err
		}
		s.Damage = bad
	} else if err := s.checkIndex(view{segment: seg, next: next}); err != nil {
		return err
	}
	return s.checkBase(seg)
}

// read returns the first damage in segment n, and the entry before which that lies.
func (s *scrubber) read(v *inventory, n int) (bad *CorruptError, reach types.Index, err error) {
	seg := v.segments[n]
	sieve, err := v.sift(n, forPayloads)
	if err != nil {
		bad, err = asDamage(err, seg.path(segmentSuffix), 0)
		return bad, seg.first, err
	}
	defer sieve.close()
	holes, err := sieve.holes(s.pace)
	if err != nil || sieve.badHeader != nil || len(holes) == 0 {
		return sieve.badHeader, seg.first, err
	}
	return holes[0].cause, holes[0].at.index + 1, nil
}

// flaw sorts the error from reading a file. If it is missing, that is damage only if it is expected.
func flaw(err error, path string, expected bool) (*CorruptError, error) {
	switch {
	case !errors.Is(err, os.ErrNotExist):
		return asDamage(err, path, 0)
	case expected:
		return corrupt(path, 0, "the file is missing"), nil
	}
	return nil, nil
}

// rebuilt notes damage that is mended, unless err says otherwise.
func (s *scrubber) rebuilt(bad *CorruptError, err error) error {
	if err != nil {
		return errors.Join(errors.New(bad.Error()), err) // The damage is no segment's, so it does not stay a CorruptError.
	}
	s.Rebuilt = append(s.Rebuilt, bad)
	return nil
}

func (s *scrubber) checkMark() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.stopped != nil {
		return s.stopped
	}
	if err := s.sync(); err != nil { // Else another sync may be writing the mark.
		return err
	}
	path := filepath.Join(s.dir, markName)
	_, err := readMark(s.fs, path)
	bad, err := flaw(err, path, true)
	if bad == nil {
		return err
	}
	if err := vfs.WriteFileAtomic(s.fs, path, encodeMark(s.synced.last.Index)); err != nil {
		// A truncation would lower the file that has the name, and a crash might bring back the other.
		return s.rebuilt(bad, s.stop(err))
	}
	return s.rebuilt(bad, nil)
}

// settled runs f while no checkpoint is saved and no swap is under way.
func (s *scrubber) settled(f func() error) error {
	s.saveMu.Lock()
	defer s.saveMu.Unlock()
	if err := s.finishSwap(); err != nil {
		return err
	}
	return f()
}

func (s *scrubber) checkManifest() error {
	return s.settled(func() error {
		s.mu.RLock()
		want := manifest{start: s.segments[0].first, floor: s.floor, gone: countGone(s.segments[len(s.segments)-1], len(s.segments))}
		s.mu.RUnlock()
		path := filepath.Join(s.dir, manifestName)
		_, degraded, err := readManifest(s.fs, path)
		bad, err := flaw(err, path, want.floor.Index > 0)
		if bad = cmp.Or(bad, degraded); bad == nil {
			return err
		}
		return s.rebuilt(bad, vfs.WriteFileAtomic(s.fs, path, want.encode()))
	})
}

func (s *scrubber) checkIndex(v view) error {
	return s.settled(func() error {
		if !s.holds(v.segment) {
			return nil
		}
		if s.lacksIndexAfterSwap(v.segment) && s.rebuildIndex(v) {
			return nil
		}
		bad, err := s.readIndex(v)
		if bad == nil {
			return err
		}
		if !s.rebuildIndex(v) {
			err = errors.New("it cannot be rebuilt from its segment")
		}
		return s.rebuilt(bad, err)
	})
}

// lacksIndexAfterSwap reports whether a segment of the archive has had no index file since Open. That
// is no damage: a swap writes the index last, so a crash can come before.
func (s *scrubber) lacksIndexAfterSwap(seg *segment) bool {
	s.mu.RLock()
	unseen := !seg.index.loaded && seg.first <= s.floor.Index
	s.mu.RUnlock()
	if !unseen {
		return false
	}
	_, err := s.fs.Stat(seg.path(indexSuffix))
	return errors.Is(err, os.ErrNotExist)
}

// readIndex checks the slots that lookups use. Any beyond them may be torn.
func (s *scrubber) readIndex(v view) (*CorruptError, error) {
	s.mu.RLock()
	loaded, slots := v.segment.index.loaded, v.segment.index.stored
	s.mu.RUnlock()
	if loaded && slots == 0 {
		return nil, nil
	}
	path := v.segment.path(indexSuffix)
	b, err := vfs.ReadFile(s.fs, path)
	if err == nil {
		err = blame(path, checkPreamble(indexMagic, b))
	}
	if err != nil {
		return flaw(err, path, true)
	}
	var last cursor
	for n := 0; n < slots || !loaded && last.index < v.next; n++ {
		position, ok := slotPosition(n), false
		if position+slotSize <= int64(len(b)) {
			last, ok = decodeSlot(b[position:], v.segment.header.Load().salt, n)
		}
		if !ok {
			return corrupt(path, position, "slot %d is missing or fails its checksum", n), nil
		}
	}
	return nil, nil
}

func (s *scrubber) checkLoose(name string) error {
	index := &s.loose.recovery
	if name == spareName {
		index = &s.loose.spare
	}
	return s.checkCheckpoint(checkpointFile{loose: name}, func() bool { return *index > 0 }, func() { *index = 0 })
}

func (s *scrubber) checkBase(seg *segment) error {
	return s.checkCheckpoint(checkpointFile{index: seg.first - 1, base: seg}, func() bool { return seg.hasBase }, func() { seg.hasBase = false })
}

// checkCheckpoint puts the present state in the place of a damaged checkpoint. A later checkpoint
// serves every purpose of an earlier one, so a base that cannot hold that state simply goes.
// It calls expected and forget with mu held.
func (s *scrubber) checkCheckpoint(file checkpointFile, expected func() bool, forget func()) error {
	path := filepath.Join(s.dir, file.name())
	var bad *CorruptError
	var size int
	look := func() error {
		if bad = nil; file.base != nil && !s.holds(file.base) {
			return nil
		}
		c, err := readCheckpoint(s.fs, path)
		s.mu.RLock()
		defer s.mu.RUnlock()
		size = len(c.State)
		bad, err = flaw(err, path, expected())
		return err
	}
	if err := s.settled(look); err != nil {
		return err
	}
	if bad == nil {
		return s.pace(size)
	}

	found, now := bad, s.state()
	if err := s.SaveCheckpoint(now); err != nil {
		return s.rebuilt(found, err)
	}
	return s.rebuilt(found, s.settled(func() error {
		if err := look(); bad == nil { // The checkpoint just saved may have taken its place.
			return err
		}
		floor := s.Floor().Index
		if now.Index >= max(floor, 1) && (file.base == nil || file.index == now.Index) {
			return s.writeCheckpoint(file.name(), now)
		}
		if err := removeAll(s.fs, s.dir, []string{file.name()}); err != nil {
			return err
		}
		s.mu.Lock()
		forget()
		s.mu.Unlock()
		return errors.Join(s.fs.SyncDir(s.dir), s.keepSpare(floor))
	}))
}
