package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/batch/batchtest"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestARetriedBatchGetsItsFirstOffsetFromANewLeader(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	c.CreateTopic("orders", 1, 3)
	c.MustRun(t, "before\n", "produce", "orders")
	send := func(when string) {
		t.Helper()
		var offset int64
		testcluster.Eventually(t, "a leader to answer", func() (err error) {
			offset, err = produceAt(c.Leader("orders", 0), "orders", batchtest.Spec{Values: []string{"once"}, Producer: &batchtest.Producer{ID: 7}})
			return err
		})
		expect(t, "offset "+when, offset, 1)
	}
	send("at first")
	c.MustRun(t, "after\n", "produce", "orders")
	c.Leader("orders", 0).Kill()
	send("from a new leader")
	c.KillAll()
	c.StartAll()
	send("after all nodes were killed")
	expect(t, "records", consume(t, c, "orders"), "before\nonce\nafter\n")
}

func TestADeposedLeaderNeverListsAStaleHighWatermark(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	c.CreateTopic("orders", 1, 3)
	// Node 1 is the preferred leader. With a lease of an hour, it cannot notice by itself that it is deposed.
	old := c.Node(1)
	c.KillAll()
	old.Start("--set", "raft.election.timeout.ms=1h", "--set", "broker.session.timeout.ms=1h")
	c.Node(2).Start("--set", "raft.election.timeout.ms=1h")
	c.Node(2).WaitReady()
	old.WaitReady()
	awaitPartition(t, old, "orders", "node 1 to lead", func(p admin.PartitionStatus) bool { return p.Leader == 1 })
	c.MustRun(t, "a\n", "produce", "orders")

	old.Pause()
	c.Node(2).Kill()
	others := c.Others(old)
	for _, n := range others {
		n.Start()
	}
	c.MustRun(t, "b\nc\n", "produce", "orders", "--brokers", others[0].Addr+","+others[1].Addr, "--timeout", "80s")
	for _, n := range others {
		n.Kill()
	}

	old.Resume()
	p := awaitPartition(t, old, "orders", "node 1 to answer", func(admin.PartitionStatus) bool { return true })
	expect(t, "what node 1 believes", [2]int{int(p.Leader), int(*p.HighWatermark)}, [2]int{1, 1})
	if hw, err := highWatermarkAt(old, "orders"); !errors.Is(err, kerr.NotLeaderForPartition) {
		t.Fatalf("with the true HW at 3, it answered %d, %v", hw, err)
	}
}

func TestSIGTERMHandsLeadershipOverAndItReturns(t *testing.T) {
	t.Parallel()
	// No election can start by a timeout, so only a handover can move a leader.
	c := testcluster.Start(t, testcluster.Set("raft.election.timeout.ms", "1h"), testcluster.Set("leader.imbalance.check.interval.seconds", "1"))
	c.CreateTopic("orders", 6, 3)
	leaders := func(want ...int) func(*admin.ClusterStatus) bool {
		return func(s *admin.ClusterStatus) bool {
			return s.Controller != types.NoNode && slices.EqualFunc(s.Nodes, want, func(n admin.NodeStatus, want int) bool { return want < 0 || n.Leaders == want }) && s.Leaderless == 0
		}
	}
	c.WaitInSync("orders")
	awaitCluster(t, c.Node(2), "an even spread", leaders(2, 2, 2))
	c.Node(1).Stop()
	awaitCluster(t, c.Node(2), "the others to lead", leaders(0, -1, -1))
	c.CreateTopic("while-down", 3, 3)
	c.StartAll()
	c.WaitInSync("while-down")
	awaitCluster(t, c.Node(2), "node 1 to get its partitions back", leaders(2, -1, -1))
}

func TestPartitionsGoOnWithoutTheMetadataGroup(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	c.CreateTopic("alone", 1, 1)
	c.MustRun(t, "a\n", "produce", "alone")
	survivor := c.Leader("alone", 0)
	c.KillAll()
	survivor.Start()
	survivor.WaitReady()

	c.MustRun(t, "b\n", "produce", "alone")
	expect(t, "records", consume(t, c, "alone"), "a\nb\n")
	request := kmsg.NewPtrCreateTopicsRequest()
	request.TimeoutMillis = 1000
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "more", NumPartitions: 1, ReplicationFactor: 1}}
	response, err := testcluster.Ask[*kmsg.CreateTopicsResponse](survivor, request)
	testcluster.Must(t, err)
	if answer := response.Topics[0]; answer.ErrorMessage == nil || !strings.Contains(*answer.ErrorMessage, "nothing was changed") {
		t.Fatalf("a new topic without a majority: %+v", answer)
	}
	c.StartAll()
	c.MustRun(t, "", "topic", "create", "more") // so the refused one has not appeared
}
