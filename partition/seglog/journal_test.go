package seglog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"highwater/internal/journal"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

func crashNodeEverywhere(t *testing.T, seed uint64, steps int, again bool) {
	n := newNode(t, seed)
	var failure error
	n.fs.SetHook(n.crashAtEveryCall(n.fs, seed, again, &failure))
	for range steps {
		must(t, n.step())
		must(t, failure)
		must(t, n.survive(n.fs.Crash(n.r.Uint64()), seed, false))
	}
	n.closeLogs()
	must(t, errors.Join(n.options.Journal.Close(), failure))
	if _, c, err := replayed(n.fs.Crash(seed)); err != nil || len(c.Streams) > 0 || n.fs.OpenFiles() > 0 {
		t.Errorf("a clean stop left %d files open, and records of %d logs, %v", n.fs.OpenFiles(), len(c.Streams), err)
	}
}

func TestPowerLossAtEveryCallWithAJournal(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, seed uint64) { crashNodeEverywhere(t, seed, 150, false) })
}

func TestPowerLossAtEveryCallAndAgainInTheReplay(t *testing.T) {
	eachSeed(t, 1, func(t *testing.T, seed uint64) { crashNodeEverywhere(t, seed, 40, true) })
}

// After the failure, the logs are opened again beside the same journal, as a running node does.
func TestIOErrorAtEveryCallWithAJournal(t *testing.T) {
	for name, burst := range map[string]int{"once": 1, "thrice": 3, "from then on": 1 << 30} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, 1, func(t *testing.T, seed uint64) {
				for first := 0; failNodeAt(t, seed, first, burst); {
					first++
				}
			})
		})
	}
}

func failNodeAt(t *testing.T, seed uint64, first, burst int) (reached bool) {
	n, calls := newNode(t, seed), 0
	check := func(when string, err error) {
		if err == nil {
			err = n.survive(n.fs.Crash(n.r.Uint64()), seed, false)
		}
		if err != nil {
			t.Fatalf("call %d failed; %s: %v", first, when, err)
		}
	}
	n.fs.SetHook(func(op memfs.Op) error {
		if !op.Mutates() && calls <= first {
			return nil
		}
		if calls++; calls > first && calls <= first+burst {
			return syscall.EIO
		}
		return nil
	})
	for step := 0; step < 70 && calls <= first; step++ {
		if err := n.step(); err != nil && (calls <= first || isCorrupt(err)) {
			check("a step", err)
		}
	}
	check("at once", nil)
	if first%2 == 0 {
		_ = n.options.Journal.Tidy()
	}
	n.closeLogs()
	n.fs.SetHook(nil)
	check("with the logs closed", nil)
	check("on opening", n.open())
	for range 4 {
		check("in further use", errors.Join(n.step(), n.step(), n.step()))
	}
	n.closeLogs()
	check("after a clean stop", n.options.Journal.Close())
	return calls > first
}

// journaled returns an open log whose entries were each committed to a journal.
func journaled(t *testing.T, m model) (*memfs.FS, Options, *Log) {
	fs := newFS(t)
	o := Options{FS: fs, Journal: newJournal(t, fs, tinyRing)}
	l := mustOpen(t, o)
	for i := range m {
		must(t, errors.Join(l.Append(m[i:i+1]), l.Sync()))
	}
	return fs, o, l
}

func failOnce(fs *memfs.FS, name, suffix string) {
	fs.SetHook(func(op memfs.Op) error {
		if op.Name != name || filepath.Ext(op.Path) != suffix {
			return nil
		}
		fs.SetHook(nil)
		return syscall.EIO
	})
}

func restart(t *testing.T, fs vfs.FS) (*Log, error) {
	t.Helper()
	if _, err := openJournal(fs, "", tinyRing); err != nil {
		return nil, err
	}
	return Open(testDir, Options{FS: fs})
}

func mustSurvive(t *testing.T, fs *memfs.FS, m model) {
	t.Helper()
	for seed := range uint64(10) {
		l, err := restart(t, fs.Crash(seed))
		must(t, err)
		must(t, m.compare(l, newRand(seed), 2))
	}
}

func TestOnlySmallSyncsGoToTheJournal(t *testing.T) {
	fs := newFS(t)
	l := mustOpen(t, Options{FS: fs, Journal: newJournal(t, fs, 1<<20)})
	for size, want := range map[int][]string{
		100:          {"write log", "write journal", "sync journal"},
		journalLimit: {"write log", "sync log", "open synced", "write synced"},
	} {
		c := measure(fs, func() { must(t, errors.Join(l.Append(uniform(l.Last().Index, 1, size)), l.Sync(), l.Sync())) })
		if !slices.Equal(c.calls, want) {
			t.Errorf("%d bytes: calls %q, want %q", size, c.calls, want)
		}
	}
}

