package metadata

import (
	"errors"
	"testing"

	"highwater/internal/types"
)

func TestTheProtocolRisesWithTheLastNodeAndNeverFalls(t *testing.T) {
	speaks := func(id types.NodeID, p types.Protocol) Command {
		return Command{RegisterNodes: []Node{{ID: id, Protocol: p}}}
	}
	s := NewState()
	for i, step := range []struct {
		command Command
		want    types.Protocol
	}{
		{Command{RegisterNodes: []Node{{ID: 1, Protocol: 2}, {ID: 2, Protocol: 1}, {ID: 3, Protocol: 1}}}, 1},
		{speaks(2, 2), 1},
		{speaks(2, 1), 1}, // rolled back
		{speaks(2, 3), 1},
		{Command{DrainNode: &DrainNode{ID: 3}}, 1},
		{Command{RemoveNode: &RemoveNode{ID: 3}}, 1},
		{Command{ForgetNode: new(types.NodeID(3))}, 2},
	} {
		if s = apply(t, s, step.command); s.Protocol() != step.want {
			t.Fatalf("after step %d the protocol is %d, want %d", i, s.Protocol(), step.want)
		}
	}
	checkpoint, err := s.Checkpoint()
	if err == nil {
		s, err = Restore(checkpoint)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, old := range []Command{speaks(1, 1), {AdmitNode: &AdmitNode{Node: Node{ID: 4, Protocol: 1}}}} {
		if _, err := s.Apply(old); !errors.Is(err, ErrUnsafe) {
			t.Errorf("registering an older node gave %v", err)
		}
	}
}

func TestWhatANewerReleaseWroteIsNotTakenForDamage(t *testing.T) {
	for _, data := range []string{"\x02{}", "\x01" + `{"archive":true}`, "\x01" + `{"topics":[{"tier":1}],"create_topic":{"tier":1}}`} {
		_, commandErr := DecodeCommand([]byte(data))
		_, stateErr := Restore([]byte(data))
		if !errors.Is(commandErr, types.ErrNewerFormat) || !errors.Is(stateErr, types.ErrNewerFormat) {
			t.Errorf("%q gave %v, and %v", data, commandErr, stateErr)
		}
	}
}
