package seglog

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
)

// churn is a log under every kind of change.
type churn struct {
	*workload
	applied atomic.Pointer[Checkpoint]
}

func (c *churn) step() error {
	w := c.workload
	var err error
	switch w.r.IntN(8) {
	case 0:
		err = w.truncate()
	case 1:
		err = w.checkpoint()
	case 2:
		err = w.drop()
	case 3:
		err = w.replace()
	case 4:
		err = w.log.Roll()
	default:
		err = w.append()
	}
	if w.committed > 0 {
		c.applied.Store(new(w.entries.checkpoint(w.committed)))
	}
	return err
}

func (c *churn) scrub(pace func(int) error) error {
	for from := types.Index(0); ; {
		step, err := c.log.Scrub(from, func() Checkpoint { return *c.applied.Load() }, pace)
		if err != nil || step.Damage != nil || step.Rebuilt != nil {
			return mismatch("a false alarm: %v %v %v", step.Damage, step.Rebuilt, err)
		}
		if from = step.Next; from == 0 {
			return nil
		}
	}
}

func newChurn(t *testing.T, fs *memfs.FS, seed uint64) *churn {
	c := &churn{workload: newWorkload(fs, seed)}
	c.applied.Store(&Checkpoint{})
	must(t, c.open())
	t.Cleanup(func() { _ = c.log.Close() })
	return c
}

// The log changes at chosen calls of the scrub, which so meets every race in a way that a seed repeats.
func TestScrubTakesNoChangeForDamage(t *testing.T) {
	eachSeed(t, 20, func(t *testing.T, seed uint64) {
		fs := newFS(t)
		c := newChurn(t, fs, seed)
		var changing bool
		var failure error
		fs.SetHook(func(memfs.Op) error {
			// With a lock held, the scrub keeps changes out by itself.
			if changing || c.r.IntN(6) > 0 || !c.log.writeMu.TryLock() {
				return nil
			}
			if c.log.writeMu.Unlock(); !c.log.saveMu.TryLock() {
				return nil
			}
			c.log.saveMu.Unlock()
			changing = true
			for range 1 + c.r.IntN(4) {
				failure = errors.Join(failure, c.step())
			}
			changing = false
			return nil
		})
		defer fs.SetHook(nil)
		for range 30 {
			must(t, errors.Join(c.scrub(noPace), failure))
		}
	})
}

func TestScrubBesideAWriter(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, seed uint64) {
		c := newChurn(t, newFS(t), seed)
		var done atomic.Bool
		var scrubbing sync.WaitGroup
		defer scrubbing.Wait()
		defer done.Store(true)
		scrubbing.Go(func() {
			for !done.Load() {
				if err := c.scrub(noPace); err != nil {
					t.Error(err)
					return
				}
			}
		})
		for range 1000 {
			must(t, c.step())
		}
	})
}

func TestScrubTellsOfEveryByte(t *testing.T) {
	m := model{}.grown(newRand(1), 200, 8<<10)
	l := mustOpen(t, tiny(m.replica(t, 600<<10, 0, nil).mount(t)))
	c := churn{workload: &workload{log: l}}
	var told, most int
	must(t, c.scrub(func(bytes int) error {
		told, most = told+bytes, max(most, bytes)
		return nil
	}))
	if int64(told) != l.Size() || most > paceBytes+9<<10 {
		t.Fatalf("it told of %d bytes, up to %d at once, in a log of %d", told, most, l.Size())
	}

	stop := errors.New("stop")
	if _, err := l.Scrub(0, nil, func(int) error { return stop }); !errors.Is(err, stop) {
		t.Fatalf("it went on: %v", err)
	}
}

func TestScrubTakesNoCrashInASwapForDamage(t *testing.T) {
	fs, m := newFS(t), model{}.grown(newRand(1), 40, 150)
	l := mustOpen(t, tiny(fs))
	must(t, l.Append(m))
	saved := m.checkpoint(m.last().Index)
	must(t, l.SaveCheckpoint(saved))
	var disks []*memfs.FS
	fs.SetHook(func(memfs.Op) error {
		disks = append(disks, fs.Crash(uint64(len(disks))))
		return nil
	})
	must(t, m.replaceIn(l, 1, l.Segments()[2].First))
	fs.SetHook(nil)
	for _, disk := range disks {
		c := churn{workload: &workload{log: mustOpen(t, tiny(disk))}}
		c.applied.Store(&saved)
		must(t, c.scrub(func(int) error { return nil }))
	}
}
