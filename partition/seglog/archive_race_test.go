package seglog

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
)

// eras lists what a log has held while one goroutine swapped its segments. A read must give what
// one of those that it overlapped would, and never a mix.
type eras struct {
	mu       sync.Mutex
	list     []era
	finished int // the swaps that lead to later ones may not have taken effect yet
}

type era struct {
	entries model
	start   types.Index
}

func (h *eras) swap(l *Log, r *rand.Rand, through types.Index) error {
	now := h.list[len(h.list)-1]
	segments := slices.DeleteFunc(l.Segments(), func(s Segment) bool { return s.First-1 > through })
	if len(segments) < 2 {
		return nil
	}
	from, next := pickRun(r, segments)
	swap := func() error { return now.entries.replaceIn(l, from, next) }
	if r.IntN(4) == 0 {
		now = era{entries: now.entries.without(1, segments[1].First), start: segments[1].First}
		swap = func() error { return l.DropBefore(now.start) }
	} else {
		now.entries = now.entries.thinned(r, from, next)
	}
	h.mu.Lock()
	h.list = append(h.list, now)
	h.mu.Unlock()
	err := swap()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.finished++
	return err
}

// read tries one lookup of any kind, up to the entry through.
func (h *eras) read(l *Log, r *rand.Rand, through types.Index) error {
	h.mu.Lock()
	oldest, whole := h.finished, h.list[0].entries
	h.mu.Unlock()
	i := 1 + types.Index(r.IntN(int(through)))
	from := whole[:i-1].last().NextOffset
	var err error
	var fits func(era) bool
	switch r.IntN(5) {
	case 0:
		var got []Entry
		got, err = l.Read(from, through, 1000, true)
		fits = func(e era) bool {
			if from < e.entries[:e.start-1].last().NextOffset {
				return errors.Is(err, ErrNotFound)
			}
			return err == nil && sameEntries(got, e.entries.read(from, through, 1000, true))
		}
	case 1:
		var run Run
		run, err = l.Stored(i, through, 1000)
		fits = func(e era) bool {
			if i < e.start {
				return errors.Is(err, ErrNotFound)
			}
			return err == nil && sameEntries(run.Entries, e.entries[i-1:run.Next-1].held())
		}
	case 2:
		var got Entry
		got, _, err = l.FindTime(types.Timestamp(i*10), 0, through)
		fits = func(e era) bool {
			want, _ := e.entries.findTime(types.Timestamp(i*10), 0, through)
			return err == nil && sameEntry(got, want)
		}
	case 3:
		var got Entry
		got, err = l.Entry(i)
		fits = func(era) bool {
			return err == nil && sameEntry(got, whole[i-1]) || errors.Is(err, ErrNotFound) && i <= l.Floor().Index
		}
	default:
		segments := l.Segments()
		_, err = l.Contents(segments[r.IntN(len(segments))].First)
		c, checkpointErr := l.CheckpointFrom(i)
		fits = func(era) bool {
			return (err == nil || errors.Is(err, ErrNotFound)) && checkpointErr == nil && c.Index >= i
		}
	}
	h.mu.Lock()
	overlapped := h.list[oldest:]
	h.mu.Unlock()
	if !slices.ContainsFunc(overlapped, fits) {
		return mismatch("a lookup at entry %d fits none of %d eras: %v", i, len(overlapped), err)
	}
	return nil
}

func TestReadersAndWriterRaceWithSwaps(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, seed uint64) {
		const old = 400
		fs, m := newFS(t), model{}.grown(newRand(seed), 2*old, 100)
		l := mustOpen(t, tiny(fs))
		must(t, l.Append(slices.Clone(m[:old])))
		must(t, l.SaveCheckpoint(m.checkpoint(old)))
		fs.SetHook(func(memfs.Op) error {
			// Interleaves the goroutines on any number of cores. Now and then one sleeps through a whole swap.
			for range 1 + 200*(rand.IntN(20)/19) {
				runtime.Gosched()
			}
			return nil
		})

		h := &eras{list: []era{{entries: m, start: 1}}}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var readers, writers errgroup.Group
		for n := range uint64(3) {
			readers.Go(func() (err error) {
				for r := newRand(seed + 1 + n); err == nil && ctx.Err() == nil; runtime.Gosched() {
					err = h.read(l, r, old)
				}
				return err
			})
		}
		writers.Go(func() (err error) {
			for r, step := newRand(seed), 0; err == nil && step < 50; step++ {
				err = h.swap(l, r, old)
			}
			return err
		})
		writers.Go(func() (err error) {
			for i := types.Index(old); err == nil && i < 2*old; i += 4 {
				err = errors.Join(l.Append(slices.Clone(m[i:i+4])), l.Roll(), l.TruncateFrom(i+3),
					l.Append(slices.Clone(m[i+2:i+4])), l.SaveCheckpoint(m.checkpoint(i+4)))
			}
			return err
		})
		err := writers.Wait()
		stop()
		must(t, errors.Join(err, readers.Wait()))

		final := h.list[len(h.list)-1].entries
		must(t, final.compare(l, newRand(seed), 20))
		must(t, checkTidy(fs, l))
		if _, report, err := scanAll(fs, testDir); err != nil || report.Damage != nil || report.Rebuildable != nil {
			t.Fatalf("Scan: %+v, %v", report, err)
		}
		must(t, final.compare(mustOpen(t, tiny(fs.Crash(seed))), newRand(seed), 20))
	})
}

// Each lookup is held up at each of its calls in turn, while a whole swap goes by.
func TestLookupThatOverlapsASwapStartsAgain(t *testing.T) {
	for seed := range uint64(20) {
		for n, reached := 0, true; reached; n++ {
			fs, l, m, s := opened(t)
			h, calls := &eras{list: []era{{entries: m, start: 1}}}, 0
			through := s[2].First - 1
			fs.SetHook(func(memfs.Op) error {
				if calls++; calls > n {
					fs.SetHook(nil)
					must(t, h.swap(l, newRand(seed), through))
				}
				return nil
			})
			err := h.read(l, newRand(seed+100), through)
			fs.SetHook(nil)
			if reached = calls > n; err != nil {
				t.Fatalf("seed %d, call %d: %v", seed, n, err)
			}
		}
	}
}

func TestCacheForgetsWhatASwapRemoves(t *testing.T) {
	o, m := tiny(newFS(t)), model{}.grown(newRand(1), 40, 100)
	o.Cache = NewCache(1 << 20)
	l := mustOpen(t, o)
	must(t, l.Append(slices.Clone(m)))
	must(t, l.SaveCheckpoint(m.checkpoint(40)))
	s := l.Segments()
	m = m.without(s[1].First, s[2].First)
	must(t, m.replaceIn(l, s[1].First, s[2].First))
	must(t, m.compare(l, newRand(1), 50))
}

func TestAppendsAndReadsDoNotWaitForASwap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs, l, m, s := opened(t)
		m = m.without(2, s[2].First).grown(newRand(1), 20, 60)
		release := make(chan struct{})
		fs.SetHook(func(op memfs.Op) error {
			if op.Name == "remove" {
				<-release
			}
			return nil
		})
		var group errgroup.Group
		group.Go(func() error { return m.replaceIn(l, 1, s[2].First) })
		synctest.Wait()
		err := errors.Join(l.Append(slices.Clone(m[40:])), l.Sync(), m.compare(l, newRand(1), 20))
		close(release)
		must(t, errors.Join(err, group.Wait()))
	})
}
