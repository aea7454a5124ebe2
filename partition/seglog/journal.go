package seglog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"highwater/internal/journal"
	"highwater/internal/types"
	"highwater/internal/vfs"
)

// journalLimit is the most bytes that one sync copies to the journal. Beyond it, writing them twice
// costs more than a sync of the segment does.
const journalLimit = 64 << 10

// A log's stream in the journal has the name of its directory. Each record holds the frames of one
// sync, and its note is an extent.
type extent struct {
	segmentName
	salt     uint32 // tells the segment from any other that has had its name
	position int64
	last     types.Index
}

const extentSize = 36

func (e extent) encode() []byte {
	b := le.AppendUint32(make([]byte, 0, extentSize), e.salt)
	return appendUint64s(b, uint64(e.base), uint64(e.first), uint64(e.position), uint64(e.last))
}

func decodeExtent(note []byte) (extent, error) {
	if len(note) != extentSize {
		return extent{}, fmt.Errorf("a note of %d bytes in the journal: %w", len(note), errNewerFormat)
	}
	r := fields(note)
	return extent{
		salt:        r.uint32(),
		segmentName: segmentName{base: types.Offset(r.uint64()), first: types.Index(r.uint64())},
		position:    int64(r.uint64()),
		last:        types.Index(r.uint64()),
	}, nil
}

// Replayer returns the journal.Options.Replay for the logs whose directories are in root.
func Replayer(fs vfs.FS, root string) func(string, []journal.Record) error {
	return func(name string, records []journal.Record) error {
		if name != filepath.Base(name) || !filepath.IsLocal(name) {
			return fmt.Errorf("%w: %q is no directory's name", journal.ErrDamaged, name)
		}
		return restore(fs, filepath.Join(root, name), records)
	}
}

// Replayed returns a view, for Scan, of the files as a replay of the journal will leave them.
func Replayed(fs vfs.FS, root string, c journal.Contents) (vfs.FS, error) {
	view := vfs.Overlay(fs)
	for name, records := range c.Streams {
		if err := Replayer(view, root)(name, records); err != nil {
			return nil, err
		}
	}
	return view, nil
}

// restore writes the records to their segments, and then has the mark vouch for them all. So Open
// finds damage wherever a segment or a record was lost, and the log does not pass for a shorter one.
func restore(fs vfs.FS, dir string, records []journal.Record) error {
	switch exists, err := Exists(fs, dir); {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil || !exists:
		return err
	}
	extents := make([]extent, len(records))
	for n, r := range records {
		var err error
		if extents[n], err = decodeExtent(r.Note); err != nil {
			return err
		}
	}
	for from, n := 0, 1; n <= len(extents); n++ {
		if n == len(extents) || extents[n].segmentName != extents[from].segmentName {
			if err := restoreSegment(fs, dir, extents[from:n], records[from:n]); err != nil {
				return err
			}
			from = n
		}
	}
	return raiseMark(fs, dir, extents[len(extents)-1].last)
}

// restoreSegment leaves alone a segment that a swap has removed or replaced, or that is ruined.
func restoreSegment(fs vfs.FS, dir string, extents []extent, records []journal.Record) error {
	s := &segment{segmentName: extents[0].segmentName, dir: dir}
	f, err := fs.OpenFile(s.path(segmentSuffix), os.O_RDWR)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close() // Its sync reports all that can go wrong.
	b := make([]byte, segmentHeaderSize)
	if _, err := f.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	h, err := decodeSegmentHeader(b)
	if err != nil {
		h, err = mendSegmentHeader(b)
	}
	if err != nil || h.salt != extents[0].salt {
		return nil //nolint:nilerr // Open names the damage.
	}
	// It writes even bytes that seem to be there, since a failed sync leaves them readable.
	var run [][]byte
	var start, end int64
	for n, r := range records {
		if extents[n].position != end {
			err = cmp.Or(err, f.WriteAt(start, run...))
			run, start = nil, extents[n].position
		}
		run, end = append(run, r.Data), extents[n].position+int64(len(r.Data))
	}
	return cmp.Or(err, f.WriteAt(start, run...), f.Sync())
}
