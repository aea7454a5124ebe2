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
			r.Offset += b.BaseOffset()
			r.Timestamp += types.Timestamp(b.int64(baseTimestampAt))
			if b.attributes()&appendTimeFlag != 0 {
				r.Timestamp = b.MaxTimestamp()
			}
			if !yield(r, nil) {
				return
			}
		}
		if err := s.finish(); err != nil {
			yield(Record{}, err)
		}
	}
}
