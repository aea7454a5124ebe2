package seglog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"highwater/internal/journal"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

const (
	journalPath = "/journal"
	// tinyRing wraps after a few dozen syncs, and is too small for the largest appends.
	tinyRing = 12 << 10
)

func openJournal(fs vfs.FS, root string, size int64) (*journal.Journal, error) {
	return journal.Open(root+journalPath, journal.Options{FS: fs, Bytes: size, Replay: Replayer(fs, root+"/")})
}

func newJournal(t testing.TB, fs vfs.FS, size int64) *journal.Journal {
	t.Helper()
	must(t, journal.Create(fs, journalPath))
	j, err := openJournal(fs, "", size)
	must(t, err)
	must(t, j.Tidy())
	return j
}

// node drives several logs that share a journal: a workload, and neighbours.
type node struct {
	*workload
	fs         *memfs.FS
	neighbours []*neighbour
}

// neighbour is a log that syncs every append, and is now and then deleted and made again.
type neighbour struct {
	dir     string
	log     *Log
	entries model
	durable int
	doomed  bool // its deletion has begun
}

func newNode(t *testing.T, seed uint64) *node {
	fs := newFS(t)
	n := &node{workload: newWorkload(fs, seed), fs: fs, neighbours: []*neighbour{{dir: "/a"}, {dir: "/b"}}}
	n.options.Journal = newJournal(t, fs, tinyRing)
	return n
}

func (n *node) step() error {
	switch k := n.r.IntN(100); {
	case k < 45:
		return n.neighbours[n.r.IntN(len(n.neighbours))].step(n.r, n.options)
	case k < 55:
		return n.options.Journal.Tidy()
	case k < 70 && n.log != nil:
		if err := n.append(); err != nil {
			return err
		}
		return n.durably(n.log.Sync())
	}
	return n.workload.step()
}

func (b *neighbour) step(r *rand.Rand, o Options) error {
	k := r.IntN(20)
	switch {
	case b.doomed || b.log != nil && k == 0:
		return b.delete(r, o.FS)
	case b.log == nil:
		return b.open(o)
	case k < 4 && len(b.entries) > 0:
		keep := r.IntN(len(b.entries))
		b.durable = min(b.durable, keep)
		if err := b.log.TruncateFrom(types.Index(keep + 1)); err != nil {
			return err
		}
		b.entries = b.entries[:keep]
		return nil
	}
	held := len(b.entries)
	b.entries = b.entries.grown(r, 1+r.IntN(2), 700)
	err := b.log.Append(slices.Clone(b.entries[held:]))
	if err == nil && k < 8 {
		err = b.log.Roll() // The journal never sees these entries.
	} else if err == nil {
		err = b.log.SyncThrough(types.Index(len(b.entries)))
	}
	if err == nil {
		b.durable = len(b.entries)
	}
	return err
}

func (b *neighbour) open(o Options) error {
	if err := o.FS.Mkdir(b.dir); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if err := o.FS.SyncDir("/"); err != nil {
		return err
	}
	o.Limits = Limits{SegmentBytes: 4 << 10}
	l, err := Open(b.dir, o)
	if err != nil {
		return err
	}
	b.log = l
	if last := int(l.Last().Index); last < b.durable || last > len(b.entries) {
		return fmt.Errorf("%s has %d entries, want %d to %d", b.dir, last, b.durable, len(b.entries))
	}
	b.entries, b.durable = b.entries[:l.Last().Index], int(l.Last().Index)
	return nil
}

func (b *neighbour) close() {
	if b.log != nil {
		_ = b.log.Close() // Whatever it says, what was synced must stay.
		b.log = nil
	}
}

func (b *neighbour) delete(r *rand.Rand, fs vfs.FS) error {
	b.close()
	b.doomed, b.durable = true, 0
	if err := fs.Rename(b.dir, fmt.Sprint("/trash", r.Uint64())); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := fs.SyncDir("/"); err != nil {
		return err
	}
	b.entries, b.doomed = nil, false
	return nil
}

// check looks at the files, as they are or will be once the journal is replayed.
func (b *neighbour) check(fs vfs.FS) error {
	found, report, err := scanAll(fs, b.dir)
	if errors.Is(err, os.ErrNotExist) {
		err = nil
	}
	if err != nil || report.Damage != nil || len(found) < b.durable || !isPrefix(found, b.entries) {
		return mismatch("%s has %d entries, %v, damage %v; want %d to %d", b.dir, len(found), err, report.Damage, b.durable, len(b.entries))
	}
	return nil
}

func (n *node) closeLogs() {
	if n.log != nil {
		_ = n.log.Close()
		n.log = nil
	}
	for _, b := range n.neighbours {
		b.close()
	}
}

// survive checks what a crash left, first as the offline tools see it. With again, it also crashes the replay.
func (n *node) survive(fs *memfs.FS, seed uint64, again bool) error {
	view, _, err := replayed(fs)
	if err != nil {
		return err
	}
	foreseen, report, err := scanAll(view, testDir)
	if err != nil || report.Damage != nil || report.Rebuildable != nil {
		return mismatch("scan before the replay: %v, damage %v %v", err, report.Damage, report.Rebuildable)
	}
	var nested error
	if again {
		fs.SetHook(n.crashAtEveryCall(fs, seed, false, &nested))
	}
	j, err := openJournal(fs, "", tinyRing)
	if fs.SetHook(nil); err != nil || nested != nil {
		return fmt.Errorf("in the replay: %w", errors.Join(err, nested))
	}
	if flaws := j.Flaws(); flaws != nil {
		return fmt.Errorf("a crash looks like damage: %q", flaws)
	}
	if found, _, err := scanAll(fs, testDir); err != nil || !sameEntries(found, foreseen) {
		return mismatch("the replay left %d entries, %v, where %d were foreseen", len(found), err, len(foreseen))
	}
	fs = fs.Crash(seed) // The journal is empty now, so all that it restored must be durable.
	for _, b := range n.neighbours {
		if err := b.check(fs); err != nil {
			return err
		}
	}
	return n.workload.survive(fs, seed, 0)
}

func replayed(fs vfs.FS) (vfs.FS, journal.Contents, error) {
	c, err := journal.Read(fs, journalPath)
	if err != nil {
		return nil, c, err
	}
	view, err := Replayed(fs, "/", c)
	return view, c, err
}

func (n *node) crashAtEveryCall(fs *memfs.FS, seed uint64, again bool, failure *error) memfs.Hook {
	r, calls := newRand(seed), 0
	return func(op memfs.Op) error {
		if calls++; *failure != nil || !op.Mutates() {
			return nil
		}
		if err := n.survive(fs.Crash(r.Uint64()), r.Uint64(), again); err != nil {
			*failure = fmt.Errorf("power lost before call %d (%s %s): %w", calls, op.Name, op.Path, err)
		}
		return nil
	}
}
