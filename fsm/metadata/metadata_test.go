package metadata

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"highwater/internal/types"
)

func apply(t fataler, s *State, c Command) *State {
	t.Helper()
	encoded, err := c.Encode()
	if err == nil {
		c, err = DecodeCommand(encoded)
	}
	if err == nil {
		s, err = s.Apply(c)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// withNodes returns a cluster with a node for each letter, which names its rack.
func withNodes(t fataler, racks string) *State {
	var nodes []Node
	for i, rack := range racks {
		nodes = append(nodes, Node{ID: types.NodeID(i + 1), Incarnation: 100, Rack: string(rack)})
	}
	return apply(t, NewState(), Command{RegisterNodes: nodes})
}

func idOf(name string) (id types.TopicID) {
	copy(id[:], name)
	return id
}

func create(name string, assignment ...[]types.NodeID) Command {
	return Command{CreateTopic: &CreateTopic{Name: name, ID: idOf(name), Assignment: assignment}}
}

func on(nodes ...types.NodeID) []types.NodeID { return nodes }

func TestTheLifeOfATopic(t *testing.T) {
	id := idOf("orders")
	created := apply(t, withNodes(t, "aaa"), create("orders", on(1, 2)))
	s := apply(t, created, Command{RegisterNodes: []Node{{ID: 2, Incarnation: 200}}})
	s = apply(t, s, Command{GrowTopic: &GrowTopic{ID: id, From: 1, To: 2, Assignment: [][]types.NodeID{on(2, 3)}}})
	partitions := s.Topic("orders").Partitions
	if got := fmt.Sprint(partitions[0].Founders, partitions[1].Founders); got != "[1@0000000000000064 2@0000000000000064] [2@00000000000000c8 3@0000000000000064]" {
		t.Errorf("a node's new directory must found only the later partition: %s", got)
	}
	for _, step := range []struct {
		alter AlterTopic
		want  string
	}{
		{AlterTopic{Set: map[string]string{"a": "1", "b": "2"}}, "map[a:1 b:2]"},
		{AlterTopic{Set: map[string]string{"c": "3"}, Unset: []string{"a"}}, "map[b:2 c:3]"},
		{AlterTopic{Set: map[string]string{"d": "4"}, ReplaceAll: true}, "map[d:4]"},
	} {
		step.alter.ID = id
		if s = apply(t, s, Command{AlterTopic: &step.alter}); fmt.Sprint(s.TopicByID(id).Settings) != step.want {
			t.Errorf("settings are %v, want %s", s.TopicByID(id).Settings, step.want)
		}
	}
	if old := created.Topic("orders"); len(old.Partitions) != 1 || len(old.Settings) != 0 {
		t.Errorf("an earlier state has changed: %+v", old)
	}

	s = apply(t, s, Command{DeleteTopic: &DeleteTopic{ID: id}})
	s = apply(t, s, create("orders", on(3)))
	if !s.Deleted(1) || s.Deleted(2) || s.Deleted(3) || s.Topic("orders").Serial != 2 {
		t.Errorf("only serial 1 is deleted, and the topic has serial %d", s.Topic("orders").Serial)
	}
	if NewState().Deleted(1) {
		t.Error("an empty state orders a deletion")
	}
}

func TestRefusals(t *testing.T) {
	s := apply(t, withNodes(t, "aaa"), create("a.b", on(1)))
	grow := func(from, to int, assignment ...[]types.NodeID) Command {
		return Command{GrowTopic: &GrowTopic{ID: idOf("a.b"), From: from, To: to, Assignment: assignment}}
	}
	for _, c := range []struct {
		command Command
		kind    error
		words   string
	}{
		{create("a.b", on(1)), ErrTopicExists, "already exists"},
		{create("a_b", on(1)), ErrInvalidTopic, `collides with the existing topic "a.b"`},
		{create("", on(1)), ErrInvalidTopic, "empty"},
		{create("..", on(1)), ErrInvalidTopic, "cannot be named"},
		{create("../x", on(1)), ErrInvalidTopic, "'/'"},
		{create("bell\a", on(1)), ErrInvalidTopic, `"bell\a"`},
		{create(strings.Repeat("x", 250), on(1)), ErrInvalidTopic, "at most 249"},
		{create("x"), ErrInvalidPartitions, "at least 1"},
		{create("x", make([][]types.NodeID, MaxTopicPartitions+1)...), ErrInvalidPartitions, "at most 10000"},
		{create("x", on()), ErrInvalidAssignment, "no replicas"},
		{create("x", on(1, 4)), ErrInvalidAssignment, "node 4, which is not in the cluster"},
		{create("x", on(1, 1)), ErrInvalidAssignment, "twice"},
		{create("x", on(1), on(1, 2)), ErrInvalidAssignment, "has 2 replicas"},
		{grow(1, 1), ErrInvalidPartitions, "can only grow"},
		{grow(2, 3, on(1)), ErrInvalidPartitions, "by now"},
		{grow(1, 3, on(1)), ErrInvalidAssignment, "1 are assigned"},
		{Command{AlterTopic: &AlterTopic{}}, ErrUnknownTopic, "does not exist"},
		{Command{DeleteTopic: &DeleteTopic{}}, ErrUnknownTopic, "does not exist"},
	} {
		_, err := s.Apply(c.command)
		var received RefusalError // as by the node that asked
		sent, _ := json.Marshal(err)
		if json.Unmarshal(sent, &received) != nil || !errors.Is(&received, c.kind) || !strings.Contains(received.Error(), c.words) {
			t.Errorf("got %v, want %v with %q", err, c.kind, c.words)
		}
	}
}

func TestTheCoordinatorTopicIsHidden(t *testing.T) {
	s := apply(t, withNodes(t, "a"), create(CoordinatorTopic, on(1)))
	if s.Coordinators() == nil || s.Topic(CoordinatorTopic) != nil || s.TopicByID(idOf(CoordinatorTopic)) != nil || len(s.Topics()) > 0 {
		t.Error("clients can see it, or the coordinators cannot")
	}
	if CheckTopicName(CoordinatorTopic) == nil {
		t.Error("a user may take its name")
	}
}

func allUp(types.NodeID) bool { return true }

func place(t fataler, s *State, name string, partitions, replicas int, up func(types.NodeID) bool) *State {
	t.Helper()
	assignment, err := s.Place(&Topic{Name: name}, partitions, replicas, up)
	if err != nil {
		t.Fatal(err)
	}
	return apply(t, s, create(name, assignment...))
}

// spread returns by how much the busiest node exceeds the idlest, in leaders and in replicas.
func spread(s *State) (leaders, replicas int) {
	leads, holds := make([]int, len(s.Nodes())), make([]int, len(s.Nodes()))
	for _, t := range s.Topics() {
		for _, p := range t.Partitions {
			leads[p.Replicas[0]-1]++
			for _, id := range p.Replicas {
				holds[id-1]++
			}
		}
	}
	return slices.Max(leads) - slices.Min(leads), slices.Max(holds) - slices.Min(holds)
}

func TestPlacementIsEven(t *testing.T) {
	for _, racks := range []string{"a", "aa", "aaa", "aaaa", "aaaaa", "aaaaaaa", "abc", "aabb", "abcabc", "aaabbbccc"} {
		slack := 1
		if racks == "aaabbbccc" {
			slack = 2 // where a partition spans only some racks, or one twice, that comes first
		}
		for replicas := 1; replicas <= min(len(racks), 5); replicas++ {
			many := withNodes(t, racks)
			for count := 1; count <= 30; count++ {
				many = place(t, many, fmt.Sprint("t", count), 1, replicas, allUp)
				one := place(t, withNodes(t, racks), "t", count, replicas, allUp)
				for shape, s := range map[string]*State{"partitions": one, "topics": many} {
					if l, r := spread(s); l > 1 || r > slack {
						t.Errorf("%d %s with %d replicas on %q: leaders differ by %d, replicas by %d", count, shape, replicas, racks, l, r)
					}
				}
			}
		}
	}
}

func TestPlacementSpansRacks(t *testing.T) {
	for racks, want := range map[string]int{"aabbcc": 3, "aaaabc": 3, "aaab": 2} {
		for _, p := range place(t, withNodes(t, racks), "t", 12, 3, allUp).Topic("t").Partitions {
			used := map[byte]bool{}
			for _, id := range p.Replicas {
				used[racks[id-1]] = true
			}
			if len(used) != want {
				t.Errorf("on %q, nodes %v span the racks %q", racks, p.Replicas, slices.Sorted(maps.Keys(used)))
			}
		}
	}
}

func TestPlacementUsesADownNodeOnlyIfItMust(t *testing.T) {
	s, up := withNodes(t, "aaa"), func(id types.NodeID) bool { return id != 1 }
	for replicas, wantAt := range map[int]int{2: -1, 3: 2} {
		for _, p := range place(t, s, "t", 6, replicas, up).Topic("t").Partitions {
			if slices.Index(p.Replicas, 1) != wantAt {
				t.Errorf("with node 1 down: %v", p.Replicas)
			}
		}
	}
	for _, replicas := range []int{0, 4} {
		if _, err := s.Place(&Topic{}, 1, replicas, up); !errors.Is(err, ErrInvalidReplicationFactor) {
			t.Errorf("%d replicas gave %v", replicas, err)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	for _, data := range []string{"", "\x02{}", "\x01" + `{"rename_topic":{}}`, "\x01" + `{"delete_topic":{"after":1}}`} {
		if _, err := DecodeCommand([]byte(data)); err == nil {
			t.Errorf("%q was accepted", data)
		}
	}
}

func FuzzCommandsAndCheckpoints(f *testing.F) {
	s := apply(f, withNodes(f, "abc"), create("orders", on(1, 2), on(2, 3)))
	for _, c := range []Command{create("x", on(3)), {DeleteTopic: &DeleteTopic{ID: idOf("orders")}}, {RegisterNodes: []Node{{ID: 9}}}} {
		encoded, _ := c.Encode()
		f.Add(encoded)
	}
	checkpoint, _ := s.Checkpoint()
	f.Add(checkpoint)
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = Restore(data)
		c, err := DecodeCommand(data)
		if err != nil {
			return
		}
		next, err := s.Apply(c)
		if err != nil {
			return
		}
		saved, _ := next.Checkpoint()
		restored, err := Restore(saved)
		if err != nil {
			t.Fatal(err)
		}
		if again, _ := restored.Checkpoint(); !bytes.Equal(again, saved) || len(restored.Topics()) != len(next.Topics()) {
			t.Fatalf("%s came back as %s", saved, again)
		}
	})
}
