package seglog

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync/atomic"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

const segmentHeaderSize = 60

// segmentHeader starts a segment file, and never changes.
type segmentHeader struct {
	segmentName
	// ordinal counts the log's segments from 0. Two headers so show a gap anywhere between them.
	ordinal  uint64
	prevTerm types.Term
	created  types.Timestamp
	salt     uint32
}

func (h segmentHeader) encode() []byte {
	b := appendUint64s(preamble(segmentMagic),
		uint64(h.base), uint64(h.first), h.ordinal, uint64(h.prevTerm), uint64(h.created))
	return appendChecksum(le.AppendUint32(b, h.salt))
}

func decodeSegmentHeader(b []byte) (segmentHeader, error) {
	r, err := unwrap(segmentMagic, b[:min(len(b), segmentHeaderSize)], segmentHeaderSize-preambleSize-checksumSize)
	if err != nil {
		return segmentHeader{}, err
	}
	return segmentHeader{
		segmentName: segmentName{base: types.Offset(r.uint64()), first: types.Index(r.uint64())},
		ordinal:     r.uint64(),
		prevTerm:    types.Term(r.uint64()),
		created:     types.Timestamp(r.uint64()),
		salt:        r.uint32(),
	}, nil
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

	// Guarded by Log.mu.
	size  int64 // up to the end of the last entry that readers may see
	index sparseIndex
}

func (s *segment) path(suffix string) string { return filepath.Join(s.dir, s.fileName(suffix)) }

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
