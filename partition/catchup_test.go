package partition

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"highwater/fsm"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
	"highwater/internal/wire"
	"highwater/partition/seglog"
)

// impatient keeps a leader from holding segments back for a follower that is away.
func impatient(s *settings.Node) { s.ReplicaLagTimeMax = time.Second }

// archive raises the floor to the last segment, and leaves only records below it, as the cleaner does.
func (n *testNode) archive() {
	n.f.t.Helper()
	n.f.must(n.log.Roll())
	testcluster.Eventually(n.f.t, "a checkpoint", func() error {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.checkpoints.take(n.state); n.log.Saved() < n.log.Last().Index {
			return errors.New("there is none")
		}
		return nil
	})
	segments := n.log.Segments()
	for _, s := range segments[:len(segments)-1] {
		draft, err := seglog.NewDraft(n.disk, testDir, seglog.Boundary{First: s.First, Base: s.Base})
		n.f.must(err)
		run, err := n.log.Stored(s.First, s.Next-1, 1<<30)
		n.f.must(err)
		for _, e := range run.Entries {
			if e.Kind == seglog.KindRecords {
				n.f.must(draft.Add(e))
			}
		}
		n.f.must(n.log.Replace(draft, s.Next))
	}
}

func TestAFollowerBehindTheLogStartGetsEveryRetainedRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, smallSegments, impatient)
	leader, away := f.nodes[0], f.nodes[2]
	leader.fill(0, 5)
	away.stop()
	leader.produce(sequenced(7, 0, "5"), AcksAll, 5)
	leader.commit("readers", 1, 4)
	leader.fill(6, 60)
	leader.trim(33)
	leader.reclaim(33)

	f.must(away.open(false))
	f.settle(f.nodes...)
	leader.cut()
	f.elect(away, f.nodes[1])
	away.expectFilled(33, 60)
	away.expectCommit("readers", 4)
	away.produce(sequenced(7, 0, "5"), AcksAll, 5)
}

func TestADeposedLeaderBehindTheFloorKeepsWhatWasCommittedAndDropsTheRest(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, smallSegments, impatient)
	old, leader := f.nodes[0], f.nodes[1]
	old.fill(0, 10)
	f.settle(f.nodes...)
	old.cut()
	for offset := types.Offset(10); offset < 90; offset++ { // a longer log than the next leader will have
		old.produce(values("lost"), AcksLeader, offset)
	}
	f.elect(leader, f.nodes[2])
	leader.fill(10, 40)
	leader.commit("readers", 1, 12)
	leader.archive()

	old.heal()
	f.settle(leader, old, f.nodes[2])
	leader.cut()
	f.elect(old, f.nodes[2])
	old.expectFilled(0, 40)
	old.expectCommit("readers", 12)
}

func TestCatchingUpTakesStepsAndCheckpointsOfAnySize(t *testing.T) {
	t.Parallel()
	const records, recordBytes = 40, 1 << 20
	f := newFixture(t, 3, impatient, func(s *settings.Node) { s.TopicDefaults.SegmentBytes = 4 << 20 })
	leader, away := f.nodes[0], f.nodes[2]
	away.stop()
	table := strings.Repeat("t", 2*chunkBytes+1)
	_, err := leader.awaitLead().Propose(f.ctx, fsm.Put{Key: "large", Value: []byte(table)})
	f.must(err)
	for offset := range types.Offset(records) {
		leader.produce(values(strings.Repeat("r", recordBytes)), AcksAll, offset)
	}
	leader.archive()

	f.must(away.open(false))
	<-away.group.Done()
	f.must(away.Close())
	f.must(away.open(false))
	if leo := away.log.Last().NextOffset; leo == 0 || leo >= records {
		t.Fatalf("the first step ends at offset %d of %d", leo, records)
	}
	f.settle(f.nodes...)
	f.elect(away, leader, f.nodes[1])
	expect(t, "records", len(away.consume()), records)
	away.Peek(func(s *fsm.State) {
		value := maps.Collect(s.Table())["large"]
		expect(t, "bytes of state", len(value), len(table))
	})
}

