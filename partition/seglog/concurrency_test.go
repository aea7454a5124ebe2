package seglog

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/sync/errgroup"

	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
)

// history is what a writer tells its readers.
type history struct {
	committed atomic.Pointer[model]
	appended  sync.Map // the set of every version ever appended
}

type version struct {
	Header
	sum uint32
}

func (h *history) write(ctx context.Context, l *Log, r *rand.Rand) error {
	var m model
	for step := 0; step < 400 && ctx.Err() == nil; step++ {
		committed := len(*h.committed.Load())
		keep := committed + r.IntN(len(m)-committed+1)
		switch r.IntN(4) {
		case 0:
			m = m[:keep]
			if err := l.TruncateFrom(types.Index(keep + 1)); err != nil {
				return err
			}
		case 1:
			prefix := m[:keep]
			h.committed.Store(&prefix)
		default:
			n := len(m)
			m = m.grown(r, 1+r.IntN(8), 200)
			for _, e := range m[n:] {
				h.appended.Store(version{e.Header, checksum(e.Data)}, nil)
			}
			if err := l.Append(slices.Clone(m[n:])); err != nil {
				return err
			}
		}
	}
	return m.compare(l, r, 10)
}

func (h *history) read(l *Log, r *rand.Rand) error {
	m := *h.committed.Load()
	through := m.last().Index
	i := 1 + types.Index(max(0, len(m)+10-r.IntN(1<<r.IntN(10))))
	e, err := l.Entry(i)
	_, appended := h.appended.Load(version{e.Header, checksum(e.Data)})
	switch {
	case i <= through && (err != nil || !sameEntry(e, m[i-1])):
		return mismatch("committed Entry(%d) = %+v, %v", i, e.Header, err)
	case !errors.Is(err, ErrNotFound) && (err != nil || !appended || e.Index != i):
		return mismatch("uncommitted Entry(%d) = %+v, %v", i, e.Header, err)
	}

	from := max(0, m.last().NextOffset-types.Offset(r.IntN(1<<r.IntN(10))))
	if got, err := l.Read(from, through, 2000, true); err != nil || !sameEntries(got, m.read(from, through, 2000, true)) {
		return mismatch("Read(%d, %d) gave %d entries, %v", from, through, len(got), err)
	}
	at := types.Timestamp(r.IntN(len(m)*10 + 200))
	e, _, err = l.FindTime(at, 0, through)
	if want, _ := m.findTime(at, 0, through); err != nil || !sameEntry(e, want) {
		return mismatch("FindTime(%d, %d) = %+v, %v", at, through, e.Header, err)
	}
	return nil
}

func TestReadersRaceWithWriterAndCheckpoints(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, seed uint64) {
		fs, h := newFS(t), &history{}
		h.committed.Store(&model{})
		fs.SetHook(func(memfs.Op) error {
			runtime.Gosched() // Interleaves the goroutines at every call, on any number of cores.
			return nil
		})
		o := tiny(fs)
		o.Limits.SegmentBytes = 4 << 10
		l := mustOpen(t, o)

		ctx, stop := context.WithCancel(t.Context())
		group, ctx := errgroup.WithContext(ctx)
		repeat := func(f func() error) {
			group.Go(func() (err error) {
				for ; err == nil && ctx.Err() == nil; runtime.Gosched() {
					err = f()
				}
				return err
			})
		}
		for n := range uint64(3) {
			r := newRand(seed + 1 + n)
			repeat(func() error { return h.read(l, r) })
		}
		repeat(func() error {
			if m := *h.committed.Load(); len(m) > 0 {
				return l.SaveCheckpoint(m.checkpoint(m.last().Index))
			}
			return nil
		})
		r := newRand(seed)
		repeat(func() error { // Makes the readers rebuild indexes meanwhile.
			names, err := fs.ReadDir(testDir)
			name := names[r.IntN(len(names))]
			if _, suffix := parseName(name); suffix == indexSuffix && r.IntN(20) == 0 {
				return fs.Remove(testDir + "/" + name)
			}
			return err
		})
		group.Go(func() error {
			defer stop()
			return h.write(ctx, l, newRand(seed))
		})
		must(t, group.Wait())
	})
}

func TestReadersDoNotWaitForAHungDisk(t *testing.T) {
	for hung, visible := range map[string]int{"write": 39, "sync": 40} {
		synctest.Test(t, func(t *testing.T) {
			fs, m := newFS(t), model{}.grown(newRand(1), 40, 100)
			l := mustOpen(t, tiny(fs))
			must(t, l.Append(m[:39]))
			must(t, l.Sync())
			l.SetLimits(Limits{})
			release := make(chan struct{})
			fs.SetHook(func(op memfs.Op) error {
				if op.Name == hung {
					<-release
				}
				return nil
			})
			var group errgroup.Group
			group.Go(func() error { return l.SaveCheckpoint(m.checkpoint(20)) })
			group.Go(func() error {
				return errors.Join(l.Append(slices.Clone(m[39:])), l.Sync())
			})
			synctest.Wait()
			err := m[:visible].compare(l, newRand(1), 20)
			close(release)
			must(t, errors.Join(err, group.Wait()))
		})
	}
}

func TestOpenFilesAreBoundedHoweverManyRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs, o := stored(t, 10, 10, 0)
		l, release := mustOpen(t, o), make(chan struct{})
		fs.SetHook(func(op memfs.Op) error {
			if op.Name == "read" {
				<-release
			}
			return nil
		})
		var group errgroup.Group
		for range 3 * maxReaders {
			group.Go(func() error {
				_, err := l.Read(0, everything, 100, true)
				return err
			})
		}
		synctest.Wait()
		if open := fs.OpenFiles(); open != 1+maxReaders {
			t.Errorf("%d files are open, want %d", open, 1+maxReaders)
		}
		close(release)
		must(t, group.Wait())
	})
}
