package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"highwater/internal/types"
)

func commitOf(group string, term types.Term, sequence uint64, offset types.Offset) CommitOffset {
	return CommitOffset{group, Fence{1, term, sequence}, Committed{offset, 3, "note"}}
}

func deletionOf(group string, term types.Term, sequence uint64) DeleteOffset {
	return DeleteOffset{group, Fence{1, term, sequence}}
}

// replay takes a command through its encoding into the state, and the state through a checkpoint.
func replay(t rapid.TB, s *State, c Command) error {
	t.Helper()
	decoded, err := DecodeCommand(EncodeCommand(c))
	if err != nil || decoded != c {
		t.Fatalf("%v was decoded as %v, %v", c, decoded, err)
	}
	outcome := s.ApplyCommand(types.Position{Index: s.Applied().Index + 1, Term: 1}, decoded)
	restored, err := Restore(s.Checkpoint())
	if err != nil {
		t.Fatal(err)
	}
	*s = *restored
	return outcome
}

func TestOffsetCommandsOutOfOrder(t *testing.T) {
	type step struct {
		command Command
		outcome error
		offset  types.Offset // of group "g" afterwards
	}
	for name, steps := range map[string][]step{
		"a later commit may go backwards": {
			{commitOf("g", 1, 1, 10), nil, 10},
			{commitOf("g", 1, 2, 5), nil, 5},
		},
		"a late commit changes nothing": {
			{commitOf("g", 1, 2, 20), nil, 20},
			{commitOf("g", 1, 1, 10), nil, 20},
		},
		"a new coordinator counts from 1, and deposes the old one": {
			{commitOf("g", 1, 50, 10), nil, 10},
			{commitOf("g", 2, 1, 20), nil, 20},
			{commitOf("g", 1, 51, 15), ErrStaleCoordinator, 20},
			{deletionOf("g", 1, 52), ErrStaleCoordinator, 20},
		},
		"any group's command deposes the old coordinator of its shard, and no other": {
			{commitOf("h", 2, 1, 20), nil, -1},
			{commitOf("g", 1, 1, 10), ErrStaleCoordinator, -1},
			{CommitOffset{Group: "g", Fence: Fence{Shard: 2, Term: 1, Sequence: 1}}, nil, 0},
		},
		"a late commit does not undo a deletion": {
			{commitOf("g", 1, 1, 10), nil, 10},
			{deletionOf("g", 1, 3), nil, -1},
			{commitOf("g", 1, 2, 20), ErrCommitOvertaken, -1},
			{commitOf("g", 1, 4, 30), nil, 30},
			{commitOf("g", 1, 2, 20), nil, 30},
		},
		"deleting nothing still fences": {
			{deletionOf("g", 2, 2), nil, -1},
			{commitOf("g", 2, 1, 10), ErrCommitOvertaken, -1},
			{commitOf("g", 1, 9, 10), ErrStaleCoordinator, -1},
			{commitOf("g", 3, 1, 10), nil, 10},
		},
		"a late deletion does not undo a commit": {
			{commitOf("g", 1, 2, 20), nil, 20},
			{deletionOf("g", 1, 1), nil, 20},
		},
		"another group's deletion does not stop a group that has a position": {
			{commitOf("g", 1, 1, 10), nil, 10},
			{deletionOf("h", 1, 3), nil, 10},
			{commitOf("g", 1, 2, 20), nil, 20},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := NewState()
			for _, step := range steps {
				outcome := replay(t, s, step.command)
				got, ok := s.Offset("g")
				if !ok {
					got.Offset = types.NoOffset
				}
				if !errors.Is(outcome, step.outcome) || got.Offset != step.offset {
					t.Fatalf("%v gave %v and offset %d, want %v and %d", step.command, outcome, got.Offset, step.outcome, step.offset)
				}
			}
			if s.HighWatermark() != 0 {
				t.Fatalf("commands moved the high watermark to %d", s.HighWatermark())
			}
		})
	}
}

func TestACommitRepeatsOnlyTheSamePositionInTheSameTerm(t *testing.T) {
	s := NewState()
	stored := commitOf("g", 2, 1, 10)
	if err := replay(t, s, stored); err != nil {
		t.Fatal(err)
	}
	if !s.Repeats(commitOf("g", 2, 7, 10)) {
		t.Error("the same position does not count as a repeat")
	}
	for name, change := range map[string]func(*CommitOffset){
		"offset":       func(c *CommitOffset) { c.Offset++ },
		"epoch":        func(c *CommitOffset) { c.Epoch++ },
		"metadata":     func(c *CommitOffset) { c.Metadata = "" },
		"group":        func(c *CommitOffset) { c.Group, c.Committed = "h", Committed{} },
		"earlier term": func(c *CommitOffset) { c.Fence.Term-- },
		"later term":   func(c *CommitOffset) { c.Fence.Term++ },
	} {
		c := stored
		if change(&c); s.Repeats(c) {
			t.Errorf("a commit with another %s counts as a repeat", name)
		}
	}
}

func TestDeletedOffsetsLeaveNothingBehind(t *testing.T) {
	s := NewState()
	empty := len(s.Checkpoint())
	for i := range uint64(1000) {
		group := fmt.Sprint("group", i)
		if err := errors.Join(replay(t, s, commitOf(group, 1, 2*i+1, 10)), replay(t, s, deletionOf(group, 1, 2*i+2))); err != nil {
			t.Fatal(err)
		}
	}
	if size := len(s.Checkpoint()); size > empty+16 {
		t.Fatalf("the state grew from %d to %d bytes", empty, size)
	}
}

// However commands are delayed, repeated or lost, each group ends up as the latest of its
// commands that succeeded left it.
func TestTheLatestSuccessfulOffsetCommandWins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type sent struct {
			group   string
			command Command
		}
		var issued []sent
		term, sequence := types.Term(1), uint64(0)
		for i := range rapid.IntRange(1, 20).Draw(t, "commands") {
			if rapid.IntRange(0, 9).Draw(t, "failover") == 9 {
				term, sequence = term+1, 0
			}
			sequence++
			group := rapid.SampledFrom([]string{"g", "h", ""}).Draw(t, "group")
			if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
				issued = append(issued, sent{group, deletionOf(group, term, sequence)})
			} else {
				issued = append(issued, sent{group, commitOf(group, term, sequence, types.Offset(i))})
			}
		}

		s, latest, want := NewState(), map[string]int{}, map[string]Committed{}
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(issued)-1), 1, 40).Draw(t, "arrivals") {
			group := issued[i].group
			if replay(t, s, issued[i].command) == nil && i >= latest[group] {
				latest[group] = i
				delete(want, group)
				if c, ok := issued[i].command.(CommitOffset); ok {
					want[group] = c.Committed
				}
			}
			if got := maps.Collect(s.Offsets()); !maps.Equal(got, want) {
				t.Fatalf("after %v the positions are %v, want %v", issued[i].command, got, want)
			}
		}
	})
}

func FuzzOffsetCommands(f *testing.F) {
	f.Add(EncodeCommand(commitOf("g", 1, 2, 10)), EncodeCommand(deletionOf("g", 1, 3)))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s := NewState()
		for i, data := range [][]byte{first, second} {
			if c, err := DecodeCommand(data); err == nil {
				_ = s.ApplyCommand(types.Position{Index: types.Index(i + 1), Term: 1}, c) // any outcome will do
			}
		}
		restored, err := Restore(s.Checkpoint())
		if err != nil || !bytes.Equal(restored.Checkpoint(), s.Checkpoint()) {
			t.Fatalf("the state does not survive a checkpoint: %v", err)
		}
	})
}
