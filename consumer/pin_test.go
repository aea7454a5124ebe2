package consumer

import (
	"testing"

	"highwater/fsm"
	"highwater/internal/coordination"
	"highwater/internal/pin"
)

func TestCallsArePinned(t *testing.T) {
	var facts []string
	for _, action := range []action{actionCommit, actionDelete, actionFetch, actionStage} {
		o := &order{
			action: action, group: "g", fence: fsm.Fence{Shard: 1, Term: 2, Sequence: 3},
			transaction: fsm.Transaction{ProducerID: 4, Epoch: 5, Number: 6, Started: 7},
			items: []*item{
				{Target: coordination.Target{Partition: 1 << 32, Status: coordination.Done}, mustWrite: true, pending: true, committed: fsm.Committed{Offset: 8, Epoch: 9, Metadata: "note"}},
				{Target: coordination.Target{Partition: 2<<32 | 5, Status: coordination.Dropped}},
			},
		}
		facts = append(facts, pin.Call(methodOrder, o.Encode(o.items), o.encodeAnswer())...)
	}
	pin.Check(t, "peer-offsets", facts)
}
