package seglog

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

// opened returns an open sample of 40 entries, all of which a checkpoint covers.
func opened(t *testing.T) (*memfs.FS, *Log, model, []Segment) {
	t.Helper()
	f, m := sample(t, 40, 40)
	fs := f.mount(t)
	l := mustOpen(t, tiny(fs))
	return fs, l, m, l.Segments()
}

// archiveSample returns a closed log that was trimmed, and has a merged segment, an untouched one
// and an emptied one in its archive. Its floor is its last entry, so it depends on the spare.
func archiveSample(t *testing.T) (files, model) {
	t.Helper()
	fs, l, m, s := opened(t)
	must(t, l.Roll())
	last := s[len(s)-1]
	m = m.without(1, s[2].First).without(s[2].First+1, s[3].First+2).without(last.First, last.Next)
	must(t, l.DropBefore(s[2].First))
	must(t, m.replaceIn(l, s[2].First, s[4].First))
	must(t, m.replaceIn(l, last.First, last.Next))
	must(t, l.Close())
	f := readFiles(t, fs)
	if len(f.names(segmentSuffix)) < 4 || f[spareName] == nil {
		t.Fatalf("the sample is too plain: %v", f.names(""))
	}
	return f, m
}

func TestLostSegmentIsToldFromATrimmedOrMergedOne(t *testing.T) {
	intact, m := archiveSample(t)
	must(t, m.compare(mustOpen(t, tiny(intact.mount(t))), newRand(1), 50))
	for _, name := range intact.names(segmentSuffix) {
		stem := strings.TrimSuffix(name, segmentSuffix)
		refused(t, intact.without(name))
		refused(t, intact.without(name, stem+indexSuffix, stem+checkpointSuffix))
	}
	untrimmed, _ := sample(t, 40, 40)
	for _, name := range untrimmed.names(segmentSuffix) {
		if intact[name] == nil {
			refused(t, intact.with(name, untrimmed[name]))
		}
	}
}

func TestShortArchivedSegmentIsFoundOnRead(t *testing.T) {
	intact, m := archiveSample(t)
	names := intact.names(segmentSuffix)
	for _, name := range []string{names[0], names[len(names)-2]} {
		for size := range len(intact[name]) {
			if err := servesOnlyTruth(mustOpen(t, tiny(intact.with(name, intact[name][:size]).mount(t))), m); err != nil {
				t.Fatalf("%s cut to %d bytes: %v", name, size, err)
			}
		}
	}
}

