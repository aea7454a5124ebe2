package batch

import (
	"iter"

	"highwater/internal/types"
)

// Record is one record of a batch. A nil key or value is Kafka's null, which differs from empty.
type Record struct {
	Offset    types.Offset
	Timestamp types.Timestamp
	Key       []byte
	Value     []byte
	Headers   []Header
}

// Header is a named value that a producer attached to a record.
type Header struct {
	Key   string
	Value []byte
}

// Outline is a record without its value and headers, which can be of any size.
type Outline struct {
	Offset    types.Offset
	Timestamp types.Timestamp
	// Key is nil for Kafka's null. It is valid only until the next record is read.
	Key []byte
	// Tombstone says that the value is null. An empty one is not.
	Tombstone bool
}

func (r Record) outline() Outline { return Outline{r.Offset, r.Timestamp, r.Key, r.Value == nil} }

// Outlines is like Records, but holds no more than one key in memory.
func (b Batch) Outlines() iter.Seq2[Outline, error] {
	return func(yield func(Outline, error) bool) {
		for r, err := range b.records(keepKeys) {
			if !yield(r.outline(), err) {
				return
			}
		}
	}
}

// Records yields the records in order, and stops after the first error. Those of an uncompressed
// batch share memory with it.
func (b Batch) Records() iter.Seq2[Record, error] { return b.records(keepPayload) }

// FindTime returns the offset and timestamp of the first record whose timestamp is t or later, or
// NoOffset and NoTimestamp. It does not hold keys or values in memory.
func (b Batch) FindTime(t types.Timestamp) (types.Offset, types.Timestamp, error) {
	for r, err := range b.records(skipPayload) {
		if err != nil {
			return types.NoOffset, types.NoTimestamp, err
		}
		if r.Timestamp >= t {
			return r.Offset, r.Timestamp, nil
		}
	}
	return types.NoOffset, types.NoTimestamp, nil
}

func (b Batch) records(mode payloadMode) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		s, err := b.scan(0)
		if err != nil {
			yield(Record{}, err)
			return
		}
		defer s.close()
		for range b.RecordCount() {
			r := s.record(mode)
			if s.err != nil {
				yield(Record{}, s.err)
				return
			}
			if !yield(b.resolve(r), nil) {
				return
			}
		}
		if err := s.finish(); err != nil {
			yield(Record{}, err)
		}
	}
}

// resolve turns the deltas that a scanner read into the offset and time that a consumer sees.
func (b Batch) resolve(r Record) Record {
	r.Offset += b.BaseOffset()
	r.Timestamp += types.Timestamp(b.int64(baseTimestampAt))
	if b.attributes()&appendTimeFlag != 0 {
		r.Timestamp = b.MaxTimestamp()
	}
	return r
}
