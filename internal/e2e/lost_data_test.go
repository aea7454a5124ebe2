package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestAnEmptyDirectoryFoundsNoSecondCluster(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	c.CreateTopic("orders", 1, 3)
	c.MustRun(t, "a\n", "produce", "orders")
	whole := func(s *admin.ClusterStatus) bool { return voters(s) == 3 && s.UnderReplicated == 0 }
	before := awaitCluster(t, c.Node(1), "a whole cluster", whole)
	c.KillAll()

	founder := c.Node(1)
	founder.Wipe()
	founder.Start()
	founder.WaitLogged(t, "a new cluster needs every listed peer")
	if testcluster.Ready(founder.HTTPAddr) == nil {
		t.Fatal("it serves clients")
	}
	c.StartAll()
	expect(t, "cluster id", awaitCluster(t, founder, "a whole cluster", whole).ClusterID, before.ClusterID)
	expect(t, "records", consume(t, c, "orders"), "a\n")
}

func TestAnEmptyDirectoryDoesNotVoteAsItsOldSelf(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Set("raft.election.timeout.ms", "500"))
	c.CreateTopic("orders", 1, 3)
	c.WaitInSync("orders")
	behind, wiped, keeper := c.Node(1), c.Node(2), c.Node(3)
	behind.Kill()
	c.MustRun(t, "on two nodes\n", "produce", "orders")
	c.KillAll()

	// Were the wiped node to vote, the one that lacks the record would lead, and erase it.
	wiped.Wipe()
	behind.Start()
	wiped.Start()
	wiped.WaitLogged(t, "waiting for the metadata group to register this node") // many elections' time
	behind.WaitReady()
	p := awaitPartition(t, behind, "orders", "a campaign", func(p admin.PartitionStatus) bool { return p.Replicas[0].Role != admin.RoleOffline })
	expect(t, "leader", p.Leader, types.NoNode)

	keeper.Start()
	c.StartAll()
	c.WaitInSync("orders")
	expect(t, "records", consume(t, c, "orders"), "on two nodes\n")
}

func TestEveryNodeIsRebuiltInTurn(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t)
	c.CreateTopic("orders", 1, 3, "segment.bytes=4096")
	c.CreateTopic("gone", 1, 3)
	c.MustRun(t, "", "topic", "delete", "gone")
	c.CreateTopic("lonely", 1, 1)
	var want string
	for _, n := range c.Nodes() {
		line := strings.Repeat(n.Addr, 300) + "\n"
		c.MustRun(t, line, "produce", "orders")
		want += line
		n.Kill()
		n.Wipe()
		c.StartAll()
		c.WaitInSync("orders")
		awaitCluster(t, n, "its vote on metadata", func(s *admin.ClusterStatus) bool { return voters(s) == 3 })
	}
	expect(t, "records", consume(t, c, "orders"), want)
	expect(t, "leader of a partition with no copy left", c.Describe("lonely").Partitions[0].Leader, types.NoNode)
}

func TestALeaderThatFindsDamageGivesWay(t *testing.T) {
	t.Parallel()
	// At this rate the repair outlasts the test.
	c := testcluster.Start(t, testcluster.Set("raft.election.timeout.ms", "1h"), testcluster.Set("replica.catchup.bytes.per.second", "1KiB"))
	c.CreateTopic("orders", 1, 3)
	records := "the needle" + strings.Repeat(".", 200<<10) + "\n"
	c.MustRun(t, records, "produce", "orders")
	c.MustRun(t, "last\n", "produce", "orders")
	c.WaitInSync("orders")
	c.StopAll()

	damaged := c.Node(1) // the preferred leader, and the only one that will campaign
	damaged.ExpectDamage()
	segments, err := filepath.Glob(filepath.Join(damaged.Dir, "orders-0", "*.log"))
	testcluster.Must(t, err)
	data, err := os.ReadFile(segments[0])
	testcluster.Must(t, err)
	testcluster.Must(t, os.WriteFile(segments[0], bytes.Replace(data, []byte("needle"), []byte("noodle"), 1), 0o600))
	c.StartAll()

	expect(t, "records", consume(t, c, "orders"), records+"last\n")
	p := c.Describe("orders").Partitions[0]
	if p.Leader == damaged.ID || !strings.Contains(p.Replicas[0].Problem, filepath.Base(segments[0])) {
		t.Fatalf("node %d leads, and node 1 reports %q", p.Leader, p.Replicas[0].Problem)
	}
}
