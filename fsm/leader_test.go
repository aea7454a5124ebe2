package fsm

import (
	"bytes"

	"pgregory.net/rapid"

	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
)

// leaderLog is a leader's state, and the entries that it has appended but not applied.
type leaderLog struct {
	state     *State
	sequencer *Sequencer
	tail      []logEntry
	onApply   func(logEntry, error) // may be nil
}

// logEntry has both parts if it is a marker that became a control batch.
type logEntry struct {
	records batch.Batch
	command Command
}

func (e logEntry) applyTo(s *State) error {
	at := types.Position{Index: s.Applied().Index + 1, Term: 2}
	if e.records != nil {
		s.ApplyBatch(at, e.records)
		return nil
	}
	c, err := DecodeCommand(EncodeCommand(e.command))
	if err != nil {
		panic(err)
	}
	return s.ApplyCommand(at, c)
}

func (e logEntry) ends(t Transaction) bool {
	m, ok := e.command.(Marker)
	return ok && m.Transaction.ProducerID == t.ProducerID && m.Transaction.Number == t.Number
}

func newLeaderLog() *leaderLog {
	s := NewState()
	return &leaderLog{state: s, sequencer: NewSequencer(s, 2)}
}

// records returns a batch of one record.
func records(id int64, epoch int16, sequence int32, transactional bool) batch.Batch {
	return batchtest.Build(batchtest.Spec{
		Values:   []string{"v"},
		Producer: &batchtest.Producer{ID: id, Epoch: epoch, Sequence: sequence, Transactional: transactional},
	})
}

func (l *leaderLog) offer(id int64, epoch int16, sequence int32, records int) (offset types.Offset, retry bool, err error) {
	return l.append(batchtest.Build(batchtest.Spec{Values: make([]string, records), Producer: &batchtest.Producer{ID: id, Epoch: epoch, Sequence: sequence}}))
}

func (l *leaderLog) append(b batch.Batch) (offset types.Offset, retry bool, err error) {
	original, err := l.sequencer.Admit(b, false)
	switch {
	case err != nil:
		return types.NoOffset, false, err
	case original != nil:
		return original.BaseOffset, true, nil
	}
	l.tail = append(l.tail, logEntry{records: b})
	return b.BaseOffset(), false, nil
}

func (l *leaderLog) propose(c Command) {
	e := logEntry{command: c}
	if m, ok := c.(Marker); ok {
		e.records = l.sequencer.AdmitMarker(m, batchtest.DefaultTimestamp)
	}
	l.tail = append(l.tail, e)
}

// do commits a command, and returns its outcome.
func (l *leaderLog) do(c Command) error {
	l.propose(c)
	return l.commitSome(len(l.tail))
}

func (l *leaderLog) commit() { _ = l.commitSome(len(l.tail)) }

// commitSome returns the outcome of the last entry.
func (l *leaderLog) commitSome(n int) (outcome error) {
	for _, e := range l.tail[:n] {
		if outcome = e.applyTo(l.state); e.records != nil {
			l.sequencer.Applied(e.records)
		}
		if m, ok := e.command.(Marker); ok {
			l.sequencer.AppliedMarker(m)
		}
		if l.onApply != nil {
			l.onApply(e, outcome)
		}
	}
	l.tail = l.tail[n:]
	return outcome
}

func restored(t rapid.TB, s *State) *State {
	t.Helper()
	r, err := Restore(s.Checkpoint())
	if err != nil || !bytes.Equal(r.Checkpoint(), s.Checkpoint()) {
		t.Fatalf("the checkpoint does not come back: %v", err)
	}
	return r
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
