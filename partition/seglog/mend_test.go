package seglog

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

func TestAFlippedBitInAnyByteIsMended(t *testing.T) {
	m := model{}.grown(newRand(7), 20, 30)
	donors := []Donor{m.replica(t, 900, 20, nil).donor(t)}
	var want model
	intact := m.replica(t, 450, 18, func(l *Log) { // trimmed, then sparse, then dense
		s := l.Segments()
		must(t, l.DropBefore(s[1].First))
		must(t, m.replaceIn(l, s[1].First, s[1].Next))
		want = m.without(1, s[1].First)
	})
	for name, data := range intact {
		for position := range data {
			both(t, intact, intact.flipped(name, position), healer{m: m, applied: 18, donors: donors}, func(h *healer, _ *memfs.FS) error {
				wasOpen := h.log != nil
				if err := h.whole(want); err != nil || wasOpen && h.found == 0 {
					return mismatch("%s, byte %d: %d findings, %v", name, position, h.found, err)
				}
				return nil
			})
		}
	}
}

func TestAMissingFileIsMended(t *testing.T) {
	m := model{}.grown(newRand(7), 30, 40)
	donors := []Donor{m.replica(t, 900, 30, nil).donor(t)}
	for _, trim := range []int{0, 1} {
		var start types.Index
		intact := m.replica(t, 500, 30, func(l *Log) {
			start = l.Segments()[trim].First
			must(t, errors.Join(l.DropBefore(start), l.Roll()))
		})
		for name := range intact {
			both(t, intact, intact.without(name), healer{m: m, applied: 30, donors: donors}, func(h *healer, _ *memfs.FS) error {
				wasOpen, want := h.log != nil, m.without(1, start)
				if !wasOpen && name == manifestName {
					want = m // Nothing says any more that the first segment was dropped on purpose.
				}
				if err := h.whole(want); err != nil || wasOpen && h.found == 0 {
					return mismatch("%s: %d findings, %v", name, h.found, err)
				}
				return nil
			})
		}
	}
}

// wreck damages one sealed segment in one of the ways that a disk or a person can.
func (f files) wreck(r *rand.Rand, name string) files {
	data := slices.Clone(f[name])
	from := r.IntN(len(data))
	switch r.IntN(5) {
	case 0:
		return f.without(name)
	case 1:
		return f.with(name, data[:from])
	case 2:
		return f.with(name, append(data, "more"...))
	case 3:
		from = 0
	}
	clear(data[from:min(len(data), from+1+r.IntN(300))])
	return f.with(name, data)
}

func TestMendSurvivesPowerLossAtEveryCall(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed uint64) {
		r := newRand(seed)
		m := model{}.grown(r, 40, 60)
		// Either each donor lacks entries that the other has, or the log knows of few commits.
		flaws, committed := 3, types.Index(40)
		if r.IntN(2) == 0 {
			flaws, committed = 0, types.Index(r.IntN(40))
		}
		var donors []Donor
		for parity := range types.Index(2) {
			var bad []types.Index
			for _, n := range r.Perm(20)[:flaws] {
				bad = append(bad, 2*types.Index(n)+parity+1)
			}
			donors = append(donors, m.replica(t, 500+int64(r.IntN(2000)), 40, nil).spoil(t, r, m, bad...).donor(t))
		}
		intact := m.replica(t, 700, committed, nil)
		spoiled := intact.spoil(t, r, m, types.Index(1+r.IntN(40)))
		sealed := intact.names(segmentSuffix)
		for _, n := range r.Perm(len(sealed) - 1)[:2] {
			spoiled = spoiled.wreck(r, sealed[n])
		}
		both(t, intact, spoiled, healer{m: m, applied: 40, donors: donors}, func(h *healer, fs *memfs.FS) error {
			return h.crashing(fs, r, func(h *healer) error { return h.whole(m) })
		})
	})
}

