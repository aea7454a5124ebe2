package fsm

import (
	"fmt"

	"highwater/internal/batch"
	"highwater/internal/types"
)

// Sequencer gives batches their offsets as a leader appends them, ahead of the commit.
//
// It lays what the leader has appended over the committed State, which must have applied every
// entry of earlier terms. It lasts for one term, so a log that is cut back leaves nothing to undo.
type Sequencer struct {
	committed *State
	epoch     types.LeaderEpoch
	next      types.Offset
	ahead     producers // those with a batch that is appended but not yet applied
}

// NewSequencer starts a term. The state's owner guards the Sequencer with the same lock.
func NewSequencer(committed *State, term types.Term) *Sequencer {
	return &Sequencer{committed: committed, epoch: term.Epoch(), next: committed.highWatermark, ahead: producers{}}
}

// Admit assigns the next offsets to a batch, which the caller must then append. For a retry it
// returns the original instead, and for a batch out of order an error; neither is to be stored.
//
// A producer that the partition does not know may start at any sequence, as on Kafka, unless
// mustStartAtZero says that its first batch is known to be outstanding.
func (s *Sequencer) Admit(b batch.Batch, mustStartAtZero bool) (original *Stored, err error) {
	id := b.ProducerID()
	p, known := s.ahead[id]
	if !known {
		p, known = s.committed.producers[id]
	}
	if known {
		if original, err := p.check(b); original != nil || err != nil {
			return original, err
		}
	} else if mustStartAtZero && b.BaseSequence() != 0 {
		return nil, outOfOrder(b, 0)
	}
	b.Assign(s.next, s.epoch)
	s.next = b.NextOffset()
	if id >= 0 {
		p.observe(b)
		s.ahead[id] = p
	}
	return nil, nil
}

// AdmitRestored takes a batch from a backup, which keeps its offsets and its leader epoch, if the
// log ends where the sender expects. A batch that the log already covers is a retry, and not fresh.
func (s *Sequencer) AdmitRestored(b batch.Batch, follows types.Offset) (fresh bool, err error) {
	switch {
	case b.NextOffset() <= s.next:
		return false, nil
	case follows != s.next || b.BaseOffset() < s.next:
		return false, fmt.Errorf("%w: the batch at offset %d follows %d, but the log ends at %d", ErrOutOfOrderSequence, b.BaseOffset(), follows, s.next)
	}
	s.next = b.NextOffset()
	return true, nil
}

// Applied tells the Sequencer that the State has applied one of its batches.
func (s *Sequencer) Applied(b batch.Batch) {
	if p, ok := s.ahead[b.ProducerID()]; ok && p.last().BaseOffset == b.BaseOffset() {
		delete(s.ahead, b.ProducerID())
	}
}
