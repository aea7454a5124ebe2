package fsm

import (
	"bytes"
	"fmt"

	"highwater/internal/types"
	"highwater/internal/wire"
)

const checkpointVersion = 2

// Checkpoint encodes the state. Equal states give equal bytes.
func (s *State) Checkpoint() []byte {
	var w wire.Writer
	w.Byte(checkpointVersion)
	w.Uint(uint64(s.applied.Index))
	w.Uint(uint64(s.applied.Term))
	w.Int(int64(s.highWatermark))
	w.Int(int64(s.logStart))
	w.Int(int64(s.maxTimestamp))
	w.Int(int64(s.recordsEnd))
	w.Int(int64(s.transactionsEnd))
	w.Int(int64(s.tombstonesBefore))
	w.Uint(s.placementEpoch)
	w.Uint(uint64(s.configurationIndex))
	w.Bytes(s.configuration)
	s.epochs.encode(&w)
	s.producers.encode(&w)
	s.transactions.encode(&w)
	s.aborted.encode(&w)
	s.offsets.encode(&w)
	s.table.encode(&w)
	return w.Encoded()
}

// Restore is the inverse of Checkpoint.
func Restore(checkpoint []byte) (*State, error) {
	r := wire.NewReader(checkpoint)
	if version := r.Byte(); version != checkpointVersion {
		return nil, fmt.Errorf("checkpoint has state format %d, and this version of Highwater reads %d", version, checkpointVersion)
	}
	s := NewState()
	s.applied = types.Position{Index: types.Index(r.Uint()), Term: types.Term(r.Uint())}
	s.highWatermark = types.Offset(r.Int())
	s.logStart = types.Offset(r.Int())
	s.maxTimestamp = types.Timestamp(r.Int())
	s.recordsEnd = types.Offset(r.Int())
	s.transactionsEnd = types.Offset(r.Int())
	s.tombstonesBefore = types.Offset(r.Int())
	s.placementEpoch = r.Uint()
	s.configurationIndex = types.Index(r.Uint())
	s.configuration = bytes.Clone(r.Bytes())
	s.epochs.decode(r)
	s.producers.decode(r)
	s.transactions.decode(r)
	s.aborted.decode(r)
	s.offsets.decode(r)
	s.table.decode(r)
	if err := r.Finish(); err != nil {
		return nil, fmt.Errorf("checkpoint state: %w", err)
	}
	return s, nil
}
