package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

func TestARepeatedBackupFollowsTheLog(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.CreateTopic("t", 1, 1)
	again := func(o Options, notices ...string) Summary {
		t.Helper()
		summary, got := s.take(dir, o)
		if holds(t, got, notices...); len(notices) == 0 && len(got) > 0 {
			t.Fatalf("unexpected notices: %v", got)
		}
		same(t, "the backup", contentsOf(t, dir, "t"), s.contents("t"))
		return summary
	}
	s.write("t", 0, keyed("a", 20, 100)...)
	first := again(Options{})
	files := dataFiles(t, dir)

	s.write("t", 0, "b=1")
	if second := again(Options{}); second.CopiedBytes != second.Topics[0].Bytes-first.Topics[0].Bytes || second.Number != 2 {
		t.Fatalf("after %+v came %+v", first, second)
	}
	same(t, "the earlier files", dataFiles(t, dir)[:len(files)], files)

	s.trim("t", 0, 10)
	if third := again(Options{}); third.CopiedBytes != 0 || slices.Contains(dataFiles(t, dir), files[0]) {
		t.Fatalf("after a trim: %+v, with files %v", third, dataFiles(t, dir))
	}

	s.write("t", 0, keyed("c", 20, 100)...)
	s.trim("t", 0, 25)
	again(Options{}, `offsets 21 to 24 of partition 0 of "t" were removed before a backup had copied them`)

	_, err := kadm.NewClient(s.client).UpdatePartitions(t.Context(), 2, "t")
	must(t, err)
	again(Options{}, "grown from 1 to 2 partitions")

	files = dataFiles(t, dir)
	must(t, dir.fs.Remove(dir.dataPath(files[2])))
	again(Options{}, files[2]+" is missing")

	data, err := vfs.ReadFile(dir.fs, dir.dataPath(files[1]))
	must(t, err)
	data[0] ^= 1
	must(t, vfs.WriteFileAtomic(dir.fs, dir.dataPath(files[1]), data))
	again(Options{Verify: true}, files[1]+" was altered")

	s.trim("t", 0, 41)
	again(Options{})
	same(t, "the files of an empty log", dataFiles(t, dir), nil)
}

func TestADeletedTopicStaysUntilItIsPruned(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	for _, name := range []string{"gone", "other", "remade"} {
		s.CreateTopic(name, 1, 1)
		s.write(name, 0, "old=1", "old=2")
	}
	first, _ := s.take(dir, Options{})
	gone, remade, other := s.contents("gone"), s.contents("remade"), s.contents("other")
	s.delete("gone")
	s.delete("remade")
	s.CreateTopic("remade", 1, 1)
	s.write("remade", 0, keyed("new", 3, 1)...)
	s.write("other", 0, "later=1")

	_, notices := s.take(dir, Options{Topics: []string{"remade"}})
	holds(t, notices, `"remade" was deleted and made again`)
	same(t, "the new topic", contentsOf(t, dir, "remade"), s.contents("remade"))
	same(t, "the old topic", contentsOf(t, dir, first.Topics[2].ID.String()), remade)
	same(t, "a topic that was not named", contentsOf(t, dir, "other"), other)

	_, notices = s.take(dir, Options{})
	holds(t, notices, `"gone" was deleted`)
	if summary, err := Verify(t.Context(), dir, Selection{}, &watcher{}); err != nil || len(summary.Topics) != 2 {
		t.Fatalf("by default a restore takes %+v, %v", summary, err)
	}
	s.restore(dir, RestoreOptions{Selection: Selection{Topics: []string{"gone"}}})
	same(t, "the deleted topic", s.contents("gone"), gone)

	if summary, _ := s.take(dir, Options{Prune: true}); len(summary.Topics) != 3 || len(dataFiles(t, dir)) != 4 {
		t.Fatalf("after pruning: %+v", summary)
	}
}

