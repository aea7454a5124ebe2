package partition

import (
	"fmt"
	"syscall"
	"testing"

	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
)

// holdSyncs makes each sync wait until a result is sent, or the channel is closed.
func (n *testNode) holdSyncs() chan<- error {
	results := make(chan error)
	n.disk.SetHook(func(op memfs.Op) error {
		if op.Name == "sync" {
			return <-results
		}
		return nil
	})
	return results
}

func (n *testNode) awaitLEO(want types.Offset) {
	n.f.t.Helper()
	testcluster.Eventually(n.f.t, fmt.Sprintf("node %d to append", n.id), func() error {
		if leo := n.log.Last().NextOffset; leo != want {
			return fmt.Errorf("its LEO is %d", leo)
		}
		return nil
	})
}

func TestALeaderReplicatesWhileItSyncsAndCommitsOnlyAfterwards(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	leader, follower := f.nodes[0], f.nodes[1]
	f.nodes[2].stop() // so that the majority needs the leader's copy
	syncs := leader.holdSyncs()
	w := leader.send(values("a"), AcksAll)
	follower.awaitLEO(1)
	f.must(follower.log.Sync())
	// The follower's answer is on its way. Raft goes on appending, and would have committed by then.
	for offset := types.Offset(1); offset < 20; offset++ {
		leader.send(values("b"), AcksAll)
		leader.awaitLEO(offset + 1)
	}
	leader.expectMarks(20, 0)
	follower.expectMarks(1, 0)

	syncs <- syscall.EIO
	close(syncs)
	_, err := w.Wait(f.ctx)
	expectError(t, "a write that the leader could not sync", err, ErrOutcomeUnknown)
}
