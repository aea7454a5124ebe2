package metadata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"highwater/internal/types"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func ids(s *State) (all []types.NodeID) {
	for _, n := range s.Nodes() {
		all = append(all, n.ID)
	}
	return all
}

func drawReplicas(t *rapid.T, nodes []types.NodeID, count int) []types.NodeID {
	return rapid.Permutation(nodes).Draw(t, "replicas")[:count]
}

// drawCluster places topics anyhow on the first few of the nodes. A factor of 0 varies by topic.
func drawCluster(t *rapid.T, racks string, factor int) *State {
	s := withNodes(t, racks)
	used := ids(s)[:rapid.IntRange(max(1, factor), len(racks)).Draw(t, "used nodes")]
	for i := range rapid.IntRange(1, 5).Draw(t, "topics") {
		count := factor
		if count == 0 {
			count = rapid.IntRange(1, min(4, len(used))).Draw(t, "factor")
		}
		var assignment [][]types.NodeID
		for range rapid.IntRange(1, 12).Draw(t, "partitions") {
			assignment = append(assignment, drawReplicas(t, used, count))
		}
		s = apply(t, s, create(fmt.Sprint("t", i), assignment...))
	}
	return s
}

func drawRacks(t *rapid.T) string { return rapid.StringMatching("[abc]{2,8}").Draw(t, "racks") }

// carryOut returns the state after a plan's moves, and how many replicas they copy.
func carryOut(t fataler, s *State, plan []Reassign) (_ *State, copies int) {
	t.Helper()
	if len(plan) == 0 {
		return s, 0
	}
	s = apply(t, s, Command{Reassign: plan})
	var finished []FinishMove
	for group, p := range s.Partitions() {
		copies += len(p.Adding())
		finished = append(finished, FinishMove{group, p.Epoch})
	}
	return apply(t, s, Command{FinishMoves: finished}), copies
}

func held(s *State) map[types.NodeID]int {
	counts := map[types.NodeID]int{}
	for _, p := range s.Partitions() {
		for _, id := range p.Replicas {
			counts[id]++
		}
	}
	return counts
}

func racksOf(s *State, nodes []types.NodeID) int {
	racks := map[string]bool{}
	for _, id := range nodes {
		n, _ := s.Node(id)
		racks[n.Rack] = true
	}
	return len(racks)
}

func TestRebalanceIsEvenAfterTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(2, 8).Draw(t, "nodes")
		s := drawCluster(t, strings.Repeat("a", nodes), rapid.IntRange(1, min(3, nodes)).Draw(t, "factor"))
		before, total := held(s), 0
		for _, count := range before {
			total += count
		}
		excess, lack := 0, 0
		for _, id := range ids(s) {
			excess += max(0, before[id]-(total+nodes-1)/nodes)
			lack += max(0, total/nodes-before[id])
		}
		s, copies := carryOut(t, s, s.PlanRebalance(allUp))
		if leaders, replicas := spread(s); leaders > 1 || replicas > 1 || copies != max(excess, lack) {
			t.Fatalf("leaders differ by %d and replicas by %d, after %d copies where %d do", leaders, replicas, copies, max(excess, lack))
		}
	})
}

func TestRebalanceSpansRacksAndComesToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := drawCluster(t, drawRacks(t), 0)
		s, _ := carryOut(t, before, before.PlanRebalance(allUp))
		for group, p := range s.Partitions() {
			old, _ := before.Partition(group)
			if len(p.Replicas) != len(old.Replicas) || racksOf(s, p.Replicas) != min(len(p.Replicas), racksOf(s, ids(s))) {
				t.Fatalf("%s went from %v to %v", s.Name(group), old.Replicas, p.Replicas)
			}
		}
		if again := s.PlanRebalance(allUp); len(again) > 0 {
			t.Fatalf("a second rebalance wants %+v", again)
		}
	})
}

func TestRebalanceLeavesANodeThatIsDownAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := drawCluster(t, drawRacks(t), 0)
		down := rapid.SampledFrom(ids(before)).Draw(t, "down")
		s, _ := carryOut(t, before, before.PlanRebalance(func(id types.NodeID) bool { return id != down }))
		for group, p := range s.Partitions() {
			old, _ := before.Partition(group)
			if slices.Contains(p.Replicas, down) != slices.Contains(old.Replicas, down) || p.Replicas[0] == down && old.Replicas[0] != down {
				t.Fatalf("%s went from %v to %v", s.Name(group), old.Replicas, p.Replicas)
			}
		}
	})
}

func TestANewNodeGetsItsShareOfEachTopic(t *testing.T) {
	s := withNodes(t, "aaa")
	for _, name := range []string{"a", "b", "c"} {
		s = place(t, s, name, 12, 3, allUp)
	}
	s = apply(t, s, Command{RegisterNodes: []Node{{ID: 4, Rack: "a"}}})
	s, _ = carryOut(t, s, s.PlanRebalance(allUp))
	for _, topic := range s.Topics() {
		holds, leads := 0, 0
		for _, p := range topic.Partitions {
			switch slices.Index(p.Replicas, 4) {
			case 0:
				holds, leads = holds+1, leads+1
			case 1, 2:
				holds++
			}
		}
		if holds != 9 || leads != 3 {
			t.Errorf("of topic %s it holds %d and leads %d", topic.Name, holds, leads)
		}
	}
}