func TestAFollowerWithAHigherFloorTakesAppendsFromBelowIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, smallSegments)
	f.nodes[0].fill(0, 20)
	f.settle(f.nodes...)
	f.nodes[2].archive()
	f.elect(f.nodes[1], f.nodes[0], f.nodes[2])
	f.nodes[1].fill(20, 25)
	f.settle(f.nodes...)
	f.elect(f.nodes[2], f.nodes[0], f.nodes[1])
	f.nodes[2].expectFilled(0, 25)
}

func TestAStepIsNotInstalledOverEntriesThatCameMeanwhile(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, smallSegments)
	leader, follower := f.nodes[0], f.nodes[2]
	leader.fill(0, 20)
	f.settle(f.nodes...)
	leader.archive()
	step, err := follower.copyStep(f.ctx, donor{follower.host.Mesh, leader.id, testGroup})
	f.must(err)
	leader.fill(20, 25)
	f.settle(f.nodes...)

	leader.cut()
	follower.copied = step
	f.must(follower.Close())
	f.must(follower.open(false))
	expect(t, "the LEO", follower.log.Last().NextOffset, 25)
}

func TestPowerLossAtEveryCallOfCatchingUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, smallSegments, impatient)
	leader, away := f.nodes[0], f.nodes[2]
	leader.fill(0, 10)
	f.settle(f.nodes...)
	away.stop()
	leader.fill(10, 30)
	leader.archive()

	before := away.disk
	for step := int64(0); ; step++ {
		away.disk = before.Crash(0)
		f.must(away.open(false))
		var calls atomic.Int64
		var crashed atomic.Pointer[memfs.FS]
		disk := away.disk
		disk.SetHook(func(op memfs.Op) error {
			if op.Mutates() && calls.Add(1) == step+1 {
				crashed.Store(disk.Crash(uint64(step)))
			}
			if crashed.Load() != nil {
				return syscall.EIO
			}
			return nil
		})
		testcluster.Eventually(t, "the copy to end", func() error {
			if crashed.Load() == nil && away.Err() == nil {
				return errors.New("it goes on")
			}
			return nil
		})
		away.stop()
		if crashed.Load() == nil {
			t.Log("crashed at", step, "calls")
			return
		}
		away.disk = crashed.Load()
		f.must(away.open(false))
		if leo := away.log.Last().NextOffset; leo != 10 && leo != 30 {
			t.Fatalf("after a crash at call %d the log ends at offset %d", step, leo)
		}
		entries, err := away.log.Read(0, away.log.Last().Index, 1<<20, true)
		f.must(err)
		expect(t, fmt.Sprint("records after a crash at call ", step), len(entries), int(away.log.Last().NextOffset))
		away.stop()
	}
}

func TestALeaderWhoseDiskHangsStepsDown(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, func(s *settings.Node) { s.DiskTimeout = 2 * time.Second })
	leader := f.nodes[0]
	leader.fill(0, 3)
	f.settle(f.nodes...)
	leader.cut() // or the others may get the write while it syncs
	defer close(leader.holdSyncs())
	_, err := leader.send(values("hung"), AcksAll).Wait(f.ctx)
	expectError(t, "the write", err, ErrOutcomeUnknown)
	expectError(t, "the replica", leader.Err(), errDiskHung)
	_, err = leader.fetch(0)
	expectError(t, "a fetch", err, ErrNotLeader)
	f.elect(f.nodes[1], f.nodes[2])
	f.nodes[1].fill(3, 4)
}

func FuzzDonorsAnswers(f *testing.F) {
	f.Add([]byte{2, 0, 8, 1, 0, 9, 2, 0, 1, 'x'})
	f.Add([]byte{9, 1, 3, 2, 0, 0})
	f.Fuzz(func(t *testing.T, answer []byte) {
		if o, more, err := decodeOffer(wire.NewReader(answer)); err == nil && more && len(o.checkpoint.State) == 0 {
			t.Fatal("an offer that never ends was accepted")
		}
		run, _ := decodeRecords(wire.NewReader(answer))
		for _, e := range run.Entries {
			if e.Size != len(e.Data) || e.Size > len(answer) {
				t.Fatalf("an entry of %d bytes came from %d", e.Size, len(answer))
			}
		}
	})
}
