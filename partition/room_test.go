package partition

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"highwater/internal/batch/batchtest"
	"highwater/internal/diskspace"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
)

// withScarceNode returns a fixture whose third node has a third of its floor free, as the leader knows.
func withScarceNode(t *testing.T) (leader, roomy, scarce *testNode) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(t.TempDir(), &disk); err != nil {
		t.Fatal(err)
	}
	f := newFixture(t, 3, smallSegments, impatient, func(s *settings.Node) { s.MinFreeBytes = 3 * int64(disk.Bavail*uint64(disk.Bsize)) })
	testcluster.Eventually(t, "the leader to hear of the disk", func() error {
		if f.nodes[0].host.Mesh.Disk(scarceNode) != diskspace.Scarce {
			return errors.New("it has not")
		}
		return nil
	})
	return f.nodes[0], f.nodes[1], f.nodes[2]
}

func TestAFollowerThatIsShortOfSpaceGetsRecordsOnceCommitsDependOnIt(t *testing.T) {
	t.Parallel()
	leader, roomy, scarce := withScarceNode(t)
	leader.fill(0, 10)
	roomy.stop() // its node stays up
	leader.fill(10, 11)
	expect(t, "its LEO", scarce.log.Last().NextOffset, 11)
}

func TestAFollowerThatIsShortOfSpaceCopiesOnceCommitsDependOnIt(t *testing.T) {
	t.Parallel()
	leader, roomy, scarce := withScarceNode(t)
	scarce.stop()
	leader.fill(0, 10)
	leader.archive()
	leader.f.must(scarce.open(false))
	testcluster.Eventually(t, "the follower to decline", func() error {
		if !scarce.cramped.Load() {
			return errors.New("it has not")
		}
		return nil
	})
	roomy.stop()
	leader.f.settle(leader, scarce)
	expect(t, "its LEO", scarce.log.Last().NextOffset, 10)
}

func TestAFullDiskIsFreedBeforeASegmentIsStarted(t *testing.T) {
	t.Parallel()
	n := newFixture(t, 1, smallSegments).nodes[0]
	n.fill(0, 60)
	n.trim(60)
	testcluster.Eventually(t, "the checkpoints", func() error {
		if segments := n.log.Segments(); n.log.Saved() < segments[len(segments)-1].First-1 {
			return errors.New("some are missing")
		}
		return nil
	})
	n.disk.SetHook(func(op memfs.Op) error {
		if op.Name == "write" && op.Bytes == 72 && len(n.log.Segments()) > 1 { // a segment's header
			return syscall.ENOSPC
		}
		return nil
	})
	n.reclaim(60)
	n.fill(60, 61)
}

func TestAStepOfCatchingUpKeepsToRecordsOfOneAge(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	n := f.nodes[0]
	var ends []types.Index
	for offset, age := range []time.Duration{0, time.Hour, f.topic.Retention / 2} {
		n.produce(batchtest.Spec{Values: []string{"v"}, Timestamps: []types.Timestamp{types.Timestamp(age.Milliseconds())}}, AcksAll, types.Offset(offset))
		f.must(n.log.Roll())
		ends = append(ends, n.log.Last().Index)
	}
	n.commit("readers", 1, 0)
	n.archive()
	end, _, err := n.planStep(n.log.Segments(), 1, 0)
	f.must(err)
	expect(t, "the end of the first step", end, ends[1])
	end, _, err = n.planStep(n.log.Segments(), end+1, end)
	f.must(err)
	expect(t, "the end of the second", end, n.log.Floor().Index)
}
