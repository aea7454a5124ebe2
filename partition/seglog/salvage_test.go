package seglog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

// replica returns a closed log of the model's entries, with checkpoints up to the entry committed.
// Before it is closed, change may rewrite its archive.
func (m model) replica(t testing.TB, segmentBytes int64, committed types.Index, change func(*Log)) files {
	t.Helper()
	fs := newFS(t)
	o := tiny(fs)
	o.Limits.SegmentBytes = segmentBytes
	l := mustOpen(t, o)
	for i := range m {
		must(t, l.Append(m[i:i+1]))
		must(t, l.Sync())
	}
	for i := types.Index(1); i <= committed; i++ {
		if i == committed || l.StartsSegment(i+1) {
			must(t, l.SaveCheckpoint(m.checkpoint(i)))
		}
	}
	if change != nil {
		change(l)
	}
	must(t, l.Close())
	return readFiles(t, fs)
}

// donor gives from the files as they are, as a replica that is offline does.
func (f files) donor(t testing.TB) Donor { return SalvageClosed(f.mount(t), testDir).Give }

// place returns the file and the position of an entry's frame.
func (f files) place(t testing.TB, i types.Index) (name string, position int) {
	t.Helper()
	_, err := scan(f.mount(t), testDir, testInterval, func(s Stored) error {
		if s.Index == i {
			name, position = filepath.Base(s.Path), int(s.Position)
		}
		return nil
	})
	if err != nil || name == "" {
		t.Fatalf("entry %d is not in the log: %v", i, err)
	}
	return name, position
}

// spoil flips a bit in each of some entries, anywhere in its frame.
func (f files) spoil(t testing.TB, r *rand.Rand, m model, entries ...types.Index) files {
	t.Helper()
	spoiled := f
	for _, i := range entries {
		name, position := f.place(t, i)
		spoiled = spoiled.flipped(name, position+r.IntN(frameHeaderSize+m[i-1].Size))
	}
	return spoiled
}

// spoilWhileOpen changes the files of an open log into other ones, as a disk would: in place.
func spoilWhileOpen(t testing.TB, fs vfs.FS, intact, spoiled files) {
	t.Helper()
	for name, was := range intact {
		path := filepath.Join(testDir, name)
		if data, kept := spoiled[name]; !kept {
			must(t, fs.Remove(path))
		} else if !slices.Equal(data, was) {
			must(t, vfs.WriteSynced(fs, path, data))
		}
	}
	must(t, fs.SyncDir(testDir))
}

func noPace(int) error { return nil }

// healer does for a log what a node does: it opens it, scrubs it, and mends what either finds.
type healer struct {
	fs       vfs.FS
	m        model
	applied  types.Index
	logStart types.Offset
	donors   []Donor

	log   *Log
	found int // damaged places
	swaps int
}

func (h *healer) state() Checkpoint {
	if i := max(h.applied, h.log.Saved()); i > 0 {
		return h.m.checkpoint(i)
	}
	return Checkpoint{}
}

func (h *healer) rescue() Rescue {
	return Rescue{
		Donors: h.donors, LogStart: h.logStart, Pace: noPace, Room: func() error { return nil }, State: h.state,
		Swap: func(_ types.Offset, swap func() error) error { h.swaps++; return swap() },
	}
}

func (h *healer) open() (err error) {
	for h.log == nil {
		h.log, err = Open(testDir, tiny(h.fs))
		bad, ok := errors.AsType[*CorruptError](err)
		if !ok {
			return err
		}
		h.found++
		if mended, err := SalvageClosed(h.fs, testDir).Mend(bad.Path, h.rescue()); !mended.Changed {
			return errors.Join(err, bad)
		}
	}
	return nil
}

// scrub goes through the log once, and reports whether it found nothing.
func (h *healer) scrub() (clean bool, err error) {
	before := h.found
	for from := types.Index(0); ; {
		step, scrubErr := h.log.Scrub(from, h.state, noPace)
		if scrubErr != nil {
			return false, scrubErr
		}
		if h.found += len(step.Rebuilt); step.Damage != nil {
			h.found++
			_, mendErr := h.log.Salvage().Mend(step.Damage.Path, h.rescue())
			err = errors.Join(err, mendErr)
		}
		if from = step.Next; from == 0 {
			return h.found == before, err
		}
	}
}

// heal leaves the log open if it could open it.
func (h *healer) heal() (err error) {
	if err := h.open(); err != nil {
		return err
	}
	for range 4 {
		var clean bool
		if clean, err = h.scrub(); clean {
			return nil
		}
	}
	return errors.Join(errors.New("the scrub still finds damage"), err)
}

func (h *healer) close() {
	if h.log != nil {
		_ = h.log.Close()
		h.log = nil
	}
}

