package journal

import (
	"errors"
	"fmt"
	"io"
	"os"

	"highwater/internal/vfs"
)

// Contents is what a journal holds.
type Contents struct {
	// Streams has the records that are not void, oldest first, by the name of their stream.
	Streams map[string][]Record
	// Flaws describes damage that the journal outlives.
	Flaws []string

	head head
	end  place
}

// Read returns the contents of a journal that is not in use, and changes nothing.
func Read(fs vfs.FS, path string) (Contents, error) {
	f, err := fs.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return Contents{}, err
	}
	defer f.Close()
	var c Contents
	if err = c.readHead(f); err == nil {
		err = c.readRecords(f, c.head.start, c.head.start+c.head.size, c.head.start)
	}
	if err != nil {
		return Contents{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// readHead prefers the first copy. They differ only if a crash came between their writes, and
// nothing relies on a new head before both are written.
func (c *Contents) readHead(f vfs.File) error {
	b := make([]byte, ringStart)
	if _, err := f.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	first, firstErr := decodeHead(b)
	second, secondErr := decodeHead(b[blockSize:])
	switch c.head = first; {
	case errors.Is(firstErr, errNewerFormat):
		return firstErr
	case firstErr != nil && secondErr != nil:
		return fmt.Errorf("%w: neither copy of its head is intact", secondErr)
	case firstErr != nil:
		c.head = second
		fallthrough
	case secondErr != nil:
		c.Flaws = append(c.Flaws, "one copy of its head is damaged")
	}
	size, err := f.Size()
	if want := int64(ringStart + c.head.size); err == nil && c.head.size > 0 && size < want {
		return fmt.Errorf("%w: it has %d bytes, not %d", ErrDamaged, size, want)
	}
	return err
}

// readRecords reads the ring between two places. The records before proven were committed.
func (c *Contents) readRecords(f vfs.File, from, to, proven place) error {
	s := stretch{salt: c.head.salt, from: from, bytes: make([]byte, to-from)}
	err := c.head.eachPart(from, s.bytes, func(position int64, part []byte) error {
		if n, err := f.ReadAt(part, position); n < len(part) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	var records []stored
	for c.end = from; ; {
		r, ok := s.record(c.end)
		if !ok {
			break
		}
		records, c.end, proven = append(records, r), r.end(), max(proven, r.batch)
	}
	// A crash tears only the last commit. So a flaw before the start of any commit is damage.
	if proven = max(proven, s.lastBatch(c.end)); c.end < proven {
		return fmt.Errorf("%w at byte %d", ErrDamaged, c.position(c.end))
	}
	c.Streams = map[string][]Record{}
	for _, r := range records {
		c.add(r, r.at < proven)
	}
	return nil
}

func (c *Contents) position(p place) place { return ringStart + p%c.head.size }

func (c *Contents) add(r stored, committed bool) {
	if committed && (r.mended || r.Data == nil) {
		c.Flaws = append(c.Flaws, fmt.Sprintf("the record of %q at byte %d is damaged", r.name, c.position(r.at)))
	}
	if len(r.Note) == 0 {
		delete(c.Streams, r.name)
	} else if committed || r.Data != nil {
		c.Streams[r.name] = append(c.Streams[r.name], r.Record)
	}
}

// stretch is a part of the ring, unrolled.
type stretch struct {
	salt  uint32
	from  place
	bytes []byte
}

type stored struct {
	header
	Record
	name   string
	mended bool
}

// record returns the record at a place, if its header and label can be had.
func (s stretch) record(at place) (r stored, ok bool) {
	b := s.bytes[at-s.from:]
	if len(b) < recordHeaderSize {
		return r, false
	}
	ok, headerMended := mendBit(b[:recordHeaderSize], func() (valid bool) {
		r.header, valid = decodeHeader(b, s.salt, at)
		return valid
	})
	if !ok || r.end()-at > place(len(b)) {
		return r, false
	}
	b = b[recordHeaderSize : r.end()-at]
	label, data := b[:r.nameSize+r.noteSize], b[r.nameSize+r.noteSize:]
	ok, labelMended := mendBit(label, func() bool { return checksum(label) == r.labelSum })
	r.name, r.Note, r.mended = string(label[:r.nameSize]), label[r.nameSize:], headerMended || labelMended
	if checksum(data) == r.dataSum {
		r.Data = data
	}
	return r, ok
}

// lastBatch returns the start of the last commit that has a header behind a place, or 0. No length
// can be trusted there, so it tries every byte.
func (s stretch) lastBatch(after place) (batch place) {
	for i := int(after-s.from) + 1; i+recordHeaderSize <= len(s.bytes); i++ {
		if at := s.from + place(i); place(le.Uint64(s.bytes[i:])) == at {
			if h, ok := decodeHeader(s.bytes[i:], s.salt, at); ok {
				batch = max(batch, h.batch)
			}
		}
	}
	return batch
}
