package batch

import (
	"encoding/binary"
	"fmt"
	"math"

	"highwater/internal/types"
)

// Marker is what a control batch says: how a producer's transaction ended.
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	Commit           bool
	CoordinatorEpoch int32
	// Number and Started tell the transaction from its producer's others.
	Number  uint64
	Started types.Timestamp
}

// A control record's key is a version and a type, and its value a version and the coordinator's epoch.
// Highwater adds Number and Started to the value, whose rest Kafka's readers pass over.
const (
	controlKeySize   = 4
	controlValueSize = 22
	controlAbort     = 0
	controlCommit    = 1
)

// MarkerBytes is the size of a control batch: its header, and a record with seven fields of one byte.
const MarkerBytes = headerSize + 7 + controlKeySize + controlValueSize

// Transactional reports whether the batch belongs to a transaction. A control batch does.
func (b Batch) Transactional() bool { return b.attributes()&transactionalFlag != 0 }

// Control reports whether the batch holds a marker instead of a producer's records.
func (b Batch) Control() bool { return b.attributes()&controlFlag != 0 }

// Outcome returns "commit" or "abort".
func (m Marker) Outcome() string {
	if m.Commit {
		return "commit"
	}
	return "abort"
}

// Batch returns the marker as a control batch, which takes one offset and has yet to be assigned it.
func (m Marker) Batch(at types.Timestamp) Batch {
	kind := uint32(controlAbort)
	if m.Commit {
		kind = controlCommit
	}
	record := []byte{0, 0, 0} // attributes, timestamp delta and offset delta
	record = binary.AppendVarint(record, controlKeySize)
	record = binary.BigEndian.AppendUint32(record, kind) // both versions are 0
	record = binary.AppendVarint(record, controlValueSize)
	record = binary.BigEndian.AppendUint32(append(record, 0, 0), uint32(m.CoordinatorEpoch))
	record = binary.BigEndian.AppendUint64(record, m.Number)
	record = binary.BigEndian.AppendUint64(record, uint64(m.Started))
	record = append(record, 0) // headers

	b := make(Batch, headerSize, MarkerBytes)
	b[magicAt] = magic
	binary.BigEndian.PutUint16(b[attributesAt:], transactionalFlag|controlFlag)
	binary.BigEndian.PutUint64(b[baseTimestampAt:], uint64(at))
	binary.BigEndian.PutUint64(b[producerIDAt:], uint64(m.ProducerID))
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(m.ProducerEpoch))
	binary.BigEndian.PutUint32(b[baseSequenceAt:], math.MaxUint32) // none
	b = append(binary.AppendVarint(b, int64(len(record))), record...)
	return b.seal(1, at)
}

// Marker returns what a control batch says. It gives false for any other batch, and for a control
// batch that has lost its record to compaction.
func (b Batch) Marker() (Marker, bool) {
	if !b.Control() || !b.Transactional() || b.RecordCount() != 1 || b.Codec() != None {
		return Marker{}, false
	}
	s := scanner{chunk: b[headerSize:]}
	r := s.record(keepPayload)
	if s.err != nil || len(r.Key) != controlKeySize || len(r.Value) != controlValueSize || binary.BigEndian.Uint16(r.Value) != 0 {
		return Marker{}, false
	}
	kind := binary.BigEndian.Uint32(r.Key)
	if kind != controlAbort && kind != controlCommit {
		return Marker{}, false
	}
	return Marker{
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(), Commit: kind == controlCommit,
		CoordinatorEpoch: int32(binary.BigEndian.Uint32(r.Value[2:])),
		Number:           binary.BigEndian.Uint64(r.Value[6:]),
		Started:          types.Timestamp(binary.BigEndian.Uint64(r.Value[14:])),
	}, true
}

// UnknownControl reports whether this is a control batch with a record that is no marker of ours.
func (b Batch) UnknownControl() bool {
	_, known := b.Marker()
	return b.Control() && b.RecordCount() != 0 && !known
}

func (b Batch) validateControl() error {
	if b.UnknownControl() {
		return fmt.Errorf("%w: it is a control batch, but holds no commit or abort marker", ErrInvalid)
	}
	return nil
}
