package partition

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"highwater/internal/batch/batchtest"
	"highwater/internal/testcluster"
	"highwater/internal/throttle"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
	"highwater/partition/cleaner"
)

var ampleBudget = cleaner.Budget{KeyBytes: 1 << 20}

// newDirtyReplica returns a sole replica with two values of one key, which it has been asked to compact.
func newDirtyReplica(t *testing.T) *testNode {
	n := newFixture(t, 1).nodes[0]
	n.f.topic.Compact = true
	n.Configure(n.f.topic)
	n.produce(batchtest.Spec{Keys: []string{"a", "a"}, Values: []string{"old", "the new value"}}, AcksAll, 0)
	expect(t, "compacted at first", n.Compacted(n.member(), 2), 0)
	testcluster.Eventually(t, "a checkpoint after the sealed segment", func() error {
		if need, err := n.PrepareCleaning(n.f.ctx); need == 0 {
			return errors.Join(errors.New("no need"), err)
		}
		return nil
	})
	return n
}

// startSlowPass returns once a pass is under way that would take minutes.
func (n *testNode) startSlowPass() (outcome <-chan error) {
	reading, done := make(chan struct{}), make(chan error, 1)
	began := sync.OnceFunc(func() { close(reading) })
	n.disk.SetHook(func(op memfs.Op) error {
		if op.Name == "read" {
			began()
		}
		return nil
	})
	go func(r *Replica) {
		_, err := r.Clean(n.f.ctx, cleaner.Budget{KeyBytes: 1 << 20, IO: throttle.New(1)})
		done <- err
	}(n.Replica)
	<-reading
	return done
}

func TestAReplicaVouchesOnlyForItsOwnIntactLog(t *testing.T) {
	n := newDirtyReplica(t)
	_, err := n.Clean(n.f.ctx, ampleBudget)
	n.f.must(err)
	expect(t, "compacted", n.Compacted(n.member(), 2), 2)

	successor := n.member()
	successor.Generation++
	expect(t, "compacted, as another member", n.Compacted(successor, 2), types.NoOffset)
	n.copying.Store(true)
	expect(t, "compacted, while copying", n.Compacted(n.member(), 2), types.NoOffset)
}

func TestCloseEndsAPass(t *testing.T) {
	n := newDirtyReplica(t)
	outcome := n.startSlowPass()
	r := n.Replica
	n.stop()
	n.f.must(<-outcome)
	n.disk.SetHook(func(op memfs.Op) error { return fmt.Errorf("%+v after Close", op) })
	_, err := r.Clean(n.f.ctx, ampleBudget)
	n.f.must(err)
	if err := r.rewindCleaner(0, func() error { t.Error("a swap after Close"); return nil }); err == nil {
		t.Error("a rewind after Close succeeded")
	}
}

func TestRewindEndsAPassAndIsDurableBeforeTheSwap(t *testing.T) {
	n := newDirtyReplica(t)
	outcome := n.startSlowPass()
	n.f.must(n.rewindCleaner(0, func() error { return <-outcome }))

	_, err := n.Clean(n.f.ctx, ampleBudget)
	n.f.must(err)
	var during *memfs.FS
	n.f.must(n.rewindCleaner(1, func() error { during = n.disk.Crash(0); return nil }))
	n.stop()
	n.disk = during
	n.f.must(n.open(true))
	expect(t, "compacted", n.Compacted(n.member(), 0), 1)
}

func TestAPassThatMeetsDamageReportsIt(t *testing.T) {
	n := newDirtyReplica(t)
	names, err := n.disk.ReadDir(testDir)
	n.f.must(err)
	for _, name := range names {
		if path := filepath.Join(testDir, name); strings.HasSuffix(name, ".log") {
			data, err := vfs.ReadFile(n.disk, path)
			n.f.must(err)
			n.f.must(vfs.WriteFileAtomic(n.disk, path, []byte(strings.Replace(string(data), "new value", "bad value", 1))))
		}
	}
	_, err = n.Clean(n.f.ctx, ampleBudget)
	expectError(t, "cleaning", err, cleaner.ErrRead)
	if n.found.Err() == nil {
		t.Error("the replica does not count as damaged")
	}
	expect(t, "compacted", n.Compacted(n.member(), 2), types.NoOffset)
}
