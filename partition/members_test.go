package partition

import (
	"fmt"
	"testing"

	"highwater/internal/raftgroup"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func (f *fixture) reach(lead *Lead, p Placement) {
	f.t.Helper()
	testcluster.Eventually(f.t, "the placement", func() error {
		step, err := lead.Converge(f.ctx, p, false)
		if err == nil && step.Action != raftgroup.Reached {
			err = fmt.Errorf("the last step was %+v", step)
		}
		return err
	})
}

func TestALeaderWithStaleMetadataUndoesNoMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	first, second, third := f.nodes[0], f.nodes[1], f.nodes[2]
	first.produce(values("a"), AcksAll, 0)
	before := Placement{Members: []types.Member{first.member(), second.member(), third.member()}}
	after := Placement{Epoch: 1, Members: before.Members[:2]}
	f.reach(first.awaitLead(), after)
	f.settle(first, second)

	f.elect(second, first)
	lead := second.awaitLead()
	step, err := lead.Converge(f.ctx, before, false)
	f.must(err)
	second.produce(values("b"), AcksAll, 1)
	expect(t, "its step", step.Action, raftgroup.Commit)
	expect(t, "whether it still has the later placement", lead.Follows(after), true)

	before.Epoch = 2 // as when the move is cancelled
	f.reach(lead, before)
	expect(t, "the records of the replica that is back", third.Standing().LogEndOffset, 2)
}
