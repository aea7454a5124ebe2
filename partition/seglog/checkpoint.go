package seglog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// Checkpoint is the state machine as it is after a committed entry.
type Checkpoint struct {
	Index types.Index
	Term  types.Term
	// State is opaque to the log.
	State []byte
}

func (c Checkpoint) encode() []byte {
	b := appendUint64s(preamble(checkpointMagic), uint64(c.Index), uint64(c.Term))
	return appendChecksum(append(b, c.State...))
}

func decodeCheckpoint(b []byte) (Checkpoint, error) {
	r, err := unwrap(checkpointMagic, b, 16)
	if err != nil {
		return Checkpoint{}, err
	}
	c := Checkpoint{Index: types.Index(r.uint64()), Term: types.Term(r.uint64())}
	c.State = slices.Clip(r)
	return c, nil
}

func readCheckpoint(fs vfs.FS, path string) (Checkpoint, error) {
	b, err := vfs.ReadFile(fs, path)
	if err != nil {
		return Checkpoint{}, err
	}
	c, err := decodeCheckpoint(b)
	if err != nil {
		return Checkpoint{}, blame(path, err)
	}
	if n, suffix := parseName(filepath.Base(path)); suffix != "" && c.Index+1 != n.first {
		return Checkpoint{}, corrupt(path, 0, "it is of entry %d, which is not the one before its segment", c.Index)
	}
	return c, nil
}

// absent reports whether err is about a file that the log can do without: missing or damaged.
func absent(err error) bool { return errors.Is(err, os.ErrNotExist) || isCorrupt(err) }

// Recovered returns the newest usable checkpoint that Open found.
func (l *Log) Recovered() (Checkpoint, bool) { return l.recovered, l.recovered.Index > 0 }

// SaveCheckpoint durably records the state after the committed entry c.Index. Later calls of Open
// read the log only from there on, and nothing up to there can be truncated. If a segment starts
// at c.Index+1, the checkpoint is kept with it as its base; otherwise it replaces an older one.
//
// It may run beside any other call. A failure does not poison the log, and it may be tried again.
func (l *Log) SaveCheckpoint(c Checkpoint) error {
	if c.Index == 0 {
		return nil // The state before the first entry is known without a file.
	}
	// Below the floor a checkpoint is of no use, and the floor may pass it at any time.
	if err := l.saveCheckpoint(c); err != nil && c.Index >= l.Floor().Index {
		return fmt.Errorf("checkpoint of %s at entry %d: %w", l.dir, c.Index, err)
	}
	return nil
}

func (l *Log) saveCheckpoint(c Checkpoint) error {
	h, err := l.Header(c.Index)
	if err != nil {
		return err
	}
	if h.Term != c.Term {
		return fmt.Errorf("the entry has term %d, not %d", h.Term, c.Term)
	}
	// The segment itself, so that a checkpoint never needs the journal to be true.
	if err := l.flushThrough(c.Index); err != nil {
		return err
	}

	l.saveMu.Lock()
	defer l.saveMu.Unlock()
	name, err := l.commit(c.Index)
	if err != nil || name == "" {
		return err
	}
	if err := l.storeIndexes(c.Index); err != nil {
		return err
	}
	return l.writeCheckpoint(name, c)
}

// writeCheckpoint needs saveMu.
func (l *Log) writeCheckpoint(name string, c Checkpoint) error {
	if err := vfs.WriteFileAtomic(l.fs, filepath.Join(l.dir, name), c.encode()); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saved = max(l.saved, c.Index)
	switch name {
	case recoveryName:
		l.loose.recovery = c.Index
	case spareName:
		l.loose.spare = c.Index
	default:
		l.segments[l.segmentOf(c.Index+1)].hasBase = true
	}
	return nil
}

// Saved returns the index of the newest checkpoint on disk, or 0.
func (l *Log) Saved() types.Index {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.saved
}

// commit shields the entries up to i from truncation. It returns the name for a checkpoint at i,
// or none if a saved one makes it useless.
func (l *Log) commit(i types.Index) (name string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return "", ErrClosed
	case i > l.synced.last.Index:
		return "", ErrNotFound
	}
	l.committed = max(l.committed, i)
	switch s := l.segments[l.segmentOf(i+1)]; {
	case s.first == i+1:
		return s.fileName(checkpointSuffix), nil
	case i > l.saved:
		return recoveryName, nil
	}
	return "", nil
}
