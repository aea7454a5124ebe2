package partition

import (
	"fmt"

	"github.com/hashicorp/raft"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/partition/seglog"
)

// apply brings the state machine up to the last of the entries that Raft has committed. It reads
// them from the log, and so also sees those that Raft keeps to itself.
func (r *Replica) apply(committed []*raft.Log) error {
	r.mu.Lock()
	applied, before := r.state.Applied().Index, r.watermarks()
	if r.lead != nil {
		r.lead.endTurn()
	}
	r.mu.Unlock()

	for i := applied + 1; i <= types.Index(committed[len(committed)-1].Index); i++ {
		e, err := r.log.Entry(i)
		if err == nil {
			err = r.applyEntry(e, r.log.StartsSegment(i))
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", i, err)
		}
	}
	r.mu.RLock()
	moved := r.watermarks() != before
	r.mu.RUnlock()
	if moved {
		r.watchers.wake()
	}
	r.applied.Notify()
	return nil
}

// watermarks returns what fetches wait for. A trim can move the last stable offset alone.
// The caller holds the replica's lock.
func (r *Replica) watermarks() [2]types.Offset {
	return [2]types.Offset{r.state.HighWatermark(), r.state.LastStableOffset()}
}

func (r *Replica) applyEntry(e seglog.Entry, startsSegment bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if startsSegment {
		r.checkpoints.takeBase(r.state)
	}
	at := types.Position{Index: e.Index, Term: e.Term}
	var records batch.Batch
	var outcome error
	switch e.Kind {
	case seglog.KindRecords:
		records = batch.Batch(e.Data) // parsed when it was appended
		if records.UnknownControl() {
			return fmt.Errorf("a control batch of unknown kind: %w", types.ErrNewerFormat)
		}
		r.state.ApplyBatch(at, records)
	case seglog.KindCommand:
		c, err := fsm.DecodeCommand(e.Data)
		if err != nil {
			return err
		}
		if _, expires := c.(fsm.ExpireProducers); expires {
			r.openers.dropKnown(r.state)
		}
		outcome = r.state.ApplyCommand(at, c)
	case seglog.KindConfiguration:
		r.state.ApplyConfiguration(at, e.Data)
	default:
		r.state.ApplyEmpty(at)
	}
	r.lead.committed(at, records, outcome)
	r.checkpoints.count(r.state, len(e.Data))
	return nil
}
