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
	r.mu.RLock()
	applied, before := r.state.Applied().Index, r.state.HighWatermark()
	r.mu.RUnlock()

	after := before
	for i := applied + 1; i <= types.Index(committed[len(committed)-1].Index); i++ {
		e, err := r.log.Entry(i)
		if err == nil {
			err = r.applyEntry(e, r.log.StartsSegment(i))
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", i, err)
		}
		after = e.NextOffset
	}
	if after != before {
		r.watchers.wake()
	}
	r.applied.Notify()
	return nil
}

func (r *Replica) applyEntry(e seglog.Entry, startsSegment bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if startsSegment {
		r.checkpoints.takeBase(r.state)
	}
	at := fsm.Position{Index: e.Index, Term: e.Term}
	var records batch.Batch
	var outcome error
	switch e.Kind {
	case seglog.KindRecords:
		records = batch.Batch(e.Data) // parsed when it was appended
		r.state.ApplyBatch(at, records)
	case seglog.KindCommand:
		c, err := fsm.DecodeCommand(e.Data)
		if err != nil {
			return err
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
