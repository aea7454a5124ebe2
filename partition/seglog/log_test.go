package seglog

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestOnTheRealFileSystem(t *testing.T) {
	dir, r := t.TempDir(), newRand(3)
	foreign := []string{"replica.json", "replica.json.tmp", "notes.log", "1-1.log"}
	for _, name := range foreign {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("not the log's"), 0o600))
	}
	o := Options{Limits: Limits{SegmentBytes: 5 << 20}}
	l, err := Open(dir, o)
	must(t, err)
	// The first append has more buffers than one system call takes.
	m := model{}.grown(r, 2500, 3*copyLimit).grown(r, 20, 300<<10)
	must(t, l.Append(m))
	must(t, l.SaveCheckpoint(m.checkpoint(2000)))
	must(t, l.TruncateFrom(2510))
	m = m[:2509].grown(r, 5, 100)
	must(t, l.Append(m[2509:]))
	must(t, l.Close())

	l, err = Open(dir, o)
	must(t, err)
	must(t, m.compare(l, r, 50))
	must(t, l.Close())
	report, err := Scan(vfs.OS, dir, func(Stored) error { return nil })
	if err != nil || report.Last != m.last() || report.Segments < 2 || report.Damage != nil || report.Rebuildable != nil {
		t.Fatalf("Scan: %+v, %v", report, err)
	}
	for _, name := range foreign {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			t.Error(err)
		}
	}
}