func TestABackupThatHoldsWhatTheClusterLacksIsLeftAlone(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.CreateTopic("t", 1, 1)
	s.write("t", 0, "a=1", "b=1")
	s.take(dir, Options{})
	for name, test := range map[string]struct {
		edit func(*manifest, *partition)
		want string
	}{
		"another cluster":           {func(m *manifest, _ *partition) { m.Cluster = "other" }, "a backup of another cluster"},
		"a log that has shrunk":     {func(_ *manifest, p *partition) { p.End++ }, "has lost records below offset 3"},
		"a log that has grown anew": {func(_ *manifest, p *partition) { p.Files[0].Epoch-- }, "has lost records below offset 2"},
	} {
		edited := inMemory(dir.fs.(*memfs.FS).Crash(0))
		m, err := edited.finished()
		must(t, err)
		test.edit(m, &m.Topics[0].Partitions[0])
		must(t, edited.writeManifest(manifestName, m))
		_, err = Take(t.Context(), s.remote, edited, Options{}, &watcher{})
		holds(t, err, test.want, "a new directory")
		if kept, err := edited.finished(); err != nil || kept.Number != 1 || len(dataFiles(t, edited)) != 1 {
			t.Fatalf("%s: the backup has changed: %v", name, err)
		}
	}
}

// twoBackups returns a directory that holds one backup, and what that and a second one hold. The
// second both adds files and drops some.
func twoBackups(t *testing.T) (s *site, fs *memfs.FS, first, second []string) {
	s, fs = startSite(t, 1), memfs.New()
	s.CreateTopic("t", 2, 1)
	s.write("t", 0, keyed("a", 6, 150)...)
	s.take(inMemory(fs), Options{})
	first = s.contents("t")
	s.write("t", 0, keyed("b", 5, 150)...)
	s.write("t", 1, keyed("c", 3, 150)...)
	s.trim("t", 0, 5)
	return s, fs, first, s.contents("t")
}

func TestACrashAtAnyStepLeavesABackupAndIsResumed(t *testing.T) {
	s, earlier, first, second := twoBackups(t)
	for _, fs := range []*memfs.FS{earlier, memfs.New()} {
		var mu sync.Mutex // guards crashes
		var crashes []*memfs.FS
		fs.SetHook(func(op memfs.Op) error {
			mu.Lock()
			defer mu.Unlock()
			for i := 0; i < 3 && op.Mutates(); i++ {
				crashes = append(crashes, fs.Crash(uint64(len(crashes))))
			}
			return nil
		})
		s.take(inMemory(fs), Options{})
		for seed := range uint64(10) {
			same(t, "a finished backup after a crash", contentsOf(t, inMemory(fs.Crash(seed)), "t"), second)
		}

		for i, crashed := range crashes {
			dir := inMemory(crashed)
			if _, err := dir.finished(); err != nil && fs != earlier {
				holds(t, err, manifestName+" is missing")
			} else if got := contentsOf(t, dir, "t"); !slices.Equal(got, first) {
				same(t, fmt.Sprint("the backup after crash ", i), got, second)
			}
			must(t, dir.checkOurs())
			s.take(dir, Options{})
			same(t, fmt.Sprint("the backup that followed crash ", i), contentsOf(t, dir, "t"), second)
			dataFiles(t, dir)
		}
	}
}

func TestAnErrorAtAnyStepLeavesABackupAndIsResumed(t *testing.T) {
	s, earlier, first, second := twoBackups(t)
	errDisk := errors.New("no space left")
	for failAt := int64(1); ; failAt++ {
		fs := earlier.Crash(0)
		var steps atomic.Int64
		fs.SetHook(func(op memfs.Op) error {
			if op.Mutates() && steps.Add(1) == failAt {
				return errDisk
			}
			return nil
		})
		_, err := Take(t.Context(), s.remote, inMemory(fs), Options{fileBytes: smallFiles}, &watcher{})
		if fs.SetHook(nil); steps.Load() < failAt {
			must(t, err)
			return
		}
		if err != nil && !errors.Is(err, errDisk) || fs.OpenFiles() > 0 {
			t.Fatalf("step %d: %v, with %d files open", failAt, err, fs.OpenFiles())
		}
		if got := contentsOf(t, inMemory(fs.Crash(uint64(failAt))), "t"); err == nil || !slices.Equal(got, first) {
			same(t, fmt.Sprint("the backup after an error at step ", failAt), got, second)
		}
		s.take(inMemory(fs), Options{})
		same(t, "the next backup", contentsOf(t, inMemory(fs.Crash(uint64(failAt))), "t"), second)
	}
}

