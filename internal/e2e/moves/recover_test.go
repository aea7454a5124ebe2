package moves

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

type metadataCopy struct {
	LastIndex int  `json:"last_index"`
	Recovered bool `json:"recovered"`
}

// describeMetadata runs `highwater-node recover` on a stopped node.
func describeMetadata(t *testing.T, n *testcluster.Node, flags ...string) (found metadataCopy) {
	t.Helper()
	result := testcluster.Run(t, testcluster.NodeCommand(t, append([]string{"recover", "--data-dir", n.Dir, "--format", "json"}, flags...)...))
	if result.ExitCode != 0 || json.Unmarshal([]byte(result.Stdout), &found) != nil {
		t.Fatalf("recover: %v", result)
	}
	return found
}

// awaitPlan waits until a number of partitions are known to have lost their majority.
func (s site) awaitPlan(partitions int) (plan admin.RecoverPlan) {
	s.t.Helper()
	testcluster.Eventually(s.t, "a plan", func() (err error) {
		if plan, err = call(s, admin.Recover, admin.RecoverArgs{}); err == nil && len(plan.Partitions) != partitions {
			err = fmt.Errorf("it is %+v", plan)
		}
		return err
	})
	return plan
}

func (s site) recover(args admin.RecoverArgs) []admin.Recovery {
	s.t.Helper()
	plan, err := call(s, admin.Recover, args)
	testcluster.Must(s.t, err)
	return plan.Partitions
}

func awaitSetAside(t *testing.T, n *testcluster.Node, topic string) {
	t.Helper()
	testcluster.Eventually(t, "the lost replica to be set aside", func() error {
		if len(files(n, "aside/"+topic+"-0.*/*.log")) == 0 {
			return errors.New("it is not")
		}
		return nil
	})
}

func TestAPartitionIsRecoveredFromItsMostCompleteCopy(t *testing.T) {
	s := start(t, 7)
	s.create("t", 5, 6, 7, 1, 2)
	s.MustRun(s.t, "a\n", "produce", "t")
	s.WaitInSync("t")
	one := admin.RecoverArgs{Topic: "t", Partition: new(types.PartitionID(0)), Confirm: true}
	_, err := call(s, admin.Recover, one)
	refused(t, err, "leads it")

	for i, id := range on(1, 2) {
		s.Node(id).Kill()
		s.MustRun(s.t, []string{"b\n", "lost\n"}[i], "produce", "t")
		testcluster.Eventually(t, "node 2 to have all that it is to have", func() error {
			if p := s.Describe("t").Partitions[0]; id == 1 && *p.Replicas[1].LogEndOffset != 2 {
				return fmt.Errorf("%+v", p)
			}
			return nil
		})
	}
	epoch := s.Describe("t").Partitions[0].LeaderEpoch
	for _, id := range on(5, 6, 7) {
		s.Node(id).Kill()
	}
	for _, id := range on(1, 2) {
		s.Node(id).Start()
		s.Node(id).WaitReady()
	}
	s.awaitStatus("the survivors", func(c *admin.ClusterStatus) bool { return c.Nodes[0].Up && c.Nodes[1].Up })
	if r := s.awaitPlan(1).Partitions[0]; r.Done || r.Survivor != 2 || r.LogEndOffset != 2 || !slices.Equal(r.Lost, on(5, 6, 7)) || !strings.Contains(r.Risk, "from offset 2") {
		t.Fatalf("the plan is %+v", r)
	}
	if r := s.recover(one)[0]; !r.Done {
		t.Fatalf("the outcome is %+v", r)
	}
	s.MustRun(s.t, "c\n", "produce", "t")
	if now := s.Describe("t").Partitions[0].LeaderEpoch; now < epoch+1000 {
		t.Errorf("the epoch went from %d to %d", epoch, now)
	}

	s.StartAll() // the lost majority turns up
	s.awaitPlaced("t", 1, 2, 5, 6, 7)
	awaitSetAside(t, s.Node(5), "t")
	s.Node(2).Kill()
	s.expectRecords("t", "a\nb\nc\n")
}