func TestMendFromDonorsThatHaveShedEntries(t *testing.T) {
	eachSeed(t, 10, func(t *testing.T, seed uint64) {
		r := newRand(seed)
		m := model{}.grown(r, 40, 60)
		shed := func(into *model) func(*Log) {
			return func(l *Log) {
				s := l.Segments()
				start, floor := s[r.IntN(2)].First, s[2+r.IntN(len(s)-2)].First
				*into = m.without(1, start).thinned(r, start, floor)
				must(t, errors.Join(l.DropBefore(start), into.replaceIn(l, start, floor)))
			}
		}
		var ours, theirs model
		intact, donor := m.replica(t, 500, 40, shed(&ours)), m.replica(t, 800, 40, shed(&theirs)).donor(t)
		sealed := intact.names(segmentSuffix)
		name := sealed[r.IntN(len(sealed)-1)]
		both(t, intact, intact.wreck(r, name), healer{m: m, applied: 40, donors: []Donor{donor}}, func(h *healer, fs *memfs.FS) error {
			return h.crashing(fs, r, func(h *healer) error {
				defer h.close()
				if err := h.heal(); err != nil {
					return err
				}
				return isMixOf(h.log, ours, theirs)
			})
		})
	})
}

// isMixOf checks that each entry of a log is as one of two models has it, or lacks it.
func isMixOf(l *Log, ours, theirs model) error {
	start, _ := l.Start()
	stored, err := readStored(l, start)
	if err != nil {
		return err
	}
	got, floor := map[types.Index]Entry{}, l.Floor().Index
	for _, e := range stored {
		got[e.Index] = e
	}
	for i := range ours {
		index := types.Index(i + 1)
		e, held := got[index]
		switch {
		case sameEntry(e, ours[i]):
		case index > floor:
			return fmt.Errorf("entry %d, above the floor, is %+v", index, e.Header)
		case !sameEntry(e, theirs[i]) && (held || ours[i].Kind == KindRecords && theirs[i].Kind != 0):
			return fmt.Errorf("entry %d is %+v, which neither replica had", index, e.Header)
		}
	}
	return nil
}

func TestTheSameEntriesGoInPlace(t *testing.T) {
	r := newRand(3)
	m := model{}.grown(r, 40, 60)
	intact := m.replica(t, 700, 5, nil)
	// Neither side knows that these entries are committed: the terms must show that they are the same.
	h := healer{m: m, donors: []Donor{m.replica(t, 900, 0, nil).donor(t)}}
	for i := types.Index(6); i < 40; i++ {
		name, position := intact.place(t, i)
		spoiled := intact.flipped(name, position+4)
		both(t, intact, spoiled, h, func(h *healer, _ *memfs.FS) error {
			if err := h.heal(); err != nil || h.swaps > 0 || h.log.Floor().Index > 0 {
				return mismatch("entry %d: %d swaps, %v", i, h.swaps, err)
			}
			return m.compare(h.log, r, 5)
		})
	}
}

// fork returns a log that shares the first entries, and goes on in a term of its own with entries
// of the very same sizes and offsets.
func (m model) fork(shared int, term types.Term) model {
	m = slices.Clone(m)
	for i := shared; i < len(m); i++ {
		m[i].Term, m[i].Data = term, bytes.Repeat([]byte{byte(term)}, m[i].Size)
	}
	return m
}

func TestEntriesOfAnotherHistoryAreRefused(t *testing.T) {
	trunk := model{}.grown(newRand(3), 20, 60)
	m := trunk.fork(10, 101)
	intact := m.replica(t, 0, 10, nil)
	for _, term := range []types.Term{100, 102} {
		for _, committed := range []types.Index{10, 20} {
			h := healer{m: m, donors: []Donor{trunk.fork(10, term).replica(t, 0, committed, nil).donor(t)}}
			for i := types.Index(11); i <= 20; i++ {
				name, position := intact.place(t, i)
				spoiled := intact.flipped(name, position)
				both(t, intact, spoiled, h, func(h *healer, fs *memfs.FS) error {
					if _, ok := errors.AsType[*HolesError](h.heal()); !ok || !bytes.Equal(readFiles(t, fs)[name], spoiled[name]) {
						return fmt.Errorf("entry %d was taken from term %d", i, term)
					}
					return nil
				})
			}
		}
	}
}

