package seglog

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"highwater/internal/vfs/memfs"
)

// survive checks what a crash left: an offline scan finds no damage, the log opens with all that
// was promised and nothing else, and it can go on. Up to depth times, recovery itself is crashed.
func (w *workload) survive(fs *memfs.FS, seed uint64, depth int) error {
	scanned, report, err := scanAll(fs, testDir)
	if err != nil || report.Damage != nil || report.Rebuildable != nil || report.Degraded != nil {
		return mismatch("scan: %v, damage %v %v", err, report.Damage, report.Rebuildable)
	}
	next := w.after(fs, seed)
	var nested error
	if depth > 0 {
		fs.SetHook(next.crashAtEveryCall(fs, seed, depth-1, &nested))
	}
	if err := next.open(); err != nil {
		return err
	}
	defer func() {
		if next.log != nil {
			_ = next.log.Close()
		}
	}()
	fs.SetHook(nil)
	if nested != nil {
		return fmt.Errorf("in recovery: %w", nested)
	}
	if !sameEntries(scanned, next.entries.held()) || report.Last != next.log.Last() {
		return fmt.Errorf("a scan found %d entries, and Open %d", len(scanned), len(next.entries.held()))
	}
	if err := checkTidy(fs, next.log); err != nil {
		return err
	}
	if err := next.entries.compare(next.log, next.r, 2); err != nil || depth == 0 {
		return err
	}
	if err := next.run(4); err != nil {
		return fmt.Errorf("after recovery: %w", err)
	}
	return next.survive(fs.Crash(seed), seed, 0)
}

// crashAtEveryCall returns a hook that tries a loss of power before each call that changes a file.
// The workload goes on undisturbed, since a crash gives a copy of the file system.
func (w *workload) crashAtEveryCall(fs *memfs.FS, seed uint64, depth int, failure *error) memfs.Hook {
	r, calls := newRand(seed), 0
	return func(op memfs.Op) error {
		if calls++; *failure != nil || !op.Mutates() {
			return nil
		}
		if err := w.survive(fs.Crash(r.Uint64()), r.Uint64(), depth); err != nil {
			*failure = fmt.Errorf("power lost before call %d (%s %s): %w", calls, op.Name, op.Path, err)
		}
		return nil
	}
}

func crashEverywhere(t *testing.T, seed uint64, steps, depth int) {
	fs := newFS(t)
	w := newWorkload(fs, seed)
	var failure error
	fs.SetHook(w.crashAtEveryCall(fs, seed, depth, &failure))
	for range steps {
		must(t, w.step())
		must(t, failure)
		// What a step promises holds from the instant it returns.
		must(t, w.survive(fs.Crash(w.r.Uint64()), seed, 0))
	}
}

func TestPowerLossAtEveryCall(t *testing.T) {
	eachSeed(t, 6, func(t *testing.T, seed uint64) { crashEverywhere(t, seed, 80, 0) })
}

func TestPowerLossAtEveryCallAndAgainInRecovery(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, seed uint64) { crashEverywhere(t, seed, 40, 1) })
}

// failAt runs the seed's workload until call number n, which fails, as do the next burst-1 calls.
// It returns false if the workload makes fewer calls.
func failAt(t *testing.T, seed uint64, n, burst int) (fs *memfs.FS, w *workload, reached bool) {
	fs = newFS(t)
	w = newWorkload(fs, seed)
	calls := 0
	fs.SetHook(func(memfs.Op) error {
		if calls++; calls > n && calls <= n+burst {
			return syscall.EIO
		}
		return nil
	})
	defer fs.SetHook(nil)
	for step := 0; step < 45 && calls <= n; step++ {
		err := w.step()
		// A read may also stop short, or get around the failure; the model does not expect that.
		if err != nil && (calls <= n || isCorrupt(err)) {
			t.Fatalf("call %d failed, and step %d gave: %v", n, step, err)
		}
		if errors.Is(err, ErrPoisoned) && w.log != nil {
			fs.SetHook(nil)
			checkPoisoned(t, w, fs)
		}
	}
	if w.log != nil {
		_ = w.log.Close()
		w.log = nil
	}
	if open := fs.OpenFiles(); open != 0 {
		t.Fatalf("call %d failed, and %d files stayed open", n, open)
	}
	return fs, w, calls > n
}

func checkPoisoned(t *testing.T, w *workload, fs *memfs.FS) {
	t.Helper()
	kept := w.entries[:w.log.Last().Index]
	if len(kept) < w.durable {
		t.Fatalf("a poisoned log has %d entries, but %d were synced", len(kept), w.durable)
	}
	must(t, kept.compare(w.log, w.r, 2))
	fs.SetHook(func(op memfs.Op) error {
		if op.Mutates() {
			t.Errorf("a poisoned log called %s on %s", op.Name, op.Path)
		}
		return nil
	})
	for _, err := range []error{w.log.Append([]Entry{kept.next(w.r, 1)}), w.log.Sync(), w.log.Roll(), w.log.TruncateFrom(kept.last().Index)} {
		if !errors.Is(err, ErrPoisoned) || !errors.Is(err, syscall.EIO) {
			t.Fatalf("a poisoned log answered %v", err)
		}
	}
	must(t, w.log.Close())
	fs.SetHook(nil)
}

// After an I/O error the page cache lies: it holds what a failed sync never wrote. Reopening must
// make all that it accepts durable. When every later call fails as well, nothing can be cut back,
// which is also what a killed process leaves.
func TestIOErrorAtEveryCall(t *testing.T) {
	for name, burst := range map[string]int{"once": 1, "from then on": 1 << 30} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, 2, func(t *testing.T, seed uint64) {
				for n := 0; ; n++ {
					fs, w, reached := failAt(t, seed, n, burst)
					if !reached {
						return
					}
					if err := w.surviveFailure(fs, seed+uint64(n)); err != nil {
						t.Fatalf("call %d failed: %v", n, err)
					}
				}
			})
		})
	}
}

func (w *workload) surviveFailure(fs *memfs.FS, seed uint64) error {
	if err := w.survive(fs.Crash(seed), seed, 0); err != nil {
		return fmt.Errorf("then power was lost: %w", err)
	}
	for step := range 2 {
		// The first step opens the log.
		if err := w.run(1 + 5*step); err != nil {
			return fmt.Errorf("then the log was used again: %w", err)
		}
		if err := w.survive(fs.Crash(seed), seed, 0); err != nil {
			return fmt.Errorf("then the log was used again, and power was lost: %w", err)
		}
	}
	return nil
}

func TestFailedSyncDropsWhatWasNotSynced(t *testing.T) {
	fs, m := newFS(t), model{}.grown(newRand(1), 4, 50)
	l := mustOpen(t, tiny(fs))
	must(t, l.Append(m[:2]))
	must(t, l.Sync())
	must(t, l.Append(m[2:]))
	fs.SetHook(func(op memfs.Op) error {
		if op.Name != "sync" {
			return nil
		}
		fs.SetHook(nil)
		return syscall.ENOSPC
	})
	if err := l.Sync(); !errors.Is(err, ErrPoisoned) || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("Sync: %v", err)
	}
	must(t, m[:2].compare(l, newRand(1), 10))
	must(t, l.Close())
	must(t, m[:2].compare(mustOpen(t, tiny(fs)), newRand(1), 10))
}
