package fsm

import (
	"fmt"
	"maps"
	"slices"

	"highwater/internal/wire"
)

// staged holds the positions that open transactions will commit, by group and producer id.
type staged map[string]map[int64]groupOffset

// Pending reports whether an open transaction has staged a position for the group.
func (s *State) Pending(group string) bool { return len(s.offsets.staged[group]) > 0 }

// StageOffset holds a group's position until the transaction's marker. It needs no Enlist, and is
// refused for the same reasons as one.
//
// As on Kafka, its place among the group's commits and deletions is where it was staged, which its
// fence gives, and not where the transaction ends: a later one of either prevails.
type StageOffset struct {
	Group       string
	Fence       Fence
	Transaction Transaction
	Committed
}

func (c StageOffset) String() string {
	return fmt.Sprintf("stage offset %d for group %q in %v (leader epoch %d, metadata %q; %v)",
		c.Offset, c.Group, c.Transaction, c.Epoch, c.Metadata, c.Fence)
}

func (StageOffset) kind() commandKind { return kindStageOffset }

func (c StageOffset) encode(w *wire.Writer) {
	w.Text(c.Group)
	c.Fence.Encode(w)
	c.Transaction.Encode(w)
	c.Encode(w)
}

func decodeStageOffset(r *wire.Reader) Command {
	return StageOffset{Group: r.Text(), Fence: DecodeFence(r), Transaction: DecodeTransaction(r), Committed: DecodeCommitted(r)}
}

func (c StageOffset) apply(s *State) error {
	if err := s.checkBegin(c.Transaction); err != nil {
		return err
	}
	if err := s.offsets.admitCommit(c.Group, c.Fence); err != nil {
		return err
	}
	s.transactions.begin(c.Transaction, false)
	if old, ok := s.offsets.staged[c.Group][c.Transaction.ProducerID]; !ok || !old.follows(c.Fence) {
		s.offsets.staged.put(c.Group, c.Transaction.ProducerID, groupOffset{c.Committed, c.Fence})
	}
	return nil
}

// settle stores or drops what a producer has staged.
func (o offsets) settle(producerID int64, commit bool) {
	for group, positions := range o.staged {
		if position, ok := positions[producerID]; ok {
			if commit {
				o.store(group, position)
			}
			o.staged.drop(group, producerID)
		}
	}
}

func (s staged) put(group string, producerID int64, position groupOffset) {
	if s[group] == nil {
		s[group] = map[int64]groupOffset{}
	}
	s[group][producerID] = position
}

func (s staged) drop(group string, producerID int64) {
	if delete(s[group], producerID); len(s[group]) == 0 {
		delete(s, group)
	}
}

// dropBefore drops the group's positions that were staged before a deletion.
func (s staged) dropBefore(group string, deletion Fence) {
	for producerID, position := range s[group] {
		if !position.follows(deletion) {
			s.drop(group, producerID)
		}
	}
}

func (s staged) encode(w *wire.Writer) {
	w.Count(len(s))
	for _, group := range slices.Sorted(maps.Keys(s)) {
		w.Text(group)
		w.Count(len(s[group]))
		for _, producerID := range slices.Sorted(maps.Keys(s[group])) {
			w.Int(producerID)
			s[group][producerID].encode(w)
		}
	}
}

func (s staged) decode(r *wire.Reader) {
	for range r.Count(9) {
		group := r.Text()
		for range r.Count(7) {
			s.put(group, r.Int(), decodeGroupOffset(r))
		}
	}
}
