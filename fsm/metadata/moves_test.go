package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"highwater/internal/types"
)

var first = types.TopicSerial(1).Group(0)

func firstOf(s *State) Partition {
	p, _ := s.Partition(first)
	return p
}

func moveTo(s *State, nodes ...types.NodeID) Command {
	return Command{Reassign: []Reassign{{Group: first, Epoch: firstOf(s).Epoch, To: nodes}}}
}

func finish(epoch Epoch) Command { return Command{FinishMoves: []FinishMove{{first, epoch}}} }

// removal claims that the partition can do without a node.
func removal(s *State, id types.NodeID) Command {
	return Command{RemoveNode: &RemoveNode{ID: id, Spared: map[types.RaftGroup]Epoch{first: firstOf(s).Epoch}}}
}

func TestTheLifeOfAMove(t *testing.T) {
	s := apply(t, withNodes(t, "aaaaa"), create("t", on(1, 2, 3)))
	step := func(what string, c Command, want string) {
		t.Helper()
		s = apply(t, s, c)
		p := firstOf(s)
		if got := fmt.Sprintf("epoch %d: %v +%v -%v %v", p.Epoch, p.Replicas, p.Adding(), p.Removing(), p.Generations); got != want {
			t.Fatalf("after %s: %s, want %s", what, got, want)
		}
	}
	step("a new order", moveTo(s, 3, 2, 1), "epoch 0: [3 2 1] +[] -[] map[]")
	step("a move", moveTo(s, 4, 2, 1), "epoch 1: [4 2 1 3] +[4] -[3] map[4:1]")
	step("a new target", moveTo(s, 5, 2, 1), "epoch 2: [5 2 1 4 3] +[5] -[4 3] map[4:1 5:2]")
	step("word of the old one", finish(1), "epoch 2: [5 2 1 4 3] +[5] -[4 3] map[4:1 5:2]")
	step("its end", finish(2), "epoch 2: [5 2 1] +[] -[] map[5:2]")
	step("a return", moveTo(s, 3, 2, 1), "epoch 3: [3 2 1 5] +[3] -[5] map[3:3 5:2]")
	step("turning back", moveTo(s, firstOf(s).Move.From...), "epoch 4: [5 2 1 3] +[] -[3] map[3:3 5:2]")
	step("its end", finish(4), "epoch 4: [5 2 1] +[] -[] map[5:2]")
	reset := Command{ResetReplica: &ResetReplica{Group: first, Member: s.Member(firstOf(s), 2)}}
	step("a reset", reset, "epoch 5: [5 2 1] +[] -[] map[2:5 5:2]")
	step("the same again", reset, "epoch 5: [5 2 1] +[] -[] map[2:5 5:2]")
}

func TestTheWayOutOfTheCluster(t *testing.T) {
	s := apply(t, withNodes(t, "aaa"), create("t", on(1, 2)))
	refused := func(c Command, kind error, words string) {
		t.Helper()
		if _, err := s.Apply(c); !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
			t.Fatalf("got %v, want %v with %q", err, kind, words)
		}
	}
	remove, forget := Command{RemoveNode: &RemoveNode{ID: 1}}, Command{ForgetNode: new(types.NodeID(1))}
	refused(Command{DrainNode: &DrainNode{ID: 9}}, ErrUnknownNode, "no node 9")
	refused(remove, ErrUnsafe, "drain it first")
	s = apply(t, s, Command{DrainNode: &DrainNode{ID: 1}})
	s = apply(t, s, Command{RegisterNodes: []Node{{ID: 1, Incarnation: 200}}})
	if assignment, _ := s.Place(&Topic{}, 3, 2, allUp); slices.Contains(slices.Concat(assignment...), 1) || s.CheckReplicas(0, on(1)) == nil {
		t.Fatalf("a drained node takes new replicas: %v", assignment)
	}
	refused(remove, ErrOutdated, "t-0")
	refused(Command{Reassign: []Reassign{{Group: first, To: on(3, 2)}}}, ErrOutdated, "t-0")
	s = apply(t, s, moveTo(s, 3, 2))
	refused(forget, ErrUnsafe, "not being removed")
	refused(remove, ErrOutdated, "t-0")
	remove = removal(s, 1)
	s = apply(t, s, Command{ResetReplica: &ResetReplica{Group: first, Member: s.Member(firstOf(s), 2)}})
	refused(remove, ErrOutdated, "t-0")
	s = apply(t, s, removal(s, 1))
	if p := firstOf(s); !slices.Equal(p.Replicas, on(3, 2)) || p.Move == nil || p.Copies() != 2 {
		t.Fatalf("the move must go on without the node: %+v", p)
	}
	refused(Command{DrainNode: &DrainNode{ID: 1, Undo: true}}, ErrUnsafe, "cannot be undone")
	refused(moveTo(s, 1, 2), ErrInvalidAssignment, "not in the cluster")
	s = apply(t, s, forget)
	refused(Command{RegisterNodes: []Node{{ID: 1}}}, ErrUnknownNode, "has been removed")
	refused(Command{AdmitNode: &AdmitNode{Node: Node{ID: 2, Incarnation: 7}, Replaces: 6}}, ErrOutdated, "id 2")
	s = apply(t, s, Command{DrainNode: &DrainNode{ID: 2}})
	refused(Command{DrainNode: &DrainNode{ID: 3}}, ErrUnsafe, "the last")
}

