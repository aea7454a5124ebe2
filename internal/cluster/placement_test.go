package cluster

import (
	"testing"

	"highwater/fsm/metadata"
	"highwater/internal/types"
)

func TestFates(t *testing.T) {
	group := types.TopicSerial(1).Group(0)
	move := func(epoch metadata.Epoch, to ...types.NodeID) metadata.Command {
		return metadata.Command{Reassign: []metadata.Reassign{{Group: group, Epoch: epoch, To: to}}}
	}
	finish := func(epoch metadata.Epoch) metadata.Command {
		return metadata.Command{FinishMoves: []metadata.FinishMove{{Group: group, Epoch: epoch}}}
	}
	revive := func(founder types.NodeID, empty bool) metadata.Command {
		return metadata.Command{Revive: []metadata.Revive{{Group: group, Founder: founder, Empty: empty}}}
	}
	reset := metadata.Command{ResetReplica: &metadata.ResetReplica{Group: group, Member: types.Member{Node: 1}}}
	drain := metadata.Command{DrainNode: &metadata.DrainNode{ID: 1}}
	remove := metadata.Command{RemoveNode: &metadata.RemoveNode{ID: 1, Spared: map[types.RaftGroup]metadata.Epoch{group: 1}}}

	for name, c := range map[string]struct {
		history    []metadata.Command
		generation types.Generation // of the files on node 1
		want       fate
	}{
		"placed":                          {nil, 0, stays},
		"moving away":                     {[]metadata.Command{move(0, 2, 3)}, 0, stays},
		"moved away":                      {[]metadata.Command{move(0, 2, 3), finish(1)}, 0, movedAway},
		"back, and the state is behind":   {[]metadata.Command{move(0, 2, 3), finish(1)}, 2, stays},
		"away and back unseen":            {[]metadata.Command{move(0, 2, 3), finish(1), move(1, 1, 2)}, 0, superseded},
		"reset":                           {[]metadata.Command{reset}, 0, superseded},
		"the survivor":                    {[]metadata.Command{revive(1, false)}, 0, inherited},
		"not the survivor":                {[]metadata.Command{revive(2, false)}, 0, overruled},
		"unreadable, and started empty":   {[]metadata.Command{revive(1, true)}, 0, overruled},
		"not the survivor, and then away": {[]metadata.Command{revive(2, false), move(1, 2, 3), finish(2)}, 0, overruled},
		"rebuilt since, and then away":    {[]metadata.Command{revive(2, false), move(1, 2, 3), finish(2)}, 1, movedAway},
		"taken for dead":                  {[]metadata.Command{drain, move(0, 2, 3), remove}, 0, abandoned},
		"deleted":                         {[]metadata.Command{{DeleteTopic: &metadata.DeleteTopic{}}}, 0, topicGone},
	} {
		state := metadata.NewState()
		self := types.Member{Node: 1, Generation: c.generation}
		if got := fateOf(state, group, self); got != stays {
			t.Fatalf("an empty state orders fate %d", got)
		}
		for _, command := range append([]metadata.Command{
			{RegisterNodes: []metadata.Node{{ID: 1}, {ID: 2}, {ID: 3}}},
			{CreateTopic: &metadata.CreateTopic{Name: "t", Assignment: [][]types.NodeID{{1, 2}}}},
		}, c.history...) {
			var err error
			if state, err = state.Apply(command); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		if got := fateOf(state, group, self); got != c.want {
			t.Errorf("%s: fate %d, want %d", name, got, c.want)
		}
	}
}