func TestAnInterruptedBackupKeepsWhatItHasCopied(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.CreateTopic("t", 1, 1)
	s.write("t", 0, keyed("a", 20, smallFiles)...)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	const before = 10 * smallFiles
	_, err := Take(ctx, s.remote, dir, Options{fileBytes: smallFiles}, after(Copying, before, interrupt))
	holds(t, err, "interrupted")
	holds(t, verify(t, dir), "the backup was interrupted")

	summary, notices := s.take(dir, Options{})
	if holds(t, notices, "going on"); summary.CopiedBytes > summary.Topics[0].Bytes-before {
		t.Fatalf("it has copied too much again: %+v", summary)
	}
	same(t, "the backup", contentsOf(t, dir, "t"), s.contents("t"))
}

// meanwhile takes a backup, and runs act on the test's goroutine once some of it is copied.
func (s *site) meanwhile(dir *Directory, act func()) (notices []string, err error) {
	w, done := pauseAfter(Copying, 1), make(chan error, 1)
	go func() {
		_, err := Take(s.t.Context(), s.remote, dir, Options{fileBytes: smallFiles}, w)
		done <- err
	}()
	err = w.during(s.t, done, act)
	return w.notices, err
}

// pauser holds a run up while the test acts.
type pauser struct {
	*watcher
	paused, resumed chan struct{}
}

func pauseAfter(phase Phase, bytes int64) pauser {
	p := pauser{paused: make(chan struct{}), resumed: make(chan struct{})}
	p.watcher = after(phase, bytes, func() { close(p.paused); <-p.resumed })
	return p
}

func (p pauser) during(t *testing.T, done <-chan error, act func()) error {
	select {
	case <-p.paused:
	case err := <-done:
		t.Fatalf("the run has ended before its pause: %v", err)
	}
	func() {
		defer close(p.resumed)
		act()
	}()
	return <-done
}

func TestABackupOutlivesItsLeader(t *testing.T) {
	s, dir := startSite(t, 3), inMemory(memfs.New())
	s.CreateTopic("t", 1, 3)
	s.write("t", 0, keyed("a", 10, smallFiles)...)
	_, err := s.meanwhile(dir, func() { s.Leader("t", 0).Kill() })
	must(t, err)
	same(t, "the backup", contentsOf(t, dir, "t"), s.contents("t"))
}

func TestABackupThatRetentionOvertakesGoesOnAtTheNewStart(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.CreateTopic("t", 1, 1)
	s.write("t", 0, keyed("a", 10, smallFiles)...)
	notices, err := s.meanwhile(dir, func() {
		s.write("t", 0, keyed("b", 5, smallFiles)...)
		s.trim("t", 0, 12)
	})
	must(t, err)
	holds(t, notices, "offsets 1 to 11")
	same(t, "the backup", contentsOf(t, dir, "t"), s.contents("t"))
	dataFiles(t, dir)
}

func TestABackupDoesNotMixATopicWithItsSuccessor(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.CreateTopic("t", 1, 1)
	s.write("t", 0, keyed("old", 5, smallFiles)...)
	_, err := s.meanwhile(dir, func() {
		s.delete("t")
		s.CreateTopic("t", 1, 1)
		s.write("t", 0, keyed("new", 5, smallFiles)...)
	})
	holds(t, err, "was deleted")
	s.take(dir, Options{})
	same(t, "the backup", contentsOf(t, dir, "t"), s.contents("t"))
}