func TestALastCopyIsNotRemoved(t *testing.T) {
	drained := func(from ...types.NodeID) *State {
		s := apply(t, withNodes(t, "aaaa"), create("t", from))
		for _, id := range from {
			s = apply(t, s, Command{DrainNode: &DrainNode{ID: id}})
		}
		return apply(t, s, Command{Reassign: s.PlanUpkeep(1, allUp)})
	}
	one, two := drained(2), drained(2, 3)
	for name, s := range map[string]*State{
		"of one replica":              one,
		"of a move that was turned":   apply(t, one, moveTo(one, 3, 4)),
		"once the other has been too": apply(t, two, removal(two, 3)),
	} {
		if _, err := s.Apply(removal(s, 2)); !errors.Is(err, ErrUnsafe) || !strings.Contains(err.Error(), "the last copy of t-0") {
			t.Errorf("removing the last copy %s gave %v", name, err)
		}
	}
	p := firstOf(one)
	for _, c := range []Command{finish(p.Epoch), {Revive: []Revive{{Group: first, Epoch: p.Epoch, Founder: p.Wanted()[0], Empty: true}}}} {
		s := apply(t, one, c)
		apply(t, s, removal(s, 2))
	}
}

func TestANewEraReusesNothing(t *testing.T) {
	s := apply(t, withNodes(t, "aaa"), create("t", on(1, 2)))
	lost := apply(t, apply(t, s, moveTo(s, 2, 3)), create("lost", on(1)))
	s = apply(t, apply(t, s, Command{BeginEra: new(types.Generation(7))}), create("new", on(1)))
	if s.Era() != 7 || s.Topic("new").Serial <= lost.Topic("lost").Serial || firstOf(s).Epoch <= firstOf(lost).Epoch {
		t.Fatalf("era %d has serial %d and epoch %d", s.Era(), s.Topic("new").Serial, firstOf(s).Epoch)
	}
}

func drawCommand(t *rapid.T, s *State) Command {
	p, node := firstOf(s), rapid.SampledFrom(ids(s)).Draw(t, "node")
	return rapid.SampledFrom([]Command{
		moveTo(s, drawReplicas(t, ids(s), rapid.IntRange(1, min(3, len(ids(s)))).Draw(t, "count"))...),
		finish(p.Epoch),
		finish(p.Epoch - 1),
		{ResetReplica: &ResetReplica{Group: first, Member: s.Member(p, node)}},
		{RegisterNodes: []Node{{ID: node, Incarnation: 1000 + s.Member(p, node).Incarnation}}},
		{Revive: []Revive{{Group: first, Epoch: p.Epoch, Founder: node, Empty: rapid.Bool().Draw(t, "empty")}}},
		{DrainNode: &DrainNode{ID: node}},
		removal(s, node),
		{ForgetNode: &node},
	}).Draw(t, "command")
}

// Raft's safety rests on these: a leader trusts an epoch to name one set of members, and a member
// whose files may have been deleted must never be wanted again.
func TestEpochsNameMembersAndMembersNeverReturn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := apply(t, withNodes(t, "aaaaa"), create("t", on(1, 2, 3)))
		byEpoch, gone := map[Epoch]string{}, map[types.Member]bool{}
		holders := func(s *State) (members []types.Member) {
			for _, id := range firstOf(s).Replicas {
				members = append(members, s.Member(firstOf(s), id))
			}
			return members
		}
		for range 40 {
			p := firstOf(s)
			members := fmt.Sprint(slices.SortedFunc(slices.Values(s.Members(p)), func(a, b types.Member) int { return int(a.Node - b.Node) }))
			if named, ok := byEpoch[p.Epoch]; ok && named != members {
				t.Fatalf("epoch %d names %s and %s", p.Epoch, named, members)
			}
			byEpoch[p.Epoch] = members
			if !slices.Equal(p.Replicas[:len(p.Wanted())], p.Wanted()) || len(without(p.Replicas, ids(s))) > 0 {
				t.Fatalf("on nodes %v the partition is %+v", ids(s), p)
			}

			saved, _ := s.Checkpoint()
			next, err := s.Apply(drawCommand(t, s))
			if again, _ := s.Checkpoint(); !bytes.Equal(again, saved) {
				t.Fatalf("a state has changed from %s to %s", saved, again)
			}
			if err != nil {
				continue
			}
			for _, m := range holders(s) {
				gone[m] = !slices.Contains(holders(next), m)
			}
			for _, m := range holders(next) {
				if gone[m] {
					t.Fatalf("%s is back", m)
				}
			}
			saved, _ = next.Checkpoint()
			if s, err = Restore(saved); err != nil {
				t.Fatal(err)
			}
		}
	})
}
