package membership

import (
	"testing"

	"highwater/internal/e2e/runbook"
	"highwater/internal/testcluster"
)

func TestGrowRunbook(t *testing.T) {
	t.Parallel()
	o := start(t, testcluster.Secure())
	o.fill("orders", 4, 3)
	page := runbook.Open(t, o.Cluster, "grow")
	page.Until("highwater cluster status", "3 of 3 nodes up", "healthy")
	page.Serve(o.Add(), "highwater-node run")
	page.Until("highwater cluster status", "4 of 4 nodes up")
	o.ends(page.Run("highwater cluster rebalance --dry-run"), 0, "orders", "planned")
	o.wantReplicas("1:4 2:4 3:4 4:0")
	o.ends(page.Run("highwater cluster rebalance"), 0, "The cluster is balanced.")
	o.wantReplicas("1:3 2:3 3:3 4:3")
	page.Until("highwater cluster status", "healthy")
	o.ok("cluster rebalance", "balanced already")
	o.wantFilled("orders")
}

func TestShrinkRunbook(t *testing.T) {
	t.Parallel()
	o := start(t, testcluster.Nodes(4))
	o.fill("orders", 4, 3)
	page := runbook.Open(t, o.Cluster, "shrink")
	page.Until("highwater cluster status", "4 of 4 nodes up", "healthy")
	o.ends(page.Run("highwater cluster drain 2"), 0, "Node 2 is drained")
	o.shows("cluster status", "2 up, drained")
	page.Run("highwater cluster remove 2")
	o.Node(2).WaitRemoved()
	page.On(o.Node(2))
	page.Run("rm")
	page.Until("highwater cluster status", "3 of 3 nodes up", "healthy")
	o.wantReplicas("1:4 3:4 4:4")
	o.wantFilled("orders")
}

func TestReplaceNodeRunbook(t *testing.T) {
	t.Parallel()
	o := start(t)
	o.fill("orders", 3, 3)
	o.Node(3).Kill()
	page := runbook.Open(t, o.Cluster, "replace-node")
	page.Until("highwater cluster status", "3 down", "partitions: 3 under-replicated")
	page.Serve(o.Add(), "highwater-node run")
	o.ends(page.Run("highwater cluster remove 3"), 0, "Removed node 3")
	o.Node(3).WaitRemoved()
	o.wantReplicas("1:3 2:3 4:3")
	page.Run("highwater cluster rebalance")
	page.Until("highwater cluster status", "3 of 3 nodes up", "healthy")
	o.Node(1).Kill() // the new node's copies count
	o.wantFilled("orders")
}

func TestReplicationFactorRunbook(t *testing.T) {
	t.Parallel()
	o := start(t)
	o.fill("orders", 3, 1)
	page := runbook.Open(t, o.Cluster, "replication-factor")
	page.Run("highwater topic describe")
	o.fails("topic alter orders --replicas 4", "INVALID_REPLICATION_FACTOR")
	o.ends(page.Run("highwater topic alter orders --replicas 3"), 0, "has 3 replicas")
	o.wantReplicas("1:3 2:3 3:3")
	page.Run("highwater topic alter orders --set")
	o.fails("topic alter orders --replicas 2", "min.insync.replicas=3")
	o.fails("cluster drain 1", "min.insync.replicas=3")
	page.Run("highwater topic alter orders --unset")
	page.Run("highwater topic alter orders --replicas 1")
	o.wantReplicas("1:1 2:1 3:1")
	page.Run("highwater topic describe")
	o.wantFilled("orders")
}

func TestLostMajorityRunbook(t *testing.T) {
	t.Parallel()
	o := start(t)
	o.fill("orders", 1, 3)
	o.fill("audit", 1, 1)
	o.ok("topic move audit --partition 0 --to 3")
	o.ok("consume orders --group billing --max 150")
	o.ok("cluster recover --confirm", "Nothing to recover")

	// Node 1 misses a record that is acknowledged. A clean stop leaves it with all before that.
	o.ends(o.Cluster.Run("200:record\n", "produce", "orders", "--key-separator", ":"), 0)
	o.WaitInSync("orders")
	o.Node(1).Stop()
	o.ends(o.Cluster.Run("lost\n", "produce", "orders"), 0)
	o.KillAll()
	o.Node(1).Start()

	page := runbook.Open(t, o.Cluster, "lost-majority")
	page.Until("highwater cluster status", "No controller")
	o.Node(1).Stop()
	page.On(o.Node(1))
	o.ends(page.Run("highwater-node recover"), 0, "Nothing was changed")
	page.Run("highwater-node recover")
	page.Serve(o.Node(1), "highwater-node run")

	o.ends(page.Run("highwater cluster recover"), 0, "orders 0 2,3 1 201 records from offset 201", "audit 0 3 - - no copy", "Nothing was changed")
	o.ok("topic describe orders", "NO LEADER")
	o.ends(page.Exits(1, "highwater cluster recover --confirm"), 1, "Recovered", "no copy is left of 1 partition")
	o.fails("cluster remove 3", "last copy of audit-0")
	page.Run("highwater cluster recover --topic audit")
	o.ends(page.Run("highwater cluster remove 2"), 0, "Warning: too few nodes")
	page.Run("highwater cluster remove 3")
	o.Node(2).WaitRemoved()
	o.Node(3).WaitRemoved()
	page.Serve(o.Add(), "highwater-node run")
	o.Join(o.Node(1))
	page.Run("highwater cluster rebalance")
	page.Until("highwater cluster status", "3 of 3 nodes up", "healthy")
	o.ends(page.Run("highwater group describe"), 0, "billing orders 0 150 201 201 51")

	o.shows("topic describe orders", "replicas 1,4,5, ISR 1,4,5")
	o.ends(o.Cluster.Run("new\n", "produce", "orders"), 0)
	o.ok(`consume orders --from 200 --until-end --template %o=%v\n`, "200=record 201=new Processed")
	o.ok("consume audit --until-end", "a total of 0 messages")
}
