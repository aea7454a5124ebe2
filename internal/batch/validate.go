package batch

import (
	"fmt"

	"highwater/internal/types"
)

// Limits bounds a batch. A zero field sets no limit.
type Limits struct {
	// MaxBytes bounds the batch as it was sent: the topic's max.message.bytes.
	MaxBytes int64
	// MaxDecompressedBytes bounds the records of a compressed batch.
	MaxDecompressedBytes int64
}

// Validate checks a batch from a producer, down to each record, so that every consumer can decode
// what is stored. Time lookups rely on the header's timestamp type and maximum, so Validate sets
// them from the records, in place. It allocates nothing for an uncompressed batch.
func Validate(raw []byte, limits Limits) (Batch, error) {
	b, err := Parse(raw)
	if err != nil {
		return nil, err
	}
	if limits.MaxBytes > 0 && int64(len(b)) > limits.MaxBytes {
		return nil, fmt.Errorf("%w: it has %d bytes, and the topic's max.message.bytes is %d", ErrTooLarge, len(b), limits.MaxBytes)
	}
	if err := b.Verify(); err != nil {
		return nil, err
	}
	if err := b.validateHeader(); err != nil {
		return nil, err
	}
	maxTimestamp, err := b.validateRecords(limits.MaxDecompressedBytes)
	if err != nil {
		return nil, err
	}
	b.setTime(b.attributes()&^appendTimeFlag, maxTimestamp)
	return b, nil
}

// Verify checks the batch's checksum, and changes nothing.
func (b Batch) Verify() error {
	if stored, actual := uint32(b.int32(checksumAt)), b.checksum(); stored != actual {
		return fmt.Errorf("%w: its checksum is %08x, and its bytes give %08x", ErrCorrupt, stored, actual)
	}
	return nil
}

func (b Batch) validateHeader() error {
	count, lastDelta := b.RecordCount(), b.int32(lastOffsetDeltaAt)
	switch {
	case b.attributes()&controlFlag != 0:
		return fmt.Errorf("%w: clients may not write control records", ErrInvalid)
	case b.attributes()&deleteHorizonFlag != 0:
		return fmt.Errorf("%w: clients may not set a delete horizon", ErrInvalid)
	case b.attributes()&transactionalFlag != 0:
		return fmt.Errorf("%w: produce without a transactional id", ErrTransactional)
	case count <= 0:
		return fmt.Errorf("%w: its record count is %d", ErrInvalid, count)
	case lastDelta != count-1:
		return fmt.Errorf("%w: it has %d records, but its last offset delta is %d", ErrInvalid, count, lastDelta)
	case b.ProducerID() != NoProducer && (b.ProducerEpoch() < 0 || b.BaseSequence() < 0):
		return fmt.Errorf("%w: producer %d sent epoch %d and sequence %d, and neither may be negative",
			ErrInvalid, b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
	}
	return nil
}

// validateRecords returns the largest timestamp that the records carry.
func (b Batch) validateRecords(maxDecompressed int64) (types.Timestamp, error) {
	s, err := b.scan(maxDecompressed)
	if err != nil {
		return 0, err
	}
	defer s.close()
	largest := types.NoTimestamp
	for i := range b.RecordCount() {
		r := s.record(skipPayload)
		if s.err != nil {
			return 0, fmt.Errorf("%w (record %d of %d)", s.err, i, b.RecordCount())
		}
		if r.Offset != types.Offset(i) {
			return 0, fmt.Errorf("%w: record %d has offset delta %d", ErrInvalid, i, r.Offset)
		}
		largest = max(largest, types.Timestamp(b.int64(baseTimestampAt))+r.Timestamp)
	}
	return largest, s.finish()
}
