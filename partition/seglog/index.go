package seglog

import (
	"errors"
	"io"
	"os"
	"slices"
	"sort"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

const (
	slotSize = 44
	// defaultIndexInterval is the least distance between slots, and about the most that a lookup skips.
	defaultIndexInterval = 64 << 10
)

// sparseIndex is a rising list of cursors into a segment, its slots. A sealed segment's last slot
// is its end. A slot stays in memory until a checkpoint covers its entry, and only then goes to
// the index file: so the file holds nothing that a truncation could make untrue.
type sparseIndex struct {
	// loaded is false for a segment older than the checkpoint, until its first lookup.
	loaded  bool
	stored  int      // the number of slots in the file
	last    cursor   // the last of those, or the segment's start
	pending []cursor // the slots after those
	// hopeless says that a rebuild met damage in the segment, and would meet it again.
	hopeless bool
}

func emptyIndex(n segmentName) sparseIndex { return sparseIndex{loaded: true, last: n.start()} }

func (x *sparseIndex) newest() cursor {
	if n := len(x.pending); n > 0 {
		return x.pending[n-1]
	}
	return x.last
}

// note gives the entry at c a slot if it is far enough from the one before.
func (x *sparseIndex) note(c cursor, interval int64) {
	if c.position-x.newest().position >= interval {
		x.pending = append(x.pending, c)
	}
}

func (x *sparseIndex) seal(end cursor) { x.pending = append(x.pending, end) }

// countPending returns how many pending slots, from the first, satisfy a condition.
func (x *sparseIndex) countPending(usable func(cursor) bool) int {
	return sort.Search(len(x.pending), func(i int) bool { return !usable(x.pending[i]) })
}

// atOrBefore is the condition for a slot from which a walk reaches entry i.
func atOrBefore(i types.Index) func(cursor) bool {
	return func(c cursor) bool { return c.index <= i }
}

func slotPosition(n int) int64 { return preambleSize + int64(n)*slotSize }

// appendSlot encodes slot number n. The segment's salt ties it to that very file.
func appendSlot(b []byte, c cursor, salt uint32, n int) []byte {
	start := len(b)
	b = appendUint64s(b, uint64(c.index), uint64(c.offset), uint64(c.position), uint64(c.maxTime), uint64(c.recordBytes))
	return le.AppendUint32(b, placedChecksum(salt, slotPosition(n), b[start:]))
}

func decodeSlot(b []byte, salt uint32, n int) (cursor, bool) {
	r := fields(b[:slotSize])
	c := cursor{
		index:       types.Index(r.uint64()),
		offset:      types.Offset(r.uint64()),
		position:    int64(r.uint64()),
		maxTime:     types.Timestamp(r.uint64()),
		recordBytes: int64(r.uint64()),
	}
	return c, r.uint32() == placedChecksum(salt, slotPosition(n), b[:slotSize-checksumSize]) && c.position > segmentHeaderSize
}

// indexFile is a segment's index file, open for lookups. Since the segment can always stand in
// for it, it reports every kind of failure alike, as "not ok".
type indexFile struct {
	vfs.File
	segment *segment
	slots   int
}

// openIndex needs the segment's header to be loaded.
func (s *segment) openIndex(fs vfs.FS) (x indexFile, ok bool) {
	f, err := fs.OpenFile(s.path(indexSuffix), os.O_RDONLY)
	if err != nil {
		return indexFile{}, false
	}
	b := make([]byte, preambleSize)
	size, err := f.Size()
	if err != nil || !readFull(f, b, 0) || checkPreamble(indexMagic, b) != nil {
		_ = f.Close()
		return indexFile{}, false
	}
	return indexFile{File: f, segment: s, slots: int((size - preambleSize) / slotSize)}, true
}

func readFull(r io.ReaderAt, b []byte, position int64) bool {
	n, _ := r.ReadAt(b, position)
	return n == len(b)
}

func (x indexFile) slot(n int) (c cursor, ok bool) {
	b := make([]byte, slotSize)
	if n < 0 || !readFull(x, b, slotPosition(n)) {
		return cursor{}, false
	}
	return decodeSlot(b, x.segment.header.Load().salt, n)
}

// search returns the last usable slot of the first n, or the segment's start, and how many slots
// lead up to it. A bad slot counts as unusable: the answer is then too early, but never wrong.
func (x indexFile) search(n int, usable func(cursor) bool) (best cursor, count int, ok bool) {
	best, ok = x.segment.start(), true
	count = sort.Search(n, func(i int) bool {
		c, intact := x.slot(i)
		if ok = ok && intact; !intact || !usable(c) {
			return true
		}
		best = c
		return false
	})
	return best, count, ok
}

// writeSlots makes slots durable in the index file, behind the first stored ones.
func (s *segment) writeSlots(fs vfs.FS, stored int, slots []cursor) error {
	var b []byte
	for i, c := range slots {
		b = appendSlot(b, c, s.header.Load().salt, stored+i)
	}
	if stored == 0 {
		return vfs.WriteFileAtomic(fs, s.path(indexSuffix), slices.Concat(preamble(indexMagic), b))
	}
	// If the file has vanished, this leaves a hole, which the next lookup finds and mends.
	f, err := fs.OpenFile(s.path(indexSuffix), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	if err = f.WriteAt(slotPosition(stored), b); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