func TestFailedJournalStopsNoLog(t *testing.T) {
	for _, call := range []string{"write", "sync"} {
		m := model{}.grown(newRand(1), 6, 100)
		fs, _, l := journaled(t, m[:4])
		must(t, l.Append(m[4:]))
		failOnce(fs, call, "")
		must(t, l.Sync())
		mustSurvive(t, fs, m)

		must(t, l.TruncateFrom(3))
		m = m[:2].grown(newRand(2), 1, 100)
		must(t, errors.Join(l.Append(m[2:]), l.Roll()))
		mustSurvive(t, fs, m)
	}
}

// The log is idle, and so does not notice. The journal must go on all the same, and lose nothing.
func TestFailedSegmentIsWrittenAgainFromTheJournal(t *testing.T) {
	m := model{}.grown(newRand(1), 70, 50)
	fs, o, l := journaled(t, m)
	failOnce(fs, "sync", segmentSuffix)
	must(t, o.Journal.Tidy())
	if _, c, err := replayed(fs); err != nil || len(c.Streams) > 0 {
		t.Fatalf("the journal still has records of %d logs, %v", len(c.Streams), err)
	}
	mustSurvive(t, fs, m)
	if err := l.Sync(); !errors.Is(err, ErrPoisoned) {
		t.Fatalf("Sync after a failed one: %v", err)
	}
	must(t, l.Close())
	must(t, m.compare(mustOpen(t, o), newRand(1), 2))
}

func TestCommitsGoOnDuringACheckpointsFlush(t *testing.T) {
	m := model{}.grown(newRand(1), 4, 50)
	fs, _, l := journaled(t, m[:3])
	entered, outcome, _ := holdFirstSync(fs)
	saved := make(chan error)
	go func() { saved <- l.SaveCheckpoint(m.checkpoint(3)) }()
	<-entered
	must(t, errors.Join(l.Append(m[3:]), l.Sync()))
	outcome <- syscall.EIO
	if err := <-saved; !errors.Is(err, ErrPoisoned) {
		t.Errorf("SaveCheckpoint: %v", err)
	}
	must(t, l.Close())
	mustSurvive(t, fs, m)
}

// withoutFrames returns a copy of the disk on which the segment has only its header.
func withoutFrames(t *testing.T, fs *memfs.FS, l *Log) *memfs.FS {
	fs = fs.Crash(1)
	f, err := fs.OpenFile(l.activeSegment().path(segmentSuffix), os.O_RDWR)
	must(t, err)
	must(t, errors.Join(f.Truncate(segmentHeaderSize), f.Sync(), f.Close()))
	return fs
}

func TestFlippedBitInEveryByteOfTheJournal(t *testing.T) {
	m := model{}.grown(newRand(1), 5, 40)
	fs, _, l := journaled(t, m)
	killed, err := vfs.ReadFile(fs, l.activeSegment().path(segmentSuffix))
	must(t, err)
	whole, err := vfs.ReadFile(fs, journalPath)
	must(t, err)
	refusals, lastFrame := 0, killed[len(killed)-frameHeaderSize-m[len(m)-1].Size:]
	for at := range 9 << 10 {
		if at < 8<<10 && at%(4<<10) >= 40 {
			continue
		}
		flipped := slices.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		for _, powerLost := range []bool{false, true} {
			disk := withoutFrames(t, fs, l)
			must(t, vfs.WriteSynced(disk, journalPath, flipped))
			if !powerLost {
				must(t, vfs.WriteSynced(disk, l.activeSegment().path(segmentSuffix), killed))
			}
			got, err := restart(t, disk)
			switch {
			case powerLost && isCorrupt(err):
				refusals++
			case err != nil:
				t.Fatalf("byte %d: %v", at, err)
			case powerLost && int(got.Last().Index) == len(m)-1: // Nothing tells the last commit from a torn one.
				if start := bytes.Index(whole, lastFrame); at < start || at >= start+len(lastFrame) {
					t.Fatalf("byte %d is not in the last frame, which was cut", at)
				}
			default:
				must(t, m.compare(got, newRand(1), 0))
			}
		}
	}
	if want := len(killed) - segmentHeaderSize - len(lastFrame); refusals != want {
		t.Errorf("%d flips were taken for damage to the log, want one for each of the %d bytes of its earlier frames", refusals, want)
	}
}

func TestReplayDoesNotHideALostSegment(t *testing.T) {
	m := model{}.grown(newRand(1), 6, 100)
	fs, _, l := journaled(t, m[:3])
	must(t, errors.Join(l.Roll(), l.Append(m[3:]), l.Sync()))
	path := l.activeSegment().path(segmentSuffix)
	for name, harm := range map[string]func(*memfs.FS) error{
		"removed":               func(fs *memfs.FS) error { return fs.Remove(path) },
		"removed with the mark": func(fs *memfs.FS) error { return errors.Join(fs.Remove(path), fs.Remove(testDir+"/"+markName)) },
		"ruined":                func(fs *memfs.FS) error { return vfs.WriteSynced(fs, path, make([]byte, 100)) },
	} {
		disk := fs.Crash(1)
		must(t, errors.Join(harm(disk), disk.SyncDir(testDir)))
		_, err := openJournal(disk, "", tinyRing)
		must(t, err)
		if _, err := restart(t, disk.Crash(1)); !isCorrupt(err) {
			t.Errorf("the last segment was %s, and Open gave %v", name, err)
		}
	}
}

