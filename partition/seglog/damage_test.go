package seglog

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

// files is a log's directory as plain bytes, which a test can spoil.
type files map[string][]byte

func readFiles(t testing.TB, fs vfs.FS) files {
	t.Helper()
	names, err := fs.ReadDir(testDir)
	must(t, err)
	all := files{}
	for _, name := range names {
		all[name], err = vfs.ReadFile(fs, filepath.Join(testDir, name))
		must(t, err)
	}
	return all
}

func (f files) mount(t testing.TB) *memfs.FS {
	t.Helper()
	fs := newFS(t)
	for name, data := range f {
		must(t, vfs.WriteFileAtomic(fs, filepath.Join(testDir, name), data))
	}
	return fs
}

func (f files) names(suffix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

func (f files) lastSegment() string { return slices.Max(f.names(segmentSuffix)) }

func (f files) with(name string, data []byte) files {
	f = maps.Clone(f)
	f[name] = data
	return f
}

func (f files) without(names ...string) files {
	f = maps.Clone(f)
	for _, name := range names {
		delete(f, name)
	}
	return f
}

func (f files) flipped(name string, position int) files {
	data := slices.Clone(f[name])
	data[position] ^= 1 << (position % 8)
	return f.with(name, data)
}

// sample returns a closed log of several segments, each entry synced by itself, with checkpoints
// up to the entry committed.
func sample(t testing.TB, entries int, committed types.Index) (files, model) {
	t.Helper()
	fs, m := newFS(t), model{}.grown(newRand(7), entries, 60)
	o := tiny(fs)
	o.Limits.SegmentBytes = 600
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
	must(t, l.Close())
	return readFiles(t, fs), m
}

// refused checks that Open and Scan both report damage, and that no file changes. It returns Open's message.
func refused(t *testing.T, f files) string {
	t.Helper()
	fs := f.mount(t)
	fs.SetHook(func(op memfs.Op) error {
		if op.Mutates() {
			t.Errorf("%s on %s, in a damaged log", op.Name, op.Path)
		}
		return nil
	})
	_, err := Open(testDir, tiny(fs))
	bad, ok := errors.AsType[*CorruptError](err)
	if !ok || fs.OpenFiles() != 0 {
		t.Fatalf("Open gave %v and left %d files open, want damage", err, fs.OpenFiles())
	}
	if _, report, err := scanAll(fs, testDir); err != nil || report.Damage == nil || report.Torn != nil {
		t.Fatalf("Open found that %v, but Scan: %+v, %v", bad, report, err)
	}
	return bad.Error()
}

// servesOnlyTruth checks that a damaged log answers rightly or not at all, and notices.
func servesOnlyTruth(l *Log, m model) error {
	if l.Last() != m.lastOver(l.Floor().Index) {
		return fmt.Errorf("the log ends at entry %d, not %d", l.Last().Index, len(m))
	}
	noticed := false
	start, _ := l.Start()
	if _, err := readStored(l, start); isCorrupt(err) {
		noticed = true
	}
	for _, want := range m.held() {
		e, err := l.Entry(want.Index)
		if want.Index <= l.Floor().Index {
			var run Run
			if run, err = l.Stored(want.Index, want.Index, 0); len(run.Entries) == 1 {
				e = run.Entries[0]
			}
		}
		if noticed = noticed || err != nil; !isCorrupt(err) && !sameEntry(e, want) {
			return mismatch("Entry(%d) = %+v, %v", want.Index, e.Header, err)
		}
		if want.Kind != KindRecords {
			continue
		}
		got, err := l.Read(want.NextOffset-1, everything, 1<<20, true)
		if !isCorrupt(err) && (len(got) == 0 || !isPrefix(got, m.read(want.NextOffset-1, everything, 1<<20, true))) {
			return mismatch("Read(%d) gave %d entries that are no prefix, %v", want.NextOffset-1, len(got), err)
		}
		e, _, err = l.FindTime(want.MaxTimestamp, 0, everything)
		if first, _ := m.findTime(want.MaxTimestamp, 0, everything); !isCorrupt(err) && !sameEntry(e, first) {
			return mismatch("FindTime(%d) = %+v, %v", want.MaxTimestamp, e.Header, err)
		}
	}
	if !noticed {
		return errors.New("no read noticed")
	}
	return nil
}

func TestFlippedBitInEveryByte(t *testing.T) {
	intact, m := sample(t, 20, 12)
	if len(intact.names(segmentSuffix)) < 3 || len(intact.names(indexSuffix)) < 2 || len(intact.names(checkpointSuffix)) < 2 {
		t.Fatalf("the sample is too plain: %v", intact.names(""))
	}
	flipEveryByte(t, intact, m)
}

func TestFlippedBitInEveryByteOfAnArchive(t *testing.T) {
	intact, m := archiveSample(t)
	flipEveryByte(t, intact, m)
}

func flipEveryByte(t *testing.T, intact files, m model) {
	for name, data := range intact {
		t.Run(name, func(t *testing.T) {
			for position := range data {
				checkFlip(t, intact.flipped(name, position), m, name, position)
			}
		})
	}
}

func checkFlip(t *testing.T, f files, m model, name string, position int) {
	fs, inSegment := f.mount(t), strings.HasSuffix(name, segmentSuffix)
	_, report, err := scanAll(fs, testDir)
	found, other := report.Rebuildable, report.Damage
	if inSegment {
		found, other = other, found
	}
	if name == manifestName && found == nil && report.Degraded != nil {
		found = []*CorruptError{report.Degraded}
	}
	if err != nil || report.Torn != nil || len(found) != 1 || other != nil ||
		filepath.Base(found[0].Path) != name || found[0].Position > int64(position) {
		t.Fatalf("byte %d: Scan gave %+v, %v", position, report, err)
	}

	l, err := Open(testDir, tiny(fs))
	switch {
	case err != nil && inSegment:
		if bad := refused(t, f); bad != found[0].Error() {
			t.Fatalf("byte %d: Open says %v, but Scan %v", position, bad, found[0])
		}
		return
	case err != nil:
	case inSegment:
		err = servesOnlyTruth(l, m)
	default:
		err = m.compare(l, newRand(uint64(position)), 20)
	}
	if err != nil {
		t.Fatalf("byte %d: %v", position, err)
	}
	must(t, l.Close())
}

func TestEachWitnessAloneExposesDamage(t *testing.T) {
	const entries = 20
	plain, m := sample(t, entries, 0)
	checkpointed, _ := sample(t, entries, entries)
	last := plain.lastSegment()
	inLastEntry := len(plain[last]) - 1
	inLastButOne := inLastEntry - frameHeaderSize - m.last().Size
	first := plain.names(segmentSuffix)[0]

	for name, f := range map[string]files{
		"the mark":        plain.flipped(last, inLastEntry),
		"a checkpoint":    checkpointed.without(markName).flipped(last, inLastButOne+1),
		"a later frame":   plain.without(markName).flipped(last, inLastButOne),
		"a later segment": plain.without(markName).flipped(first, len(plain[first])-1),
		"a frame far behind zeroed headers": plain.without(markName).with(last, slices.Concat(
			plain[last][:segmentHeaderSize], make([]byte, inLastButOne+1-segmentHeaderSize), plain[last][inLastButOne+1:])),
	} {
		t.Run(name, func(t *testing.T) { refused(t, f) })
	}

	// The case that docs/storage.md admits to.
	t.Run("no witness", func(t *testing.T) {
		fs := plain.with(markName, encodeMark(entries-1)).flipped(last, inLastEntry).mount(t)
		must(t, m[:entries-1].compare(mustOpen(t, tiny(fs)), newRand(1), 10))
	})
}

func TestMissingOrShortSegmentsAreDamage(t *testing.T) {
	for _, committed := range []types.Index{0, 38} {
		intact, _ := sample(t, 40, committed)
		segments := intact.names(segmentSuffix)
		for _, name := range segments {
			stem := strings.TrimSuffix(name, segmentSuffix)
			refused(t, intact.without(name))
			refused(t, intact.without(name, stem+indexSuffix, stem+checkpointSuffix))
		}
		refused(t, intact.without(segments...))
		last := intact.lastSegment()
		for size := range len(intact[last]) {
			refused(t, intact.with(last, intact[last][:size]))
		}
		refused(t, intact.with(last, intact[segments[0]]))
	}
}

func TestShortSegmentBeforeTheCheckpointIsFoundOnRead(t *testing.T) {
	intact, m := sample(t, 20, 20)
	name := intact.names(segmentSuffix)[0]
	for size := range len(intact[name]) {
		l := mustOpen(t, tiny(intact.with(name, intact[name][:size]).mount(t)))
		if err := servesOnlyTruth(l, m); err != nil {
			t.Fatalf("cut to %d bytes: %v", size, err)
		}
	}
}

func TestTornTailIsReportedAndCut(t *testing.T) {
	intact, m := sample(t, 20, 12)
	last := intact.lastSegment()
	size := int64(len(intact[last]))
	h, err := decodeSegmentHeader(intact[last])
	must(t, err)

	// A record that holds frames of this very segment, with claims that would make the tear damage.
	inner := Entry{Header: Header{Index: 99, Kind: KindNoop}}
	payload := bytes.Join(encodeFrames([]Entry{inner}, h.salt, size, 98), nil)
	outer := Entry{Header: Header{Index: 21, Term: m.last().Term, Kind: KindCommand, NextOffset: m.last().NextOffset, Size: len(payload)}, Data: payload}
	nested := bytes.Join(encodeFrames([]Entry{outer}, h.salt, size, 20), nil)

	for name, tail := range map[string][]byte{
		"zeros":                   make([]byte, 5000),
		"half a header":           nested[:20],
		"half a payload":          nested[:len(nested)-20],
		"a frame inside a record": slices.Concat(make([]byte, frameHeaderSize), payload),
	} {
		t.Run(name, func(t *testing.T) {
			fs := intact.with(last, slices.Concat(intact[last], tail)).mount(t)
			want := TornTail{Path: filepath.Join(testDir, last), Position: size, Bytes: int64(len(tail))}
			if _, report, err := scanAll(fs, testDir); err != nil || report.Damage != nil || report.Torn == nil || *report.Torn != want {
				t.Fatalf("Scan: %+v, %v", report, err)
			}
			must(t, m.compare(mustOpen(t, tiny(fs)), newRand(1), 10))
			if !bytes.Equal(readFiles(t, fs)[last], intact[last]) {
				t.Fatal("the tail is still there")
			}
		})
	}
}

func TestDamagedCheckpointsFallBack(t *testing.T) {
	f, m := sample(t, 30, 30)
	names := f.names(checkpointSuffix) // The recovery checkpoint sorts last.
	for _, name := range slices.Backward(names) {
		want := types.Index(30)
		if n, suffix := parseName(name); suffix != "" {
			want = n.first - 1
		}
		l := mustOpen(t, tiny(f.mount(t)))
		if c, ok := l.Recovered(); !ok || !bytes.Equal(c.encode(), m.checkpoint(want).encode()) {
			t.Fatalf("recovered %+v, want %s", c, name)
		}
		must(t, m.compare(l, newRand(1), 20))
		f = f.flipped(name, 30)
	}
	l := mustOpen(t, tiny(f.mount(t)))
	if c, ok := l.Recovered(); ok || len(names) < 3 {
		t.Fatalf("recovered %+v from %d damaged checkpoints", c, len(names))
	}
	must(t, m.compare(l, newRand(1), 20))
}

func TestCheckpointOfAnotherHistoryIsDamage(t *testing.T) {
	f, m := sample(t, 20, 0)
	refused(t, f.with(recoveryName, Checkpoint{Index: 9, Term: m[8].Term + 1}.encode()))
	refused(t, f.with(recoveryName, Checkpoint{Index: 21, Term: m.last().Term}.encode()))
}

func TestIndexesAreRebuilt(t *testing.T) {
	intact, m := sample(t, 40, 40)
	twin, _ := sample(t, 40, 40)
	for name, spoil := range map[string]func(name string) files{
		"missing":            func(name string) files { return intact.without(name) },
		"empty":              func(name string) files { return intact.with(name, nil) },
		"short":              func(name string) files { return intact.with(name, intact[name][:len(intact[name])-slotSize]) },
		"a flipped bit":      func(name string) files { return intact.flipped(name, preambleSize+3) },
		"of another replica": func(name string) files { return intact.with(name, twin[name]) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, index := range intact.names(indexSuffix) {
				fs := spoil(index).mount(t)
				must(t, m.compare(mustOpen(t, tiny(fs)), newRand(1), 50))
				if !bytes.Equal(readFiles(t, fs)[index], intact[index]) {
					t.Fatalf("%s was not restored", index)
				}
			}
		})
	}
}

