package seglog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

const (
	draftSuffix = ".draft"
	// draftBuffer is how much a draft gathers for one write.
	draftBuffer = 256 << 10
	// draftBacklog is how much it writes between syncs. On a journalling file system, the sync of an
	// append may have to wait for all of that.
	draftBacklog = 8 << 20
)

var errDraftUsed = errors.New("the draft has been used or discarded")

func newDraftID() uint64 { return random() | 1 } // Zero is none.

func draftName(id uint64) string { return fmt.Sprintf("%016x%s", id, draftSuffix) }

func isDraftName(name string) bool {
	digits, ok := strings.CutSuffix(name, draftSuffix)
	if !ok {
		return false
	}
	id, err := strconv.ParseUint(digits, 16, 64)
	return err == nil && name == draftName(id)
}

// Boundary is where a segment starts.
type Boundary struct {
	First types.Index
	Base  types.Offset
}

// Draft is a segment that is being written beside a log, for Replace or Install. It is no part of
// the log until then, and Open removes it. It is for one goroutine, and keeps one file open.
type Draft struct {
	segmentName
	fs            vfs.FS
	dir           string
	id            uint64
	salt          uint32
	indexInterval int64

	file    vfs.File // nil once it is sealed or discarded
	err     error    // why it takes no more
	buffer  []byte   // of the frames from written on
	written int64
	synced  int64

	at    cursor
	term  types.Term
	gaps  bool
	index sparseIndex
}

// NewDraft starts a segment in a log's directory. The log may be open or closed.
func NewDraft(fs vfs.FS, dir string, start Boundary) (*Draft, error) {
	return newDraft(fs, dir, segmentName{base: start.Base, first: start.First}, defaultIndexInterval)
}

func newDraft(fs vfs.FS, dir string, n segmentName, indexInterval int64) (*Draft, error) {
	if n.first == 0 || n.base < 0 {
		return nil, fmt.Errorf("a segment of %s cannot start at entry %d and offset %d", dir, n.first, n.base)
	}
	d := &Draft{
		segmentName: n, fs: fs, dir: dir, id: newDraftID(), salt: newSalt(), indexInterval: indexInterval,
		written: segmentHeaderSize, at: n.start(), index: emptyIndex(n),
	}
	var err error
	if d.file, err = fs.OpenFile(d.path(), os.O_RDWR|os.O_CREATE|os.O_EXCL); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Draft) path() string { return filepath.Join(d.dir, draftName(d.id)) }

// Add writes an entry behind the last. Indexes rise, with or without gaps, and terms and offsets do
// not fall. It does not keep Data. After a disk error the draft can only be discarded.
func (d *Draft) Add(e Entry) error {
	if d.err != nil {
		return d.err
	}
	err := e.complete()
	if err == nil {
		err = d.at.admits(e.Header, d.term, true)
	}
	if err != nil {
		return fmt.Errorf("add to a draft in %s: %w", d.dir, err)
	}
	d.err = d.add(e)
	return d.err
}

func (d *Draft) add(e Entry) error {
	d.index.note(d.at, d.indexInterval)
	d.buffer = frame{Header: e.Header, position: d.at.position, payloadSum: checksum(e.Data)}.appendTo(d.buffer, d.salt)
	d.gaps = d.gaps || e.Index != d.at.index || e.Kind == kindGap
	d.at, d.term = d.at.after(e.Header), e.Term
	if len(d.buffer)+e.Size < draftBuffer {
		d.buffer = append(d.buffer, e.Data...)
		return nil
	}
	if err := d.file.WriteAt(d.written, d.buffer, e.Data); err != nil {
		return err
	}
	if d.buffer, d.written = d.buffer[:0], d.at.position; d.written-d.synced < draftBacklog {
		return nil
	}
	d.synced = d.written
	return d.file.Sync()
}

// Size returns the bytes that the segment has so far.
func (d *Draft) Size() int64 { return d.at.position }

// Discard removes the draft. It does nothing once Replace or Install has been called with it.
func (d *Draft) Discard() {
	if d.file != nil {
		_ = d.close()
		_ = d.fs.Remove(d.path()) // If it stays, Open removes it.
	}
}

func (d *Draft) close() error {
	err := d.file.Close()
	d.file, d.buffer, d.err = nil, nil, errDraftUsed
	return err
}

// seal makes the draft a durable segment that the one named next can follow. It fills in the
// header's name and salt. If it succeeds, the file is the caller's.
func (d *Draft) seal(h segmentHeader, next segmentName) (*segment, error) {
	if d.err != nil {
		return nil, d.err
	}
	if err := d.reach(next, h.sparse); err != nil {
		return nil, err
	}
	h.segmentName, h.salt = d.segmentName, d.salt
	if d.err = d.flush(h); d.err != nil {
		return nil, d.err
	}
	if _, err := d.fs.Stat(d.path()); err != nil {
		return nil, fmt.Errorf("the draft is gone, as happens when the log is opened again: %w", err)
	}
	if err := d.close(); err != nil {
		return nil, err
	}
	s := newSegment(d.dir, h)
	s.size, s.index = d.at.position, d.index
	s.staged.Store(d.id)
	return s, nil
}

// reach ends the draft just before the next segment.
func (d *Draft) reach(next segmentName, sparse bool) error {
	switch {
	case !sparse && (d.gaps || d.at.index != next.first || d.at.offset != next.base):
		return errors.New("the draft lacks entries, which only a segment of the archive may")
	case d.first >= next.first || d.at.index > next.first || d.at.offset > next.base:
		return fmt.Errorf("the draft reaches entry %d and offset %d, but the next segment starts at entry %d and offset %d",
			max(d.first, d.at.index-1), d.at.offset, next.first, next.base)
	case d.at.index < next.first:
		gap := Header{Index: next.first - 1, Term: d.term, Kind: kindGap, NextOffset: d.at.offset, MaxTimestamp: types.NoTimestamp}
		if d.err = d.add(Entry{Header: gap}); d.err != nil {
			return d.err
		}
	}
	d.index.seal(d.at)
	return nil
}

func (d *Draft) flush(h segmentHeader) error {
	if len(d.buffer) > 0 {
		if err := d.file.WriteAt(d.written, d.buffer); err != nil {
			return err
		}
	}
	if err := d.file.WriteAt(0, h.encode()); err != nil {
		return err
	}
	return d.file.Sync()
}