// shared is logs in one directory, with a journal of the given size or none.
func shared(tb testing.TB, fs vfs.FS, root string, count int, size int64) []*Log {
	o := Options{FS: fs, Cache: NewCache(1 << 20)}
	if size > 0 {
		must(tb, journal.Create(fs, root+journalPath))
		var err error
		o.Journal, err = journal.Open(root+journalPath, journal.Options{FS: fs, Bytes: size, Replay: Replayer(fs, root), Workers: 16})
		must(tb, err)
		var running sync.WaitGroup
		running.Go(func() { o.Journal.Run(tb.Context(), func(err error) { tb.Error(err) }) })
		tb.Cleanup(func() { running.Wait(); must(tb, o.Journal.Close()) })
	}
	logs := make([]*Log, count)
	for n := range logs {
		dir := fmt.Sprint(root, "/", n)
		must(tb, errors.Join(fs.Mkdir(dir), fs.SyncDir(root)))
		l, err := Open(dir, o)
		must(tb, err)
		tb.Cleanup(func() { must(tb, l.Close()) })
		logs[n] = l
	}
	return logs
}

func TestPowerLossAmongConcurrentLogs(t *testing.T) {
	const rounds = 1000
	fs := newFS(t)
	fs.SetHook(func(memfs.Op) error { runtime.Gosched(); return nil })
	logs := shared(t, fs, testDir, 8, 32<<10)
	acknowledged := make([]atomic.Uint64, len(logs))
	var writers sync.WaitGroup
	for n, l := range logs {
		writers.Go(func() {
			for i := types.Index(1); i <= rounds && !t.Failed(); i++ {
				err := errors.Join(l.Append(uniform(i-1, 1, 100+n)), l.SyncThrough(i))
				acknowledged[n].Store(uint64(i))
				if i%7 == 0 {
					err = errors.Join(err, l.Append(uniform(i, 1, 300)), l.Sync(), l.TruncateFrom(i+1))
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	defer writers.Wait()
	for seed, done := uint64(0), false; !done && !t.Failed(); seed++ {
		var want []uint64
		for n := range logs {
			want = append(want, acknowledged[n].Load())
		}
		disk := fs.Crash(seed)
		_, err := openJournal(disk, testDir, 0)
		must(t, err)
		for n, l := range logs {
			found, report, err := scanAll(disk, l.dir)
			if err != nil || report.Damage != nil || len(found) < int(want[n]) || slices.ContainsFunc(found[:want[n]], func(e Entry) bool { return e.Size != 100+n }) {
				t.Fatalf("log %d has %d entries, %v, damage %v; want the %d that were acknowledged", n, len(found), err, report.Damage, want[n])
			}
		}
		done = slices.Min(want) == rounds
	}
}

// BenchmarkSharedSync has each log append and sync in a loop, with and without a journal.
func BenchmarkSharedSync(b *testing.B) {
	for _, count := range []int{1, 12, 100} {
		for _, size := range []int{1 << 10, 16 << 10, 32 << 10, 60 << 10} {
			for _, ring := range []int64{0, 64 << 20} {
				b.Run(fmt.Sprintf("logs=%d/bytes=%d/journal=%t", count, size, ring > 0), func(b *testing.B) {
					logs := shared(b, vfs.OS, b.TempDir(), count, ring)
					var taken atomic.Int64
					var writers sync.WaitGroup
					b.SetBytes(int64(size))
					b.ResetTimer()
					before := cpuTime()
					for _, l := range logs {
						writers.Go(func() {
							for entries := uniform(0, 1, size); taken.Add(1) <= int64(b.N); entries[0].Index++ {
								if err := errors.Join(l.Append(entries), l.Sync()); err != nil {
									b.Error(err)
									return
								}
							}
						})
					}
					writers.Wait()
					b.StopTimer()
					b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
				})
			}
		}
	}
}

func cpuTime() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkReplay is the start after a crash that left 30 MiB of small records in the journal.
func BenchmarkReplay(b *testing.B) {
	const ring, count = 64 << 20, 100
	root := b.TempDir()
	var writers sync.WaitGroup
	for _, l := range shared(b, vfs.OS, root, count, ring) {
		writers.Go(func() {
			for i := range types.Index(30 << 10 / count) {
				if err := errors.Join(l.Append(uniform(i, 1, 880)), l.Sync()); err != nil {
					b.Error(err)
				}
			}
		})
	}
	writers.Wait()
	for b.Loop() {
		b.StopTimer()
		crashed := b.TempDir()
		must(b, os.CopyFS(crashed, os.DirFS(root)))
		b.StartTimer()
		j, err := journal.Open(crashed+journalPath, journal.Options{FS: vfs.OS, Bytes: ring, Replay: Replayer(vfs.OS, crashed), Workers: 16})
		must(b, err)
		must(b, j.Close())
	}
}
