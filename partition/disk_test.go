package partition

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"highwater/internal/raftgroup"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
	"highwater/partition/seglog"
)

func TestAcknowledgedRecordsSurvivePowerLossEverywhere(t *testing.T) {
	t.Parallel()
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	f := newFixture(t, 3, func(s *settings.Node) { s.TopicDefaults.SegmentBytes = 2048 })
	acknowledged := map[types.Offset]string{}
	leader := f.nodes[0]
	for round := range 20 {
		writes := map[*Write]string{}
		var awaited *Write
		for i, cutAt := 0, random.IntN(30); i < 30; i++ {
			value := fmt.Sprintf("%d.%d", round, i)
			w := leader.send(values(value), AcksAll)
			if writes[w] = value; i == cutAt {
				awaited = w
			}
		}
		_, err := awaited.Wait(f.ctx)
		f.must(err)
		for _, i := range random.Perm(3) {
			f.nodes[i].losePower(random.Uint64())
		}
		for w, value := range writes {
			if got, err := w.Wait(f.ctx); err == nil {
				acknowledged[got.BaseOffset] = value
			}
		}

		// Any two nodes are a majority. Of those, the one with the better log can win.
		order := random.Perm(3)
		pair := []*testNode{f.nodes[order[0]], f.nodes[order[1]]}
		for elected := false; !elected; elected = f.tryElect(pair[0], pair[1]) {
			if pair[0].lastIndexOnDisk() < pair[1].lastIndexOnDisk() {
				slices.Reverse(pair)
			}
		}
		leader = pair[0]
		records := leader.consume()
		for offset, value := range acknowledged {
			if int(offset) >= len(records) || records[offset] != value {
				t.Fatalf("round %d lost %q at offset %d", round, value, offset)
			}
		}
		f.must(f.nodes[order[2]].open(false))
		f.settle(leader, pair[1], f.nodes[order[2]])
	}
}

// lastIndexOnDisk leaves the node stopped.
func (n *testNode) lastIndexOnDisk() types.Index {
	n.stop()
	log, err := seglog.Open(testDir, seglog.Options{FS: n.disk})
	n.f.must(err)
	defer log.Close()
	return log.Last().Index
}

func (n *testNode) failSyncs() {
	n.disk.SetHook(func(op memfs.Op) error {
		if op.Name == "sync" {
			return syscall.EIO
		}
		return nil
	})
}

func (n *testNode) awaitFault() {
	n.f.t.Helper()
	testcluster.Eventually(n.f.t, "the replica to stop", func() error {
		if !errors.Is(n.Err(), syscall.EIO) {
			return fmt.Errorf("its error is %w", n.Err())
		}
		return nil
	})
}

func TestACopyThatFailedToSyncDoesNotCount(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	leader, second, third := f.nodes[0], f.nodes[1], f.nodes[2]
	third.cut()
	second.failSyncs()
	w := leader.send(values("a"), AcksAll)
	second.awaitFault()
	leader.expectMarks(1, 0)

	second.disk.SetHook(nil)
	second.stop()
	f.must(second.open(false))
	_, err := w.Wait(f.ctx)
	f.must(err)
}

func TestALeaderThatFailsToSyncStops(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	a, b, c := f.nodes[0], f.nodes[1], f.nodes[2]
	a.cut() // or the others may get the write while it syncs
	a.failSyncs()
	_, err := a.send(values("a"), AcksLeader).Wait(f.ctx)
	expectError(t, "the write", err, ErrOutcomeUnknown)
	a.awaitFault()
	f.elect(b, c)
	b.produce(values("b"), AcksAll, 0)
}

func TestAnUnreadableEntryStopsOneReplicaAndNotTheProcess(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	a, b, c := f.nodes[0], f.nodes[1], f.nodes[2]
	a.produce(values(strings.Repeat("a", 1<<20)), AcksAll, 0)
	f.settle(f.nodes...)
	c.cut()
	c.losePower(1)
	f.must(c.open(false)) // it has yet to apply the entry again
	c.disk.SetHook(func(op memfs.Op) error {
		if op.Name == "read" {
			return syscall.EIO
		}
		return nil
	})
	c.heal()
	c.awaitFault()
	a.produce(values("b"), AcksAll, 1)
	f.settle(a, b)
}