func TestAPartitionWithoutACopyStartsEmptyOnlyOnRequest(t *testing.T) {
	s := start(t, 3)
	s.create("t", 3)
	s.MustRun(s.t, "lost\n", "produce", "t")
	s.Node(3).Kill()
	s.awaitPlan(1)
	if r := s.recover(admin.RecoverArgs{Confirm: true})[0]; r.Done || r.Survivor != types.NoNode || !strings.Contains(r.Risk, "no copy is left") {
		t.Fatalf("without the flag: %+v", r)
	}
	if r := s.recover(admin.RecoverArgs{Confirm: true, AllowEmpty: true})[0]; !r.Done {
		t.Fatalf("with it: %+v", r)
	}
	s.MustRun(s.t, "new\n", "produce", "t")
	s.StartAll()
	awaitSetAside(t, s.Node(3), "t")
	s.expectRecords("t", "new\n")
}

func TestAClusterIsRecoveredFromOneNodeOfThree(t *testing.T) {
	s := start(t, 3)
	s.create("t", 1, 2, 3)
	s.MustRun(s.t, "a\nb\n", "produce", "t")
	s.expectRecords("t", "a\n", "--group", "g", "--max", "1")
	testcluster.Must(t, s.Transactor("open").Write(t.Context(), &kgo.Record{Topic: "t", Value: []byte("never committed")}))
	s.WaitInSync("t")
	shards := s.awaitSettled().InternalPartitions
	survivor := s.Node(3)
	testcluster.Eventually(t, "the survivor to have the commit", func() error {
		if r := s.Describe("t").Partitions[0].Replicas; *r[2].LastIndex < max(*r[0].LastIndex, *r[1].LastIndex) {
			return errors.New("it is behind")
		}
		return nil
	})
	if result := testcluster.Run(t, testcluster.NodeCommand(t, "recover", "--data-dir", survivor.Dir, "--confirm")); result.ExitCode != 1 || !strings.Contains(result.Stderr, "stop the node") {
		t.Fatalf("on a running node: %v", result)
	}
	s.KillAll()
	if first, again := describeMetadata(t, survivor), describeMetadata(t, survivor); first.Recovered || again != first {
		t.Fatalf("without --confirm it went from %+v to %+v", first, again)
	}
	if !describeMetadata(t, survivor, "--confirm").Recovered {
		t.Fatal("--confirm did nothing")
	}
	survivor.Start()
	survivor.WaitReady()
	s.awaitStatus("a controller", func(c *admin.ClusterStatus) bool { return c.Controller == survivor.ID })
	s.awaitPlan(1 + shards)
	s.recover(admin.RecoverArgs{Confirm: true})
	s.MustRun(s.t, "c\n", "produce", "t")
	// The recovered shard fences its producers, which aborts the open transaction.
	testcluster.Eventually(t, "the transaction to end", func() error {
		if p := s.Describe("t").Partitions[0]; p.LastStableOffset == nil || *p.LastStableOffset != *p.HighWatermark {
			return fmt.Errorf("%+v", p)
		}
		return nil
	})
	s.expectRecords("t", "b\nc\n", "--group", "g")

	// One lost node is replaced, and the other turns up with its files.
	s.Join(survivor)
	testcluster.Must(t, s.remove(1))
	s.Node(1).WaitRemoved()
	s.Node(2).Start()
	s.awaitMembers(on(2, 3, 4), on(2, 3, 4))
	s.awaitSettled()
	awaitSetAside(t, s.Node(2), "t")
	survivor.Kill()
	s.create("later", 2, 4)
	s.expectRecords("t", "a\nb\nc\n")
}

func TestNodesThatKnowMoreThanTheRecoveredOneStop(t *testing.T) {
	s := start(t, 3)
	s.create("t", 1, 2, 3)
	survivor := s.Node(3)
	survivor.Stop()
	s.create("lost", 1, 2)
	s.KillAll()
	describeMetadata(t, survivor, "--confirm")
	survivor.Start()
	survivor.WaitReady()
	s.create("new", 3)

	ahead := s.Others(survivor)
	for _, n := range ahead {
		n.Start()
	}
	for _, n := range ahead {
		if code := n.Wait(); code != 1 || !strings.Contains(n.Log(), "cannot follow it") || !exists(n, "lost-0") {
			t.Fatalf("node %d ended with %d", n.ID, code)
		}
		n.Wipe()
	}
	s.StartAll()
	if status := s.awaitMembers(on(1, 2, 3), on(1, 2, 3)); status.Topics != 2 {
		t.Fatalf("the cluster has %d topics", status.Topics)
	}
}
