package transaction

import (
	"testing"
	"time"

	"highwater/fsm"
	"highwater/internal/admin"
	"highwater/internal/coordination"
	"highwater/internal/pin"
)

func TestCallsArePinned(t *testing.T) {
	transaction := fsm.Transaction{ProducerID: 4, Epoch: 5, Number: 6, Started: 7}
	targets := targetsOf(someScope.partitions)
	targets[0].Status, targets[1].Status = coordination.Done, coordination.Refused
	var facts []string
	for _, command := range []fsm.Command{fsm.Enlist{Transaction: transaction}, fsm.Marker{Transaction: transaction, Commit: true, CoordinatorEpoch: 8}} {
		facts = append(facts, pin.Call(methodOrder, order{command}.Encode(targets), encodeStatuses(targets))...)
	}

	p := &petition{purposeRecall, "t", Producer{1, 2}, someScope, 3, time.Second, transaction}
	verdicts := []*verdict{{*targets[0], ErrFenced, transaction, true, PrepareAbort, admin.Grant{Term: 8, Serial: 9}}}
	pin.Check(t, "peer-transactions", append(facts, pin.Call(methodPetition, p.Encode(verdicts), encodeVerdicts(verdicts))...))
}