// whole heals the log, and checks it as it is open, on disk, and opened again.
func (h *healer) whole(want model) error {
	defer h.close()
	if err := h.heal(); err != nil {
		return err
	}
	for range 2 {
		if err := want.compareRecords(h.log); err != nil {
			return err
		}
		h.close()
		if _, report, err := scanAll(h.fs, testDir); err != nil || report.Damage != nil || report.Degraded != nil {
			return mismatch("scan: %v, damage %v %v", err, report.Damage, report.Degraded)
		}
		var err error
		if h.log, err = Open(testDir, tiny(h.fs)); err != nil {
			return err
		}
	}
	return nil
}

// compareRecords checks every entry above the floor, and the records of the archive, which may
// have shed the rest.
func (m model) compareRecords(l *Log) error {
	floor := l.Floor().Index
	wanted := func(m model) model {
		return slices.DeleteFunc(slices.Clone(m), func(e Entry) bool { return e.Index <= floor && e.Kind != KindRecords })
	}
	start, base := l.Start()
	got, err := readStored(l, start)
	if err != nil || !sameEntries(wanted(got), wanted(m)) || l.Last() != m.lastOver(floor) {
		return mismatch("the log has %d entries up to %+v, %v; want %d", len(wanted(got)), l.Last(), err, len(wanted(m)))
	}
	if got, err = l.Read(base, everything, 1<<30, true); err != nil || !sameEntries(got, m.read(base, everything, 1<<30, true)) {
		return mismatch("Read gave %d entries, %v", len(got), err)
	}
	return nil
}

// both runs a test on damage that came while the log was closed, and on the same while it was open.
func both(t *testing.T, intact, spoiled files, h healer, test func(h *healer, fs *memfs.FS) error) {
	t.Helper()
	for _, open := range []bool{false, true} {
		h, fs := h, spoiled.mount(t)
		if h.fs = fs; open {
			fs = intact.mount(t)
			h.fs, h.log = fs, mustOpen(t, tiny(fs))
			spoilWhileOpen(t, fs, intact, spoiled)
		}
		err := test(&h, fs)
		if h.close(); err != nil {
			t.Fatalf("damaged while open: %t: %v", open, err)
		}
	}
}

// crashing heals the log, and also heals what a loss of power before each call would have left.
func (h *healer) crashing(fs *memfs.FS, r *rand.Rand, check func(*healer) error) error {
	var failure error
	fs.SetHook(func(op memfs.Op) error {
		if failure == nil && op.Mutates() {
			survivor := healer{fs: fs.Crash(r.Uint64()), m: h.m, applied: h.applied, logStart: h.logStart, donors: h.donors}
			if err := check(&survivor); err != nil {
				failure = fmt.Errorf("power lost before %s %s: %w", op.Name, op.Path, err)
			}
		}
		return nil
	})
	err := h.heal()
	fs.SetHook(nil)
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	// What is mended is durable without a Close.
	after := healer{fs: fs.Crash(r.Uint64()), m: h.m, applied: h.applied}
	return errors.Join(check(&after), check(h))
}

func TestGiveStepsOverDamage(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed uint64) {
		r := newRand(seed)
		m := model{}.grown(r, 40, 60)
		bad := []types.Index{types.Index(1 + r.IntN(20)), types.Index(21 + r.IntN(20))}
		intact := m.replica(t, 900, 30, nil)
		both(t, intact, intact.spoil(t, r, m, bad...), healer{}, func(h *healer, fs *memfs.FS) error {
			s := SalvageClosed(fs, testDir)
			if h.log != nil {
				s = h.log.Salvage()
			}
			for _, e := range m {
				w := Wish{From: e.Index, Through: 40, Anchor: types.Position{Index: e.Index, Term: e.Term}}
				g, err := s.Give(w)
				if slices.Contains(bad, e.Index) && isCorrupt(err) {
					continue
				}
				if err != nil || !g.answers(w) || !g.Dense || !g.Matches || g.Committed != 30 || !isPrefix(g.Entries, m[e.Index-1:]) {
					return mismatch("Give(%+v) = %d entries up to %d, %v", w, len(g.Entries), g.Next, err)
				}
				if w.Anchor.Term++; len(g.Entries) > 0 {
					if g, _ := s.Give(w); g.Matches {
						return fmt.Errorf("it claims to have %+v", w.Anchor)
					}
				}
			}
			return nil
		})
	})
}

func TestAMissingSegmentIsNotGivenAsAnEmptyOne(t *testing.T) {
	m := model{}.grown(newRand(1), 40, 60)
	intact := m.replica(t, 600, 40, func(l *Log) {
		for _, s := range l.Segments()[:3] {
			must(t, m.replaceIn(l, s.First, s.Next))
		}
	})
	for _, name := range intact.names(segmentSuffix) {
		n, _ := parseName(name)
		if g, err := intact.without(name).donor(t)(Wish{From: n.first, Through: 40}); err == nil && g.Next > n.first {
			t.Errorf("without %s, it gives the entries up to %d", name, g.Next)
		}
	}
}