func TestADrainMovesOnlyWhatItMust(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := drawCluster(t, drawRacks(t), 0)
		drained := rapid.SampledFrom(ids(before)).Draw(t, "drained")
		rest := without(ids(before), on(drained))
		s := apply(t, before, Command{DrainNode: &DrainNode{ID: drained}})
		s, _ = carryOut(t, s, s.PlanUpkeep(3, allUp))
		for group, p := range s.Partitions() {
			old, _ := before.Partition(group)
			kept := without(old.Replicas, on(drained))
			racks := min(racksOf(s, kept)+len(p.Replicas)-len(kept), racksOf(s, rest))
			if slices.Contains(p.Replicas, drained) || len(without(kept, p.Replicas)) > 0 || racksOf(s, p.Replicas) != racks ||
				len(p.Replicas) != min(len(old.Replicas), len(rest)) || p.Factor() != len(old.Replicas) {
				t.Fatalf("%s went from %v to %+v", s.Name(group), old.Replicas, p)
			}
		}
		if again := s.PlanUpkeep(3, allUp); len(again) > 0 {
			t.Fatalf("the controller would go on with %+v", again)
		}
	})
}

func TestReplicasAreGivenUpAndRegainedWithTheNodes(t *testing.T) {
	s := place(t, withNodes(t, "aa"), CoordinatorTopic, 12, 2, allUp)
	upkeep := func(c Command, up func(types.NodeID) bool, shards, replicas int) {
		t.Helper()
		s = apply(t, s, c)
		s, _ = carryOut(t, s, s.PlanUpkeep(3, up))
		leads := map[types.NodeID]int{}
		for _, p := range s.Coordinators().Partitions {
			if leads[p.Replicas[0]]++; len(p.Replicas) != shards {
				t.Fatalf("a shard is on %v, want %d nodes", p.Replicas, shards)
			}
		}
		if counts := slices.Collect(maps.Values(leads)); len(counts) != shards || slices.Max(counts) != slices.Min(counts) {
			t.Fatalf("the shards' leaders are %v", leads)
		}
		if topic := s.Topic("t"); topic != nil && (len(topic.Partitions[0].Replicas) != replicas || topic.Partitions[0].Factor() != 3) {
			t.Fatalf("the partition is %+v, want %d replicas of 3", topic.Partitions[0], replicas)
		}
	}
	upkeep(Command{RegisterNodes: []Node{{ID: 3}}}, allUp, 3, 0)
	s = place(t, s, "t", 1, 3, allUp)
	upkeep(Command{DrainNode: &DrainNode{ID: 1}}, allUp, 2, 2)
	upkeep(Command{RegisterNodes: []Node{{ID: 4}}}, func(id types.NodeID) bool { return id != 4 }, 2, 2)
	upkeep(Command{RegisterNodes: []Node{{ID: 4}}}, allUp, 3, 3)
}

func TestANewFactorKeepsWhatItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := drawCluster(t, drawRacks(t), 0)
		topic, factor := before.Topic("t0"), rapid.IntRange(1, len(before.Nodes())).Draw(t, "new factor")
		plan, err := before.PlanFactor(topic, factor, allUp)
		if err != nil {
			t.Fatal(err)
		}
		s, copies := carryOut(t, before, plan)
		if want := len(topic.Partitions) * max(0, factor-len(topic.Partitions[0].Replicas)); copies != want {
			t.Fatalf("%d copies where %d do", copies, want)
		}
		for group, p := range s.Partitions() {
			old, _ := before.Partition(group)
			if own := group.Topic() == topic.Serial; own && (len(p.Replicas) != factor || p.Owed != 0) || !own && !slices.Equal(p.Replicas, old.Replicas) {
				t.Fatalf("%s went from %v to %+v", s.Name(group), old.Replicas, p)
			}
		}
	})
}

func TestALowerFactorDropsNodesThatAreDown(t *testing.T) {
	s := place(t, withNodes(t, "aaa"), "t", 6, 3, allUp)
	plan, err := s.PlanFactor(s.Topic("t"), 1, func(id types.NodeID) bool { return id != 1 })
	if s, _ := carryOut(t, s, plan); err != nil || !maps.Equal(held(s), map[types.NodeID]int{2: 3, 3: 3}) {
		t.Errorf("the nodes hold %v, %v", held(s), err)
	}
	for _, factor := range []int{0, 4} {
		if _, err := s.PlanFactor(s.Topic("t"), factor, allUp); !errors.Is(err, ErrInvalidReplicationFactor) {
			t.Errorf("%d replicas gave %v", factor, err)
		}
	}
}

// BenchmarkRebalance plans for a cluster that has grown from 6 nodes to 9. Time should grow with the partitions.
func BenchmarkRebalance(b *testing.B) {
	for _, topics := range []int{10, 100} {
		s := withNodes(b, "abcabc")
		for i := range topics {
			s = place(b, s, fmt.Sprint("t", i), 1000, 3, allUp)
		}
		s = apply(b, s, Command{RegisterNodes: []Node{{ID: 7, Rack: "a"}, {ID: 8, Rack: "b"}, {ID: 9, Rack: "c"}}})
		b.Run(fmt.Sprint("partitions=", 1000*topics), func(b *testing.B) {
			for b.Loop() {
				s.PlanRebalance(allUp)
			}
		})
	}
}