func TestWhatCannotBeMendedWhileClosed(t *testing.T) {
	m := model{}.grown(newRand(7), 30, 40)
	donors := []Donor{m.replica(t, 900, 30, nil).donor(t)}
	intact := m.replica(t, 700, 28, func(l *Log) { must(t, l.DropBefore(l.Segments()[1].First)) })
	last := intact.lastSegment()
	_, lastFrame := intact.place(t, 30)
	for what, spoiled := range map[string]files{
		"no last segment":   intact.without(last),
		"no segment":        intact.without(intact.names(segmentSuffix)...),
		"no last frame":     intact.with(last, intact[last][:lastFrame]),
		"half a last frame": intact.with(last, intact[last][:lastFrame+20]),
		"no last header":    intact.with(last, slices.Concat(make([]byte, 40), intact[last][40:])),
		"no checkpoint":     intact.without(intact.names(checkpointSuffix)...),
	} {
		fs := spoiled.mount(t)
		h := healer{fs: fs, m: m, donors: donors}
		if err := h.open(); !isCorrupt(err) {
			t.Errorf("%s: %v", what, err)
		}
		h.close()
		if !maps.EqualFunc(readFiles(t, fs), spoiled, bytes.Equal) {
			t.Errorf("%s: the files have changed", what)
		}
	}
}

func TestAnOpenLogGetsItsLastSegmentBack(t *testing.T) {
	m := model{}.grown(newRand(7), 30, 40)
	intact := m[:25].replica(t, 700, 10, nil)
	fs := intact.mount(t)
	h := healer{fs: fs, m: m, applied: 28, log: mustOpen(t, tiny(fs)), donors: []Donor{m.replica(t, 900, 30, nil).donor(t)}}
	must(t, fs.Remove(filepath.Join(testDir, intact.lastSegment())))
	must(t, h.log.Append(m[25:28]))
	must(t, h.heal())
	must(t, h.log.Append(m[28:]))
	must(t, h.whole(m))
}

// records returns the index of the first entry with records from entry i on.
func (m model) records(i types.Index) types.Index {
	return i + types.Index(slices.IndexFunc(m[i-1:], func(e Entry) bool { return e.Kind == KindRecords }))
}

func TestWithNoGoodCopyTheOffsetsAreReported(t *testing.T) {
	m := model{}.grown(newRand(7), 30, 40)
	lost, mendable := m.records(10), m.records(m.records(10)+1)
	payload := func(f files, i types.Index) files {
		name, position := f.place(t, i)
		return f.flipped(name, position+frameHeaderSize)
	}
	intact := m.replica(t, 0, 30, nil)
	h := healer{m: m, applied: 30, donors: []Donor{payload(m.replica(t, 900, 30, nil), lost).donor(t)}}
	offsets := types.OffsetRange{Start: m[lost-2].NextOffset, End: m[lost-1].NextOffset}

	both(t, intact, payload(payload(intact, mendable), lost), h, func(h *healer, fs *memfs.FS) error {
		holes, ok := errors.AsType[*HolesError](h.heal())
		if !ok || !slices.Equal(holes.Offsets, []types.OffsetRange{offsets}) || !strings.Contains(holes.Error(), offsets.String()) {
			return mismatch("it reports %v, not %v", holes, offsets)
		}
		name := intact.lastSegment()
		if !bytes.Equal(readFiles(t, fs)[name], payload(intact, lost)[name]) {
			return errors.New("the segment is not as it was, with the other damage mended")
		}
		// Once nobody wants those records, they need no copy.
		h.logStart, h.donors = offsets.End, nil
		return h.whole(m.without(lost, lost+1))
	})
}

// badSector is a file system on which some bytes of one file cannot be read, whatever is written there.
type badSector struct {
	vfs.FS
	path     string
	from, to int64
}

