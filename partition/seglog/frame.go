package seglog

import (
	"fmt"

	"highwater/internal/types"
)

const frameHeaderSize = 56

// frame is an entry's header as a segment stores it. The payload follows it.
type frame struct {
	Header
	position   int64
	payloadSum uint32
	// synced is the highest index that was durable when the frame was written. It tells recovery
	// that a bad frame further back is damage and no torn write.
	synced types.Index
}

func (f frame) payloadPosition() int64 { return f.position + frameHeaderSize }
func (f frame) end() int64             { return f.payloadPosition() + int64(f.Size) }

func (f frame) appendTo(b []byte, salt uint32) []byte {
	start := len(b)
	b = le.AppendUint32(b, 0)
	b = le.AppendUint32(b, uint32(f.Size))
	b = le.AppendUint32(b, f.payloadSum)
	b = le.AppendUint32(b, uint32(f.Kind)) // The upper three bytes are flags; none is defined.
	b = appendUint64s(b, uint64(f.Index), uint64(f.Term), uint64(f.NextOffset), uint64(f.MaxTimestamp), uint64(f.synced))
	le.PutUint32(b[start:], placedChecksum(salt, f.position, b[start+checksumSize:]))
	return b
}

// decodeFrame returns errChecksum unless b starts with a header that was written at this position.
func decodeFrame(b []byte, salt uint32, position int64) (frame, error) {
	r := fields(b[:frameHeaderSize])
	sum, size, payloadSum, tag := r.uint32(), r.uint32(), r.uint32(), r.uint32()
	// Zeros are refused by rule and not by luck, since holes and preallocated space are full of them.
	if Kind(tag) == 0 || sum != placedChecksum(salt, position, b[checksumSize:frameHeaderSize]) {
		return frame{}, errChecksum
	}
	if !Kind(tag).known() && Kind(tag) != kindGap || tag>>8 != 0 || size > MaxEntryBytes {
		return frame{}, fmt.Errorf("a frame of type %#x and %d bytes: %w", tag, size, errNewerFormat)
	}
	return frame{
		Header: Header{
			Index:        types.Index(r.uint64()),
			Term:         types.Term(r.uint64()),
			Kind:         Kind(tag),
			NextOffset:   types.Offset(r.uint64()),
			MaxTimestamp: types.Timestamp(r.uint64()),
			Size:         int(size),
		},
		position:   position,
		payloadSum: payloadSum,
		synced:     types.Index(r.uint64()),
	}, nil
}

// cursor is the place before an entry. All its fields rise together along a segment. In a sparse
// segment, the entry's index may be above the cursor's.
type cursor struct {
	index    types.Index
	offset   types.Offset
	position int64
	// maxTime is the latest time of a record in the segment before this place.
	maxTime types.Timestamp
	// recordBytes is the size of the frames of records in the segment before this place.
	recordBytes int64
}

// after returns the place behind the entry h, which stands at c.
func (c cursor) after(h Header) cursor {
	size := frameHeaderSize + int64(h.Size)
	c.index, c.offset, c.position = h.Index+1, h.NextOffset, c.position+size
	if h.Kind == KindRecords {
		c.maxTime = max(c.maxTime, h.MaxTimestamp)
		c.recordBytes += size
	}
	return c
}

// admits checks that h can stand at c, behind an entry of the given term.
func (c cursor) admits(h Header, term types.Term, sparse bool) error {
	switch {
	case h.Index < c.index, h.Index > c.index && !sparse:
		return fmt.Errorf("entry %d stands where entry %d belongs", h.Index, c.index)
	case h.Kind == kindGap && !sparse:
		return fmt.Errorf("entry %d is marked as removed, in a segment that is not sparse", h.Index)
	case h.Term < term:
		return fmt.Errorf("entry %d goes back from term %d to %d", h.Index, term, h.Term)
	case h.NextOffset < c.offset:
		return fmt.Errorf("entry %d goes back from offset %d to %d", h.Index, c.offset, h.NextOffset)
	}
	return nil
}
