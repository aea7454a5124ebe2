package seglog

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

const (
	segmentHeaderSize = 72
	flagSparse        = 1
)

// segmentHeader starts a segment file, and never changes.
type segmentHeader struct {
	segmentName
	// ordinal counts the segments that the log has ever rolled, from 0, and span says for how many of
	// them this one stands. So a segment that is lost leaves a gap, and one that was merged does not.
	ordinal, span uint64
	prevTerm      types.Term // 0 if sparse
	created       types.Timestamp
	// sparse says that entries, or records within them, may have been removed.
	sparse bool
	salt   uint32
}

func (h segmentHeader) nextOrdinal() uint64 { return h.ordinal + h.span }

func (h segmentHeader) encode() []byte {
	var flags uint32
	if h.sparse {
		flags = flagSparse
	}
	b := appendUint64s(preamble(segmentMagic),
		uint64(h.base), uint64(h.first), h.ordinal, h.span, uint64(h.prevTerm), uint64(h.created))
	return appendChecksum(le.AppendUint32(le.AppendUint32(b, flags), h.salt))
}

func decodeSegmentHeader(b []byte) (segmentHeader, error) {
	r, err := unwrap(segmentMagic, b[:min(len(b), segmentHeaderSize)], segmentHeaderSize-preambleSize-checksumSize)
	if err != nil {
		return segmentHeader{}, err
	}
	h := segmentHeader{
		segmentName: segmentName{base: types.Offset(r.uint64()), first: types.Index(r.uint64())},
		ordinal:     r.uint64(),
		span:        r.uint64(),
		prevTerm:    types.Term(r.uint64()),
		created:     types.Timestamp(r.uint64()),
	}
	flags := r.uint32()
	if flags&^flagSparse != 0 {
		return segmentHeader{}, fmt.Errorf("segment flags %#x: %w", flags, errNewerFormat)
	}
	h.sparse, h.salt = flags == flagSparse, r.uint32()
	return h, nil
}

func readSegmentHeader(f vfs.File, path string) (segmentHeader, error) {
	b := make([]byte, segmentHeaderSize)
	n, err := f.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return segmentHeader{}, err
	}
	h, err := decodeSegmentHeader(b[:n])
	return h, blame(path, err)
}

// segmentName is where a segment starts. The index is needed, as a segment may hold no records.
type segmentName struct {
	base  types.Offset
	first types.Index
}

func (n segmentName) fileName(suffix string) string {
	return fmt.Sprintf("%020d-%020d%s", n.base, n.first, suffix)
}

func (n segmentName) start() cursor {
	return cursor{index: n.first, offset: n.base, position: segmentHeaderSize, maxTime: types.NoTimestamp}
}

// segment is what memory holds of a segment file: a fixed amount, once a checkpoint covers it.
type segment struct {
	segmentName
	dir    string
	header atomic.Pointer[segmentHeader] // nil until the file is first opened
	staged atomic.Uint64                 // the draft that the file may still be named after, until its swap is finished

	// Guarded by Log.mu.
	size    int64 // up to the end of the last entry that readers may see
	index   sparseIndex
	hasBase bool // a base checkpoint is on disk
}

func newSegment(dir string, h segmentHeader) *segment {
	s := &segment{segmentName: h.segmentName, dir: dir, size: segmentHeaderSize, index: emptyIndex(h.segmentName)}
	s.header.Store(&h)
	return s
}

func newSalt() uint32 { return uint32(random()) }

func random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return le.Uint64(b[:])
}

func (s *segment) path(suffix string) string { return filepath.Join(s.dir, s.fileName(suffix)) }

// open opens the file for reading. A swap may rename it meanwhile, so the old name comes first.
func (s *segment) open(fs vfs.FS) (vfs.File, error) {
	if id := s.staged.Load(); id != 0 {
		if f, err := fs.OpenFile(filepath.Join(s.dir, draftName(id)), os.O_RDONLY); !errors.Is(err, os.ErrNotExist) {
			return f, err
		}
	}
	f, err := fs.OpenFile(s.path(segmentSuffix), os.O_RDONLY)
	if errors.Is(err, os.ErrNotExist) {
		return nil, corrupt(s.path(segmentSuffix), 0, "the file is missing")
	}
	return f, err
}

// readHeader returns the segment's header, and opens the file only the first time.
func (s *segment) readHeader(fs vfs.FS) (*segmentHeader, error) {
	if h := s.header.Load(); h != nil {
		return h, nil
	}
	f, err := s.open(fs)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return s.loadHeader(f)
}

// loadHeader returns the segment's header, from its open file f the first time.
func (s *segment) loadHeader(f vfs.File) (*segmentHeader, error) {
	if h := s.header.Load(); h != nil {
		return h, nil
	}
	path := s.path(segmentSuffix)
	h, err := readSegmentHeader(f, path)
	if err != nil {
		return nil, err
	}
	if h.segmentName != s.segmentName {
		return nil, corrupt(path, 0, "its header is that of %s", h.fileName(segmentSuffix))
	}
	s.header.Store(&h)
	return &h, nil
}