func TestLostIndexOnAFullDisk(t *testing.T) {
	intact, m := sample(t, 40, 40)
	fs := intact.without(intact.names(indexSuffix)...).mount(t)
	fs.SetHook(func(op memfs.Op) error {
		if op.Name == "create" {
			return errors.New("no space left")
		}
		return nil
	})
	l := mustOpen(t, tiny(fs))
	must(t, m.compare(l, newRand(1), 50))

	fs.SetHook(nil)
	m = m.grown(newRand(2), 1, 10)
	must(t, l.Append(m[40:]))
	must(t, l.SaveCheckpoint(m.checkpoint(41)))
	for _, name := range intact.names(indexSuffix) {
		if !bytes.HasPrefix(readFiles(t, fs)[name], intact[name]) {
			t.Fatalf("the next checkpoint did not restore %s", name)
		}
	}
}

func TestNewerFormatIsNoDamage(t *testing.T) {
	intact, _ := sample(t, 20, 20)
	last := intact.lastSegment()
	h, err := decodeSegmentHeader(intact[last])
	must(t, err)
	unknown := frame{Header: Header{Index: 21, Kind: 99}, position: int64(len(intact[last]))}
	cases := map[string]files{"frame": intact.with(last, unknown.appendTo(slices.Clone(intact[last]), h.salt))}
	for _, name := range []string{last, markName, recoveryName} {
		newer := appendChecksum(le.AppendUint32(slices.Clone(intact[name][:4]), formatVersion+1))
		cases[name] = intact.with(name, append(newer, "anything"...))
	}
	for name, f := range cases {
		_, openErr := Open(testDir, tiny(f.mount(t)))
		_, _, scanErr := scanAll(f.mount(t), testDir)
		if !errors.Is(openErr, errNewerFormat) || !errors.Is(scanErr, errNewerFormat) {
			t.Errorf("%s: Open gave %v, and Scan %v", name, openErr, scanErr)
		}
	}
}

// With no good copy left, a replica must go on serving what it can.
func TestOpenPassesABadPayloadThatACheckpointCovers(t *testing.T) {
	intact, m := sample(t, 20, 20)
	if m.last().Size == 0 {
		t.Fatal("the sample's last entry has no payload")
	}
	last := intact.lastSegment()
	must(t, servesOnlyTruth(mustOpen(t, tiny(intact.flipped(last, len(intact[last])-1).mount(t))), m))
	refused(t, intact.with(last, intact[last][:len(intact[last])-1])) // Appends must not follow a hole.
}
