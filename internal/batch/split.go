package batch

import (
	"encoding/binary"
	"iter"
	"slices"

	"highwater/internal/types"
)

// Split yields the batches that lie one after the other in data, checked as by Parse, and stops
// after the first error. They share memory with data.
func Split(data []byte) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		for rest := data; len(rest) > 0; {
			size := int64(len(rest))
			if size >= headerSize {
				size = min(size, max(int64(Batch(rest).int32(lengthAt))+leaderEpochAt, headerSize))
			}
			b, err := Parse(rest[:size:size])
			if !yield(b, err) || err != nil {
				return
			}
			rest = rest[size:]
		}
	}
}

// Clip returns the batch with only its records from start up to end, which must be above its base
// offset. The result covers no offset from end on. It is b itself if that lies within the two.
func (b Batch) Clip(start, end types.Offset) (Batch, error) {
	if b.BaseOffset() >= start && b.NextOffset() <= end {
		return b, nil
	}
	out, err := b.Filter(func(r Outline) bool { return r.Offset >= start && r.Offset < end })
	if err != nil || out.NextOffset() <= end {
		return out, err
	}
	out = slices.Clone(out)
	binary.BigEndian.PutUint32(out[lastOffsetDeltaAt:], uint32(end-1-out.BaseOffset()))
	return out.seal(out.RecordCount(), out.MaxTimestamp()), nil
}
