package fsm

import (
	"highwater/internal/batch"
	"highwater/internal/types"
)

// State is a partition after some prefix of its committed entries. Its owner applies every entry,
// in order, and keeps readers out meanwhile.
type State struct {
	applied       types.Position
	highWatermark types.Offset
	logStart      types.Offset
	maxTimestamp  types.Timestamp

	recordsEnd       types.Offset
	transactionsEnd  types.Offset
	tombstonesBefore types.Offset
	placementEpoch   uint64

	configuration      []byte // Raft's latest, in Raft's encoding
	configurationIndex types.Index

	epochs       epochs
	producers    producers
	transactions transactions
	aborted      AbortedIndex
	offsets      offsets
	table        table
}

// NewState returns the state of an empty log.
func NewState() *State {
	return &State{maxTimestamp: types.NoTimestamp, producers: producers{}, transactions: newTransactions(), offsets: newOffsets(), table: table{}}
}

// Applied returns the position of the last entry applied.
func (s *State) Applied() types.Position { return s.applied }

// HighWatermark returns the offset that follows the last committed record.
func (s *State) HighWatermark() types.Offset { return s.highWatermark }

// LogStart returns the first offset that consumers may read.
func (s *State) LogStart() types.Offset { return s.logStart }

// RecordsEnd returns the offset from which the log holds only markers.
func (s *State) RecordsEnd() types.Offset { return s.recordsEnd }

// TransactionsEnd returns the offset that follows the last transactional batch or marker, or 0.
func (s *State) TransactionsEnd() types.Offset { return s.transactionsEnd }

// MaxTimestamp returns the largest timestamp of any record ever committed, or NoTimestamp.
func (s *State) MaxTimestamp() types.Timestamp { return s.maxTimestamp }

// Configuration returns the last Raft configuration applied, and its index.
func (s *State) Configuration() ([]byte, types.Index) { return s.configuration, s.configurationIndex }

// ApplyBatch applies an entry that holds records, whose offsets the leader has assigned.
func (s *State) ApplyBatch(at types.Position, b batch.Batch) {
	s.applied = at
	s.highWatermark = b.NextOffset()
	s.maxTimestamp = max(s.maxTimestamp, b.MaxTimestamp())
	s.epochs.observe(types.Term(max(0, b.LeaderEpoch())), b.BaseOffset()) // the entry's term, unless it was restored
	if b.Transactional() {
		s.transactionsEnd = b.NextOffset()
	}
	if b.Control() {
		s.applyControl(b)
		return
	}
	s.recordsEnd = b.NextOffset()
	if b.Transactional() && b.RecordCount() > 0 {
		s.transactions.observe(at.Index, b)
	}
	s.producers.observe(b)
	if len(s.producers) > maxProducers+s.transactions.open {
		s.forgetIdlestProducers(maxProducers / 10)
	}
}

// ApplyCommand applies an entry that holds a command. An error is the command's outcome, the same
// on every replica, and is meant for whoever proposed it.
func (s *State) ApplyCommand(at types.Position, c Command) error {
	s.applied = at
	return c.apply(s)
}

// ApplyConfiguration applies an entry that changes the members of the Raft group.
func (s *State) ApplyConfiguration(at types.Position, encoded []byte) {
	s.applied = at
	s.configuration, s.configurationIndex = append([]byte(nil), encoded...), at.Index
}

// ApplyEmpty applies an entry that holds nothing.
func (s *State) ApplyEmpty(at types.Position) { s.applied = at }
