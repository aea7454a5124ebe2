package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
)

func TestNothingOfADeletedTopicReachesItsSuccessor(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	c.CreateTopic("orders", 2, 3)
	c.MustRun(t, "old\nold\nold\n", "produce", "orders", "--partition", "0")
	c.WaitInSync("orders")
	old := c.Describe("orders").ID

	absent := c.Node(1)
	absent.Kill()
	c.MustRun(t, "", "topic", "delete", "orders")
	c.CreateTopic("orders", 1, 3)
	c.MustRun(t, "new\n", "produce", "orders")
	c.StartAll()
	for _, n := range c.Nodes() {
		testcluster.Eventually(t, "the old partition's files to go", func() error {
			if _, err := os.Stat(filepath.Join(n.Dir, "orders-1")); !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("node %d has them", n.ID)
			}
			return nil
		})
	}
	c.WaitInSync("orders")
	if c.Describe("orders").ID == old {
		t.Error("the topic has its old id")
	}
	expect(t, "LEO on the node that was away", *c.Describe("orders").Partitions[0].Replicas[0].LogEndOffset, 1)
	expect(t, "records", consume(t, c, "orders"), "new\n")
}

func TestSixNodesOnThreeRacks(t *testing.T) {
	t.Parallel()
	// The timeouts are long, so that a busy machine cannot move a leader or make a node look down.
	c := testcluster.Start(t, testcluster.Nodes(6), testcluster.Racks("a", "b", "c"),
		testcluster.Set("raft.election.timeout.ms", "1h"), testcluster.Set("broker.session.timeout.ms", "1m"))
	for _, n := range c.Nodes() {
		awaitCluster(t, n, "all to be up", func(s *admin.ClusterStatus) bool {
			return len(s.Nodes) == 6 && !slices.ContainsFunc(s.Nodes, func(n admin.NodeStatus) bool { return !n.Up })
		})
	}
	c.MustRun(t, "", "topic", "create", "orders", "--partitions", "6", "--brokers", c.Node(6).Addr)
	c.MustRun(t, "", "topic", "alter", "orders", "--partitions", "12")
	status := awaitCluster(t, c.Node(6), "leaders", func(s *admin.ClusterStatus) bool { return s.Partitions == 12 && s.Leaderless == 0 })
	expect(t, "metadata voters", voters(status), 5)
	for _, n := range status.Nodes {
		expect(t, fmt.Sprint("leaders and replicas on node ", n.ID), [2]int{n.Leaders, n.Replicas}, [2]int{2, 6})
	}
	for _, p := range c.Describe("orders").Partitions {
		racks := map[string]bool{}
		for _, r := range p.Replicas {
			racks[status.Nodes[r.ID-1].Rack] = true
		}
		expect(t, fmt.Sprint("racks of partition ", p.Partition), len(racks), 3)
	}
}