func TestLossOfWhatAnArchiveNeedsIsDamage(t *testing.T) {
	intact, _ := archiveSample(t)
	for want, f := range map[string]files{
		"are missing":               intact.without(manifestName),
		"manifest is damaged":       intact.flipped(manifestName, 20).flipped(manifestName, len(intact[manifestName])-9),
		"no checkpoint at entry 40": intact.without(recoveryName, spareName),
		"its checkpoint has term":   intact.without(spareName).with(recoveryName, Checkpoint{Index: 40, Term: 99}.encode()),
	} {
		if got := refused(t, f); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Neither the names nor the number of the segments show this loss.
func TestSparseSegmentIsNeverShownToRaft(t *testing.T) {
	fs, l, m, s := opened(t)
	must(t, m.without(2, 3).replaceIn(l, 1, s[1].First))
	must(t, l.Close())
	fs = readFiles(t, fs).without(manifestName).mount(t)
	if _, report, err := scanAll(fs, testDir); err != nil || report.Damage == nil {
		t.Errorf("Scan: %+v, %v", report, err)
	}
	if h, err := mustOpen(t, tiny(fs)).Header(2); !isCorrupt(err) {
		t.Errorf("Header(2) = %+v, %v", h, err)
	}
}

func TestOpenMendsTheManifestAndTheSpare(t *testing.T) {
	intact, _ := archiveSample(t)
	for _, name := range []string{manifestName, spareName, recoveryName} {
		fs := intact.flipped(name, 20).mount(t)
		mustOpen(t, tiny(fs))
		if !bytes.Equal(readFiles(t, fs)[name], intact[name]) {
			t.Errorf("%s was not mended", name)
		}
	}
}

func TestFlippedBitInAnIntent(t *testing.T) {
	fs, l, m, s := opened(t)
	m = m.without(s[1].First+1, s[3].First-1)
	fs.SetHook(func(op memfs.Op) error {
		if op.Name == "rename" && strings.HasSuffix(op.Path, segmentSuffix) {
			return syscall.EIO
		}
		return nil
	})
	if err := m.replaceIn(l, s[1].First, s[3].First); !errors.Is(err, syscall.EIO) {
		t.Fatal(err)
	}
	pending := readFiles(t, fs)
	for position := range len(pending[intentName]) {
		fs := pending.flipped(intentName, position).mount(t)
		must(t, m.compare(mustOpen(t, tiny(fs)), newRand(1), 2))
		if _, report, err := scanAll(fs, testDir); err != nil || report.Damage != nil || report.Degraded != nil {
			t.Fatalf("byte %d: Scan after Open: %+v, %v", position, report, err)
		}
	}
	refused(t, pending.with(intentName, make([]byte, len(pending[intentName]))))
}

func TestCheckpointFrom(t *testing.T) {
	fs, l, m, s := opened(t)
	must(t, m.replaceIn(l, s[1].First, s[3].First))
	must(t, l.DropBefore(s[1].First))
	base := func(n int) types.Index { return s[n].First - 1 }
	check := func(l *Log, cases map[types.Index]types.Index) {
		t.Helper()
		for from, want := range cases {
			if c, err := l.CheckpointFrom(from); err != nil || !bytes.Equal(c.encode(), m.checkpoint(want).encode()) {
				t.Errorf("CheckpointFrom(%d) = %+v, %v; want entry %d", from, c, err, want)
			}
		}
		if _, err := l.CheckpointFrom(41); !errors.Is(err, ErrNotFound) || l.Saved() != 40 {
			t.Errorf("CheckpointFrom(41): %v, with Saved() = %d", err, l.Saved())
		}
	}
	cases := map[types.Index]types.Index{0: base(1), base(1): base(1), base(1) + 1: base(3), base(2): base(3), 40: 40}
	check(l, cases)
	must(t, l.SaveCheckpoint(m.checkpoint(base(2)))) // It comes too late, which is no error.
	must(t, l.Close())
	f := readFiles(t, fs)
	check(mustOpen(t, tiny(f.mount(t))), cases)
	check(mustOpen(t, tiny(f.flipped(f.names(checkpointSuffix)[0], 30).mount(t))), map[types.Index]types.Index{0: base(3)})
}

func TestRefusedSwapsChangeNothing(t *testing.T) {
	f, m := sample(t, 40, 20)
	fs := f.mount(t)
	l := mustOpen(t, tiny(fs))
	s := l.Segments()
	last := s[len(s)-1].First
	m = m.without(1, s[1].First)
	must(t, l.DropBefore(s[1].First))
	before := readFiles(t, fs)

	draft := func(from, next types.Index) *Draft {
		d, err := m.draft(fs, from, next)
		must(t, err)
		return d
	}
	discarded := draft(s[1].First, s[2].First)
	discarded.Discard()
	for want, errs := range map[string][]error{
		ErrNotFound.Error(): {
			l.DropBefore(s[2].First + 1), l.DropBefore(99),
			l.Replace(draft(1, s[2].First), s[2].First),
			l.Replace(draft(s[1].First+1, s[2].First), s[2].First),
			l.Replace(draft(s[1].First, s[2].First), s[2].First+1),
			l.Replace(draft(s[1].First, s[1].First), s[1].First),
			l.Replace(draft(last, 41), 41),
		},
		"save one at entry":       {l.DropBefore(last), l.Replace(draft(s[1].First, last), last)},
		"the next segment starts": {l.Replace(draft(s[1].First, s[3].First), s[2].First)},
		errDraftUsed.Error():      {l.Replace(discarded, s[2].First), discarded.Add(m[30])},
		"are committed":           {l.TruncateFrom(s[1].First)},
	} {
		for n, err := range errs {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("case %d of %q: %v", n, want, err)
			}
		}
	}
	must(t, l.DropBefore(1))
	must(t, m.compare(l, newRand(1), 10))
	must(t, l.Close())
	if err := l.DropBefore(s[2].First); !errors.Is(err, ErrClosed) {
		t.Errorf("DropBefore after Close: %v", err)
	}

	for want, err := range map[string]error{
		"has a checkpoint at entry 20": Install(fs, testDir, draft(10, 12), m.checkpoint(19), m[18].NextOffset, false),
		"cannot follow a draft":        Install(fs, testDir, draft(10, 32), m.checkpoint(30), m[29].NextOffset, false),
		"the log ends at entry 40":     installBeyond(t, fs, m.grown(newRand(1), 5, 10)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q: %v", want, err)
		}
	}
	after := readFiles(t, fs)
	for _, name := range append(after.names(""), before.names("")...) {
		if !bytes.Equal(after[name], before[name]) {
			t.Errorf("%s has changed", name)
		}
	}
}

func installBeyond(t *testing.T, fs vfs.FS, m model) error {
	last := m.last()
	d, err := m.draft(fs, last.Index, last.Index+1)
	must(t, err)
	return Install(fs, testDir, d, m.checkpoint(last.Index), last.NextOffset, true)
}

func TestDraftRefusesDisorderAndGoesOn(t *testing.T) {
	d, err := NewDraft(newFS(t), testDir, Boundary{First: 5, Base: 10})
	must(t, err)
	defer d.Discard()
	good := Header{Index: 7, Term: 2, Kind: KindRecords, NextOffset: 20}
	must(t, d.Add(Entry{Header: good}))
	for _, h := range []Header{
		good,
		{Index: 9, Term: 1, Kind: KindRecords, NextOffset: 21},
		{Index: 9, Term: 2, Kind: KindRecords, NextOffset: 19},
		{Index: 9, Term: 2, Kind: kindGap, NextOffset: 21},
	} {
		if d.Add(Entry{Header: h}) == nil {
			t.Errorf("%+v was taken", h)
		}
	}
	must(t, d.Add(Entry{Header: Header{Index: 9, Term: 2, Kind: KindRecords, NextOffset: 21}, Data: []byte("abc")}))
	if want := int64(segmentHeaderSize + 2*frameHeaderSize + 3); d.Size() != want {
		t.Errorf("Size() = %d, want %d", d.Size(), want)
	}
}

func TestDraftDoesNotOutliveOpen(t *testing.T) {
	fs, l, m, s := opened(t)
	d, err := m.without(2, 3).draft(fs, 1, s[1].First)
	must(t, err)
	must(t, l.Close())
	l = mustOpen(t, tiny(fs))
	if err := l.Replace(d, s[1].First); err == nil {
		t.Fatal("a draft without a file replaced a segment")
	}
	must(t, m.compare(l, newRand(1), 10))
}

// A restore starts a log this way, with gaps in its offsets and a term above all of its entries.
func TestInstallIntoAnEmptyDirectory(t *testing.T) {
	fs := newFS(t)
	d, err := NewDraft(fs, testDir, Boundary{First: 1, Base: 100})
	must(t, err)
	e := Entry{Header: Header{Index: 1, Term: 1, Kind: KindRecords, NextOffset: 150, Size: 1}, Data: []byte("x")}
	must(t, d.Add(e))
	if exists, err := Exists(fs, testDir); exists || err != nil {
		t.Fatalf("a draft passes for a log: %v", err)
	}
	must(t, Install(fs, testDir, d, Checkpoint{Index: 1, Term: 7}, 200, false))
	if _, report, err := scanAll(fs, testDir); err != nil || report.Damage != nil || report.Start != (Boundary{First: 1, Base: 100}) {
		t.Fatalf("Scan: %+v, %v", report, err)
	}
	l := mustOpen(t, tiny(fs))
	for from, want := range map[types.Offset][]Entry{100: {e}, 149: {e}, 150: nil, 200: nil} {
		if got, err := l.Read(from, everything, 100, true); err != nil || !sameEntries(got, want) {
			t.Errorf("Read(%d) = %v, %v", from, got, err)
		}
	}
	if got := l.Last(); got != floorAt(1, 7, 200) {
		t.Errorf("Last() = %+v", got)
	}
}

func TestLostSegmentsAreRebuilt(t *testing.T) {
	intact, m := sample(t, 40, 40)
	names := intact.names(segmentSuffix)
	s := mustOpen(t, tiny(intact.mount(t))).Segments()
	rebuild := func(fs vfs.FS, n int) {
		d, err := m.draft(fs, s[n].First, s[n].Next)
		must(t, err)
		must(t, splice(fs, testDir, d, patch{next: s[n].Next, dense: true, prevTerm: m[:s[n].First-1].last().Term}))
	}
	for a := range s {
		for b := a + 2; b < len(s)-1; b++ {
			fs := intact.without(names[a], names[b]).mount(t)
			rebuild(fs, a)
			refused(t, readFiles(t, fs)) // The other is still missed.
			rebuild(fs, b)
			l := mustOpen(t, tiny(fs))
			if must(t, m.compare(l, newRand(1), 5)); l.Floor().Index != 0 {
				t.Fatalf("the floor rose to %d", l.Floor().Index)
			}
		}
	}
}

func TestReplaceMendsASegmentThatHasVanished(t *testing.T) {
	for n := range 3 {
		fs, l, m, s := opened(t)
		must(t, fs.Remove(l.segments[n].path(segmentSuffix)))
		must(t, m.replaceIn(l, s[n].First, s[n].Next))
		must(t, l.Close())
		must(t, m.compare(mustOpen(t, tiny(fs)), newRand(1), 10))
	}
}

// The log stays open after the failure, unlike in TestIOErrorAtEveryCall.
func TestLogGoesOnAfterAFailedSwap(t *testing.T) {
	for _, drop := range []bool{false, true} {
		for n, reached := 0, true; reached; n++ {
			fs, l, m, s := opened(t)
			calls := 0
			fs.SetHook(func(memfs.Op) error {
				if calls++; calls > n {
					return syscall.EIO
				}
				return nil
			})
			var err error
			swapped := m.without(1, s[2].First)
			if drop {
				err = l.DropBefore(s[2].First)
			} else {
				swapped = m.without(2, s[2].First-1)
				err = swapped.replaceIn(l, 1, s[2].First)
			}
			fs.SetHook(nil)
			if reached = calls > n; err != nil && !errors.Is(err, syscall.EIO) || err == nil && l.Floor().Index == 0 {
				t.Fatalf("call %d: %v", n, err)
			}
			if l.Floor().Index > 0 {
				m = swapped
			}
			m = m.grown(newRand(1), 10, 60)
			must(t, l.Append(slices.Clone(m[40:])))
			must(t, l.SaveCheckpoint(m.checkpoint(50)))
			must(t, m.compare(l, newRand(1), 10))
			if _, report, err := scanAll(fs.Crash(uint64(n)), testDir); err != nil || report.Damage != nil || report.Rebuildable != nil {
				t.Fatalf("call %d: Scan: %+v, %v", n, report, err)
			}
			m = m.without(s[3].First, s[4].First)
			must(t, m.replaceIn(l, s[3].First, s[4].First))
			must(t, m.compare(mustOpen(t, tiny(fs.Crash(uint64(n)))), newRand(1), 10))
		}
	}
}

// fill makes the disk full. Each file that is removed from then on makes room for one write.
func fill(t *testing.T, fs *memfs.FS) {
	old, room := readFiles(t, fs), 0
	fs.SetHook(func(op memfs.Op) error {
		switch name := strings.TrimPrefix(op.Path, testDir+"/"); {
		case op.Name == "remove" && old[name] != nil:
			old, room = old.without(name), room+1
		case op.Name == "write" && name != markName && room == 0:
			return syscall.ENOSPC
		case op.Name == "write" && name != markName:
			room--
		}
		return nil
	})
}

func TestOnlyDropBeforeWorksOnAFullDisk(t *testing.T) {
	fs, l, m, s := opened(t)
	fill(t, fs)
	for _, err := range []error{l.Roll(), m.replaceIn(l, 1, s[1].First)} {
		if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, ErrPoisoned) {
			t.Fatal(err)
		}
	}
	must(t, m.compare(l, newRand(1), 10))
	must(t, checkTidy(fs, l))

	fs.SetHook(nil)
	must(t, l.Roll())
	fill(t, fs)
	must(t, l.DropBefore(41)) // It needs a spare, too.
	must(t, checkTidy(fs, l))
	m = m.without(1, 41).grown(newRand(1), 1, 10)
	must(t, l.Append(m[40:]))
	must(t, l.Sync())
	must(t, m.compare(mustOpen(t, tiny(fs.Crash(1))), newRand(1), 10))
}