func (b *badSector) OpenFile(path string, flag int) (vfs.File, error) {
	f, err := b.FS.OpenFile(path, flag)
	if err == nil && path == b.path {
		f = badFile{f, b}
	}
	return f, err
}

func (b *badSector) Rename(from, to string) error {
	if to == b.path {
		b.path = ""
	}
	return b.FS.Rename(from, to)
}

type badFile struct {
	vfs.File
	*badSector
}

func (f badFile) ReadAt(b []byte, position int64) (int, error) {
	if position >= f.to || position+int64(len(b)) <= f.from {
		return f.File.ReadAt(b, position)
	}
	n, _ := f.File.ReadAt(b[:max(0, f.from-position)], position)
	return n, &os.PathError{Op: "read", Path: f.path, Err: syscall.EIO}
}

func TestASectorThatCannotBeReadIsLeftBehind(t *testing.T) {
	m := model{}.grown(newRand(7), 60, 100)
	intact := m.replica(t, 3000, 60, nil)
	fs := &badSector{FS: intact.mount(t), path: filepath.Join(testDir, intact.names(segmentSuffix)[0]), from: 1024, to: 1536}
	h := healer{fs: fs, m: m, applied: 60, donors: []Donor{m.replica(t, 900, 60, nil).donor(t)}}
	must(t, h.whole(m))
	if h.swaps != 1 {
		t.Fatalf("%d segments were written anew, want 1", h.swaps)
	}
}

func TestMalformedGiftsAreRefused(t *testing.T) {
	m := model{}.grown(newRand(7), 30, 40)
	intact := m.replica(t, 700, 30, nil)
	honest := m.replica(t, 0, 30, nil).donor(t)
	spoiled := intact.without(intact.names(segmentSuffix)[1])
	for what, twist := range map[string]func(*Gift){
		"no progress":       func(g *Gift) { g.Entries, g.Next = nil, g.Entries[0].Index },
		"too far":           func(g *Gift) { g.Next, g.Dense = g.Next+1, false },
		"a gap":             func(g *Gift) { g.Entries = slices.Delete(g.Entries, 1, 2) },
		"out of order":      func(g *Gift) { slices.Reverse(g.Entries); g.Dense = false },
		"an unknown kind":   func(g *Gift) { g.Entries[0].Kind = kindGap },
		"a later term":      func(g *Gift) { g.Entries[len(g.Entries)-1].Term += 100 },
		"a later offset":    func(g *Gift) { g.Entries[len(g.Entries)-1].NextOffset += 100 },
		"sparse and unsure": func(g *Gift) { g.Dense, g.Committed = false, 0 },
	} {
		donor := func(w Wish) (Gift, error) {
			g, err := honest(w)
			twist(&g)
			return g, err
		}
		both(t, intact, spoiled, healer{m: m, applied: 30, donors: []Donor{donor}}, func(h *healer, fs *memfs.FS) error {
			if _, ok := errors.AsType[*HolesError](h.heal()); !ok || len(readFiles(t, fs)) != len(spoiled) {
				return fmt.Errorf("a gift with %s was taken", what)
			}
			return nil
		})
	}
}

// Whatever a sealed segment has turned into, the log is whole again afterwards.
func FuzzMend(f *testing.F) {
	m := model{}.grown(newRand(7), 20, 40)
	intact, donor := m.replica(f, 600, 20, nil), m.replica(f, 900, 20, nil).donor(f)
	name := intact.names(segmentSuffix)[1]
	f.Add(uint16(100), uint16(50), []byte("garbage"))
	f.Fuzz(func(t *testing.T, at, cut uint16, garbage []byte) {
		data := intact[name]
		from := min(int(at), len(data))
		spoiled := intact.with(name, slices.Concat(data[:from], garbage, data[min(from+int(cut), len(data)):]))
		both(t, intact, spoiled, healer{m: m, applied: 20, donors: []Donor{donor}}, func(h *healer, _ *memfs.FS) error { return h.whole(m) })
	})
}