func TestDamageIsNeverServed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	n := f.nodes[0]
	for i, value := range []string{"first", "second", "third"} {
		n.produce(values(value+strings.Repeat(".", 200<<10)), AcksAll, types.Offset(i))
	}
	n.stop()
	path := n.files(".log")[0]
	data, err := vfs.ReadFile(n.disk, path)
	f.must(err)
	file, err := n.disk.OpenFile(path, os.O_RDWR)
	f.must(err)
	f.must(errors.Join(file.WriteAt(int64(strings.Index(string(data), "second")), []byte("S")), file.Close()))

	f.elect(n)
	expect(t, "records before the damage", len(n.consume()), 1)
	_, err = n.fetch(1)
	expectError(t, "a fetch at the damage", err, ErrStorage)
	if n.found.Err() == nil || !strings.Contains(n.Status().Problem, filepath.Base(path)) {
		t.Fatalf("the status does not name the damaged file: %q", n.Status().Problem)
	}
}

func TestALeaderThatCannotReadForAFollowerSaysSo(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	a, c := f.nodes[0], f.nodes[2]
	c.cut()
	a.produce(values(strings.Repeat("a", 1<<20)), AcksAll, 0) // too large for the cache
	a.disk.SetHook(func(op memfs.Op) error {
		if op.Name == "read" && op.Bytes > 512<<10 {
			return syscall.EIO
		}
		return nil
	})
	c.heal()
	testcluster.Eventually(t, "the leader to report it", func() error {
		if err := a.found.Err(); !errors.Is(err, syscall.EIO) {
			return fmt.Errorf("its damage is %w", err)
		}
		return nil
	})
	f.must(a.awaitLead().HandOver(f.ctx, f.nodes[1].member()))
	f.settle(f.nodes[1], c)
}

func (n *testNode) files(suffix string) (paths []string) {
	names, err := n.disk.ReadDir(testDir)
	n.f.must(err)
	for _, name := range names {
		if strings.HasSuffix(name, suffix) {
			paths = append(paths, filepath.Join(testDir, name))
		}
	}
	return paths
}

func TestAReplicaThatLostFilesDoesNotRun(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testNode){
		"its log": func(n *testNode) {
			for _, path := range n.files("") {
				n.f.must(n.disk.Remove(path))
			}
		},
		"its term and vote": func(n *testNode) { n.host.Ballots = n.f.newBallots() },
	} {
		t.Run(name, func(t *testing.T) {
			n := newFixture(t, 1).nodes[0]
			n.produce(values("a"), AcksAll, 0)
			n.stop()
			lose(n)
			for range 2 { // the first attempt must not cover the traces
				expectError(t, "Open", n.open(true), raftgroup.ErrLostState)
			}
		})
	}
}

func TestARestartAfterACrashReadsOnlyTheTail(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	n := f.nodes[0]
	const batches = 4 * checkpointBytes >> 19
	large := string(make([]byte, 1<<19))
	for i := range types.Offset(batches + 2) {
		n.produce(values(large), AcksAll, i)
	}
	n.group.Fail(errors.New("killed"))
	n.running.Wait()
	f.must(n.checkpoints.saveQueued()) // the test is not about a crash during a checkpoint
	n.stop()

	var read atomic.Int64
	n.disk.SetHook(func(op memfs.Op) error {
		if op.Name == "read" {
			read.Add(int64(op.Bytes))
		}
		return nil
	})
	f.elect(n)
	n.expectMarks(batches+2, batches+2)
	if read.Load() > checkpointBytes {
		t.Fatalf("the restart read %d bytes of a log of %d", read.Load(), n.log.Size())
	}
}
