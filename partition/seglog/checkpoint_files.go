package seglog

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// looseCheckpoints are the indexes of the two checkpoints that belong to no segment, or 0.
type looseCheckpoints struct{ recovery, spare types.Index }

// checkpointFile is a checkpoint that should be on disk.
type checkpointFile struct {
	index types.Index
	base  *segment // or else
	loose string
}

func (f checkpointFile) name() string {
	if f.base != nil {
		return f.base.fileName(checkpointSuffix)
	}
	return f.loose
}

// checkpointFiles returns those at or after entry i, oldest first.
func (l *Log) checkpointFiles(i types.Index) (files []checkpointFile) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, s := range l.segments[l.segmentOf(i):] {
		if s.hasBase && s.first > i {
			files = append(files, checkpointFile{index: s.first - 1, base: s})
		}
	}
	for _, f := range []checkpointFile{{index: l.loose.recovery, loose: recoveryName}, {index: l.loose.spare, loose: spareName}} {
		if f.index >= max(i, 1) {
			files = append(files, f)
		}
	}
	slices.SortStableFunc(files, func(a, b checkpointFile) int { return cmp.Compare(a.index, b.index) })
	return files
}

// CheckpointFrom returns the oldest intact checkpoint at or after entry i, also within the archive,
// or ErrNotFound.
func (l *Log) CheckpointFrom(i types.Index) (Checkpoint, error) {
	return consistently(l, func(uint64) (Checkpoint, error) {
		c, _, err := l.firstIntact(l.checkpointFiles(i))
		return c, err
	})
}

func (l *Log) firstIntact(files []checkpointFile) (c Checkpoint, name string, err error) {
	for _, f := range files {
		if c, err := readCheckpoint(l.fs, filepath.Join(l.dir, f.name())); !absent(err) {
			return c, f.name(), err
		}
	}
	return Checkpoint{}, "", ErrNotFound
}

// keepSpare makes sure that two files hold a checkpoint at or after a floor. The archive cannot be
// replayed, so a log with only one would be lost to a single flipped bit. The caller holds saveMu.
func (l *Log) keepSpare(floor types.Index) error {
	files := l.checkpointFiles(floor)
	if floor == 0 || len(files) >= 2 {
		return nil
	}
	c, name, err := l.firstIntact(files)
	switch {
	case errors.Is(err, ErrNotFound):
		return fmt.Errorf("no checkpoint at entry %d or later is intact; save a newer one first", floor)
	case err != nil:
		return err
	case name == spareName:
		return l.writeCheckpoint(recoveryName, c)
	}
	return l.writeCheckpoint(spareName, c)
}

// newestCheckpoint returns the latest intact checkpoint, or one with index 0. A segment whose base
// it finds damaged counts as having none.
func (d *directory) newestCheckpoint(fs vfs.FS) (newest Checkpoint, loose looseCheckpoints, err error) {
	read := func(name string) types.Index {
		if err != nil || !d.has(name) {
			return 0
		}
		c, readErr := readCheckpoint(fs, d.locate(name))
		if !absent(readErr) {
			err = readErr
		}
		if c.Index > newest.Index {
			newest = c
		}
		return c.Index
	}
	loose = looseCheckpoints{recovery: read(recoveryName), spare: read(spareName)}
	for _, n := range slices.Backward(d.bases) {
		if n.first-1 <= newest.Index {
			break
		}
		if index, s := read(n.fileName(checkpointSuffix)), d.segmentAt(n.first); index == 0 && s != nil {
			s.hasBase = false
		}
	}
	return newest, loose, err
}

// checkRecoverable checks that the newest checkpoint spares a replica the replay of the archive.
func (d *directory) checkRecoverable(c Checkpoint) error {
	switch floor := d.manifest.floor; {
	case c.Index < floor.Index:
		return corrupt(d.join(recoveryName), 0, "no checkpoint at entry %d or later is intact, and the entries up to there cannot be replayed", floor.Index)
	case c.Index == floor.Index && c.Term != floor.Term:
		return corrupt(d.join(manifestName), 0, "entry %d has term %d, but its checkpoint has term %d", floor.Index, floor.Term, c.Term)
	}
	return nil
}
