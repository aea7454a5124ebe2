package membership

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

// A move onto a node that is down waits for it, which holds the move still for the test.
func TestWaitingForAMove(t *testing.T) {
	t.Parallel()
	o := start(t, testcluster.Nodes(5))
	o.fill("orders", 1, 3)
	o.ok("topic move orders --partition 0 --to 1,2,3", "is on nodes 1,2,3")
	o.fails("topic move orders --partition 0 --cancel", "is not moving")
	o.fails("topic move orders --partition 0 --to 1,9", "node 9, which is not in the cluster")
	o.fails("topic move orders --partition 1 --to 1", "has no partition 1")
	o.ok("cluster moves", "No partition is moving")
	o.Node(4).Stop()
	const move = "topic move orders --partition 0 --to 4,2,3"

	var started struct {
		Moves []admin.Move
		Done  bool
	}
	o.decode(move+" --no-wait", &started)
	if started.Done || len(started.Moves) != 1 || !slices.Equal(started.Moves[0].Adding, []types.NodeID{4}) {
		t.Fatalf("--no-wait printed %+v", started)
	}
	o.shows("cluster moves", "orders 0 1,2,3 4,2,3 blocked", "node 4 is down")
	o.ok("cluster status", "Moving: 1 partition")
	o.ok("topic describe orders", "moving to 4,2,3", ", leaving")
	o.ends(o.shows(move+" --timeout 2s", "no move has advanced for 2s"), 1, "orders-0: node 4 is down", "the moves go on")

	interrupted := o.spawn(move)
	interrupted.WaitFor("Blocked: orders-0: node 4 is down")
	interrupted.Signal(syscall.SIGINT)
	o.ends(interrupted.Wait(), 1, "interrupted", "the moves go on")

	overruled := o.spawn(move)
	overruled.WaitFor("Waiting")
	o.ok("topic move orders --partition 0 --cancel", "is on nodes 1,2,3")
	o.ends(overruled.Wait(), 1, "cancelled or replaced")

	orphaned := o.spawn(move + " --timeout 80s --brokers " + o.Node(5).Addr)
	orphaned.WaitFor("Waiting")
	o.Node(5).Kill()
	o.Node(4).Start()
	o.ends(orphaned.Wait(), 0, "is on nodes 2,3,4")
	o.wantFilled("orders")
}

func TestDrainAndRemoveRefuseWhatIsUnsafe(t *testing.T) {
	t.Parallel()
	o := start(t)
	o.fill("orders", 2, 3)
	o.fails("cluster drain 9", "the cluster has no node 9")
	o.fails("cluster remove 9", "the cluster has no node 9")
	o.fails("cluster remove 1", "still holds replicas")

	o.ok("cluster drain 1", `Warning: too few nodes for 2 partitions: topic "orders" has 2 of its 3 replicas`, "Node 1 is drained")
	o.ok("cluster drain 1", "Node 1 is drained")
	o.ok("topic describe orders", "replication factor 3, which not every partition has")
	o.fails("topic move orders --partition 0 --to 1,2", "undo the drain")
	o.ok("cluster drain 2")
	o.fails("cluster drain 3", "node 3 is the last")
	o.wantReplicas("1:0 2:0 3:2")

	o.ok("cluster drain 1 --undo", "Node 1 takes replicas again")
	o.ok("cluster drain 2 --undo")
	o.shows("topic describe orders", "replicas 1,2,3, ISR 1,2,3")
	o.wantFilled("orders")
}

func TestASlowMoveShowsProgressAndOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	o := start(t, testcluster.Nodes(2), testcluster.Set("replica.catchup.bytes.per.second", "1MiB"))
	o.CreateTopic("orders", 1, 1)
	o.ends(o.Cluster.Run(strings.Repeat(strings.Repeat("x", 1<<10)+"\n", 8<<10), "produce", "orders"), 0)
	result := o.ok("topic alter orders --replicas 2 --timeout 4s", "has 2 replicas")
	if lines := strings.Count(result.Stderr, "MiB copied."); lines < 2 || result.Stdout != "" {
		t.Fatalf("want progress on stderr, got %v", result)
	}
}