func TestAppendRefusesWhatDoesNotContinueTheLog(t *testing.T) {
	fs := newFS(t)
	l := mustOpen(t, tiny(fs))
	first := Entry{Header: Header{Index: 1, Term: 2, Kind: KindRecords, NextOffset: 5}, Data: []byte("a")}
	must(t, l.Append([]Entry{first}))
	size := l.Size()
	for want, spoil := range map[string]func(*Entry){
		"entry 2 stands where entry 3": func(e *Entry) { e.Index = 2 },
		"entry 4 stands where entry 3": func(e *Entry) { e.Index = 4 },
		"back from term 2 to 1":        func(e *Entry) { e.Term = 1 },
		"back from offset 5 to 4":      func(e *Entry) { e.NextOffset = 4 },
		"unknown kind 0":               func(e *Entry) { e.Kind = 0 },
		"the limit is":                 func(e *Entry) { e.Data = make([]byte, MaxEntryBytes+1) },
	} {
		entries := []Entry{first, first}
		entries[0].Index, entries[1].Index = 2, 3
		spoil(&entries[1])
		if err := l.Append(entries); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if l.Last().Index != 1 || l.Size() != size || int64(len(readFiles(t, fs)[segmentName{first: 1}.fileName(segmentSuffix)])) != size {
		t.Fatal("a refused append wrote something")
	}

	must(t, l.Append([]Entry{{Header: Header{Index: 2, Term: 2, Kind: KindCommand, NextOffset: 5, MaxTimestamp: 7}, Data: make([]byte, MaxEntryBytes)}}))
	must(t, l.Close())
	want := Header{Index: 2, Term: 2, Kind: KindCommand, NextOffset: 5, MaxTimestamp: types.NoTimestamp, Size: MaxEntryBytes}
	if got := mustOpen(t, tiny(fs)).Last(); got != want {
		t.Fatalf("Last() = %+v, want %+v", got, want)
	}
}

func TestRollsBySizeAndAge(t *testing.T) {
	fs, now := newFS(t), time.UnixMilli(1e12)
	o := Options{FS: fs, Now: func() time.Time { return now }}
	o.Limits = Limits{SegmentBytes: segmentHeaderSize + 2*(frameHeaderSize+100), SegmentAge: time.Hour}
	l := mustOpen(t, o)
	add := func(size int, wantRoll bool) {
		t.Helper()
		i := l.Last().Index + 1
		must(t, l.Append([]Entry{{Header: Header{Index: i, Term: 1, Kind: KindCommand}, Data: make([]byte, size)}}))
		if l.StartsSegment(i) != wantRoll {
			t.Fatalf("entry %d starts a segment: %t", i, !wantRoll)
		}
	}
	now = now.Add(2 * time.Hour) // An empty segment never rolls.
	add(1000, true)
	add(100, true)
	add(100, false) // It fills the segment exactly.
	add(0, true)

	must(t, l.Close()) // The age survives a restart.
	now = now.Add(59 * time.Minute)
	l = mustOpen(t, o)
	add(0, false)
	now = now.Add(time.Minute)
	add(0, true)

	l.SetLimits(Limits{})
	now = now.Add(1000 * time.Hour)
	add(1000, false)
	if got := readFiles(t, fs).names(segmentSuffix); len(got) != 4 || got[3] != "00000000000000000000-00000000000000000006.log" {
		t.Fatalf("segments: %v", got)
	}
}

func TestCheckpointsShieldCommittedEntries(t *testing.T) {
	fs, m := newFS(t), model{}.grown(newRand(1), 30, 100)
	l := mustOpen(t, tiny(fs))
	must(t, l.Append(m))
	if err := l.SaveCheckpoint(Checkpoint{Index: 31, Term: m.last().Term}); !errors.Is(err, ErrNotFound) {
		t.Errorf("a checkpoint past the end: %v", err)
	}
	if err := l.SaveCheckpoint(Checkpoint{Index: 30, Term: m.last().Term + 1}); err == nil {
		t.Error("a checkpoint of another term was saved")
	}
	must(t, l.SaveCheckpoint(Checkpoint{}))
	must(t, l.SaveCheckpoint(m.checkpoint(20)))
	for i := types.Index(19); i > 0; i-- { // Late ones do not replace it, but may become bases.
		must(t, l.SaveCheckpoint(m.checkpoint(i)))
	}
	for range 2 {
		for _, i := range []types.Index{0, 1, 20} {
			if err := l.TruncateFrom(i); err == nil {
				t.Errorf("truncated from %d, below the checkpoint", i)
			}
		}
		must(t, l.TruncateFrom(21))
		must(t, l.Close())
		l = mustOpen(t, tiny(fs))
	}
	if c, _ := l.Recovered(); c.Index != 20 {
		t.Errorf("recovered the checkpoint of entry %d", c.Index)
	}
	must(t, m[:20].compare(l, newRand(1), 20))
	f := readFiles(t, fs)
	for _, name := range f.names(segmentSuffix)[1:] {
		if f[strings.TrimSuffix(name, segmentSuffix)+checkpointSuffix] == nil {
			t.Errorf("%s has no base checkpoint", name)
		}
	}
}

func TestEmptyAndClosedLog(t *testing.T) {
	l, m := mustOpen(t, tiny(newFS(t))), model{}.grown(newRand(1), 3, 10)
	must(t, model{}.compare(l, newRand(1), 10))
	if first, offset := l.Start(); first != 1 || offset != 0 {
		t.Errorf("Start() = %d, %d", first, offset)
	}
	if _, err := l.Read(-1, everything, 100, true); !errors.Is(err, ErrNotFound) {
		t.Errorf("Read before the start: %v", err)
	}

	must(t, l.Append(m))
	must(t, l.Close())
	must(t, l.Close())
	_, entryErr := l.Entry(1)
	_, headerErr := l.Header(1)
	_, readErr := l.Read(0, everything, 100, true)
	_, _, findErr := l.FindTime(0, 0, everything)
	for i, err := range []error{entryErr, headerErr, readErr, findErr, l.Append(nil), l.Sync(), l.TruncateFrom(1), l.SaveCheckpoint(m.checkpoint(1))} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("call %d on a closed log: %v", i, err)
		}
	}
}

func TestScanOfOneSegment(t *testing.T) {
	f, m := sample(t, 20, 12)
	names := f.names(segmentSuffix)
	second, _ := parseName(names[1])
	third, _ := parseName(names[2])
	want := m[second.first-1 : third.first-1]
	fs := f.with("copy", f[names[1]]).mount(t)
	for _, name := range []string{names[1], "copy"} {
		got, report, err := scanAll(fs, filepath.Join(testDir, name))
		if err != nil || !sameEntries(got, want) || report.Damage != nil || report.Segments != 1 {
			t.Errorf("%s: %d entries, %+v, %v", name, len(got), report, err)
		}
	}
	if _, _, err := scanAll(fs, filepath.Join(testDir, markName)); err == nil || !strings.Contains(err.Error(), "not a segment") {
		t.Errorf("a scan of the mark: %v", err)
	}

	// After damage a scan of the directory goes on with the next segment.
	got, report, err := scanAll(f.flipped(names[1], segmentHeaderSize).mount(t), testDir)
	if err != nil || len(report.Damage) != 1 || !sameEntries(got, slices.Concat(m[:second.first-1], m[third.first-1:])) {
		t.Errorf("%d entries, %+v, %v", len(got), report, err)
	}
}
