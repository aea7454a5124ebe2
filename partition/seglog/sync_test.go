package seglog

import (
	"errors"
	"sync/atomic"
	"syscall"
	"testing"

	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
)

// holdFirstSync makes the next sync wait for its outcome, and counts all.
func holdFirstSync(fs *memfs.FS) (entered chan struct{}, outcome chan error, syncs *atomic.Int32) {
	entered, outcome, syncs = make(chan struct{}), make(chan error), new(atomic.Int32)
	fs.SetHook(func(op memfs.Op) error {
		if op.Name != "sync" || syncs.Add(1) > 1 {
			return nil
		}
		close(entered)
		return <-outcome
	})
	return entered, outcome, syncs
}

func TestAppendsGoOnDuringASyncAndShareTheNext(t *testing.T) {
	for _, failure := range []error{nil, syscall.EIO} {
		fs, m := newFS(t), model{}.grown(newRand(1), 5, 50)
		l := mustOpen(t, tiny(fs))
		entered, outcome, syncs := holdFirstSync(fs)
		results := make(chan error)
		for i := range m {
			must(t, l.Append(m[i:i+1]))
			go func() { results <- l.SyncThrough(types.Index(i + 1)) }()
			<-entered
		}
		outcome <- failure
		for range m {
			if err := <-results; !errors.Is(err, failure) || errors.Is(err, ErrPoisoned) != (failure != nil) {
				t.Errorf("the sync gave %v, and SyncThrough %v", failure, err)
			}
		}
		if failure != nil {
			m = nil
		} else if n := syncs.Load(); n != 2 {
			t.Errorf("%d syncs, want 2", n)
		}
		must(t, m.compare(mustOpen(t, tiny(fs.Crash(1))), newRand(1), 2))
	}
}