func (s *site) createCompacted(tombstoneLife string) {
	s.CreateTopic("t", 1, 1, "cleanup.policy=compact", "segment.bytes=1024", "min.cleanable.dirty.ratio=0", "delete.retention.ms="+tombstoneLife)
}

// compactUntil writes other keys, which seals the segments before them, until the topic is as wanted.
func (s *site) compactUntil(what string, wanted func(lines []string) bool) {
	s.t.Helper()
	round := 0
	testcluster.Eventually(s.t, what, func() error {
		lines := s.contents("t")
		if wanted(lines) {
			return nil
		}
		round++
		s.write("t", 0, keyed(fmt.Sprintf("%.4s%d.", what, round), 1, 600)...)
		return fmt.Errorf("the topic holds %v", lines)
	})
}

func TestAKeyWhoseTombstoneExpiredBetweenTwoBackupsStaysDeleted(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.createCompacted("0")
	s.write("t", 0, "doomed=1", "kept=1")
	s.take(dir, Options{})
	s.write("t", 0, "doomed")
	s.compactUntil("the tombstone to expire", func(lines []string) bool { return !hasKey(lines, "doomed") })

	_, notices := s.take(dir, Options{})
	holds(t, notices, "tombstones of", "copied anew")
	s.write("t", 0, "later=1")
	if summary, notices := s.take(dir, Options{}); len(notices) > 0 || summary.CopiedBytes > 100 {
		t.Fatalf("the next backup is not incremental: %+v, %v", summary, notices)
	}
	want := s.contents("t")
	s.delete("t")
	s.restore(dir, RestoreOptions{})
	same(t, "the restored topic", s.contents("t"), want)
}

func TestGapsAloneDoNotMakeABackupStartAgain(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.createCompacted("1d")
	s.write("t", 0, "doomed=1", "kept=1")
	s.take(dir, Options{})
	files := dataFiles(t, dir)
	s.write("t", 0, "twice=first", "twice=second", "doomed")
	s.compactUntil("a gap", func(lines []string) bool { return !slices.ContainsFunc(lines, hasValue("first")) })

	if _, notices := s.take(dir, Options{}); len(notices) > 0 || !slices.Contains(dataFiles(t, dir), files[0]) {
		t.Fatalf("the backup has started again: %v", notices)
	}
	holds(t, contentsOf(t, dir, "t"), `<doomed> "" null true`)
}

func TestAKeyThatIsCompactedDuringTheCopyIsNotLost(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.createCompacted("1d")
	s.write("t", 0, append(keyed("a", 3, smallFiles), "moving=first", "last=1")...)
	_, err := s.meanwhile(dir, func() {
		s.write("t", 0, append(keyed("b", 3, smallFiles), "moving=second")...)
		s.compactUntil("a gap", func(lines []string) bool { return !slices.ContainsFunc(lines, hasValue("first")) })
	})
	must(t, err)
	holds(t, contentsOf(t, dir, "t"), `<moving> "second"`)
}

func TestTheBackupOfACompactedTopicDoesNotGrowWithoutBound(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	s.CreateTopic("t", 1, 1, "segment.bytes=1024")
	for range 30 {
		s.write("t", 0, keyed("one", 1, 2000)...)
	}
	first, _ := s.take(dir, Options{})
	_, err := kadm.NewClient(s.client).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, "t")
	must(t, err)
	testcluster.Eventually(t, "compaction", func() (err error) {
		s.withLog("t", func(_ context.Context, _ *link, _ admin.Log, state admin.LogState) {
			if state.SizeBytes > first.Topics[0].Bytes/4 {
				err = fmt.Errorf("the log has %d bytes", state.SizeBytes)
			}
		})
		return err
	})
	if second, _ := s.take(dir, Options{}); second.Topics[0].Bytes > first.Topics[0].Bytes/4 {
		t.Fatalf("after %+v came %+v", first, second)
	}
}
