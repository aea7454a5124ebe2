package seglog

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

const (
	testDir      = "/log"
	testInterval = 200
	everything   = types.Index(math.MaxUint64)
)

var (
	seedFlag  = flag.Uint64("seed", 0, "first seed of the random tests; 0 takes a new one")
	seedsFlag = flag.Int("seeds", 0, "how many seeds each random test tries; 0 is its default")
)

// eachSeed runs a random test several times. A subtest's name is the flag that repeats it.
func eachSeed(t *testing.T, count int, test func(t *testing.T, seed uint64)) {
	first := *seedFlag
	if first == 0 {
		first = uint64(rand.Uint32())
	}
	if *seedsFlag > 0 {
		count = *seedsFlag
	}
	for seed := first; seed < first+uint64(count); seed++ {
		if !t.Run(fmt.Sprintf("-seed=%d", seed), func(t *testing.T) { test(t, seed) }) {
			return
		}
	}
}

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFS(t testing.TB) *memfs.FS {
	t.Helper()
	fs := memfs.New()
	must(t, fs.Mkdir(testDir))
	must(t, fs.SyncDir("/"))
	return fs
}

// tiny gives options under which a few entries fill a segment, an index interval and the cache.
func tiny(fs vfs.FS) Options {
	cache := NewCache(0)
	cache.tails.budget, cache.windows.budget = 1<<10, 4<<10
	return Options{FS: fs, Cache: cache, Limits: Limits{SegmentBytes: 1 << 10}, indexInterval: testInterval}
}

func mustOpen(t testing.TB, o Options) *Log {
	t.Helper()
	l, err := Open(testDir, o)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// model is what a log should hold: entry i is at i-1. One that was removed from the archive keeps
// its place, with kind 0.
type model []Entry

// held returns the entries that were not removed.
func (m model) held() model {
	return slices.DeleteFunc(slices.Clone(m), func(e Entry) bool { return e.Kind == 0 })
}

// floor returns what stands for entry i once it is the floor.
func (m model) floor(i types.Index) Header {
	return floorAt(i, m[:i].last().Term, m[:i].last().NextOffset)
}

// lastOver returns what Last should be, given the floor.
func (m model) lastOver(floor types.Index) Header {
	if int(floor) == len(m) {
		return m.floor(floor)
	}
	return m.last()
}

func (m model) last() Header {
	if len(m) == 0 {
		return Header{}
	}
	return m[len(m)-1].Header
}

// next makes up an entry that follows the model. Its payload is random, so no two are alike.
func (m model) next(r *rand.Rand, size int) Entry {
	last := m.last()
	e := Entry{Header: Header{
		Index: last.Index + 1, Term: max(1, last.Term) + types.Term(r.IntN(8)/7),
		Kind: KindRecords, NextOffset: last.NextOffset, MaxTimestamp: types.NoTimestamp,
	}}
	if r.IntN(3) == 0 {
		e.Kind = KindCommand + Kind(r.IntN(4))
	} else {
		e.NextOffset += 1 + types.Offset(r.IntN(4))
		e.MaxTimestamp = types.Timestamp(len(m)*10 + r.IntN(100)) // Rises, but not steadily.
	}
	if e.Kind != KindEmpty && e.Kind != KindNoop {
		e.Size, e.Data = size, make([]byte, size)
		for i := range e.Data {
			e.Data[i] = byte(r.Uint32())
		}
	}
	return e
}

// grown returns a new model with n more entries of up to maxSize bytes.
func (m model) grown(r *rand.Rand, n, maxSize int) model {
	m = slices.Clip(m)
	for range n {
		m = append(m, m.next(r, 1+r.IntN(maxSize)))
	}
	return m
}

func (m model) checkpoint(i types.Index) Checkpoint {
	return Checkpoint{Index: i, Term: m[i-1].Term, State: fmt.Appendf(nil, "state at %d", i)}
}

func (m model) read(from types.Offset, through types.Index, maxBytes int, atLeastOne bool) (found []Entry) {
	for _, e := range m {
		if e.Kind != KindRecords || e.NextOffset <= from || e.Index > through {
			continue
		}
		if maxBytes -= len(e.Data); maxBytes < 0 && (!atLeastOne || len(found) > 0) {
			break
		}
		found = append(found, e)
	}
	return found
}

func (m model) findTime(t types.Timestamp, from types.Offset, through types.Index) (Entry, bool) {
	for _, e := range m {
		if e.Kind == KindRecords && e.MaxTimestamp >= t && e.NextOffset > from && e.Index <= through {
			return e, true
		}
	}
	return Entry{}, false
}

// mismatch describes a wrong answer, of which an error, or the lack of one, may be a part.
func mismatch(format string, args ...any) error { return fmt.Errorf(format, args...) }

func sameEntry(a, b Entry) bool { return a.Header == b.Header && bytes.Equal(a.Data, b.Data) }

func sameEntries(a, b []Entry) bool { return slices.EqualFunc(a, b, sameEntry) }

func isPrefix(a, b []Entry) bool { return len(a) <= len(b) && sameEntries(a, b[:len(a)]) }

// compare reads every entry of the log, and tries some lookups of each other kind.
func (m model) compare(l *Log, r *rand.Rand, lookups int) error {
	floor := l.Floor().Index
	if got, want := l.Last(), m.lastOver(floor); got != want {
		return fmt.Errorf("Last() = %+v, want %+v", got, want)
	}
	if err := m.compareArchive(l); err != nil {
		return err
	}
	for _, want := range m[floor:] {
		if got, err := l.Entry(want.Index); err != nil || !sameEntry(got, want) {
			return mismatch("Entry(%d) = %+v, %v; want %+v", want.Index, got.Header, err, want.Header)
		}
	}
	for _, i := range []types.Index{0, max(floor, 1) - 1, m.last().Index + 1} {
		if _, err := l.Header(i); !errors.Is(err, ErrNotFound) {
			return mismatch("Header(%d) outside the log: %v", i, err)
		}
	}
	for range lookups {
		if err := m.compareLookups(l, r); err != nil {
			return err
		}
	}
	return nil
}

func (m model) compareLookups(l *Log, r *rand.Rand) error {
	if above := m[l.Floor().Index:]; len(above) > 0 {
		want := above[r.IntN(len(above))].Header
		if got, err := l.Header(want.Index); err != nil || got != want {
			return mismatch("Header(%d) = %+v, %v; want %+v", want.Index, got, err, want)
		}
	}
	through := types.Index(r.IntN(2*len(m) + 1))
	from, maxBytes, one := types.Offset(r.IntN(int(m.last().NextOffset)+2)), r.IntN(1<<r.IntN(22)), r.IntN(2) == 0
	got, err := l.Read(from, through, maxBytes, one)
	if _, start := l.Start(); from < start {
		if !errors.Is(err, ErrNotFound) {
			return mismatch("Read(%d) before the start, %d: %v", from, start, err)
		}
	} else if want := m.read(from, through, maxBytes, one); err != nil || !sameEntries(got, want) {
		return mismatch("Read(%d, %d, %d, %t) gave %d entries, %v; want %d", from, through, maxBytes, one, len(got), err, len(want))
	}
	at := types.Timestamp(r.IntN(len(m)*10+120) - 2)
	from *= types.Offset(r.IntN(2))
	e, ok, err := l.FindTime(at, from, through)
	if want, wantOK := m.findTime(at, from, through); err != nil || ok != wantOK || !sameEntry(e, want) {
		return mismatch("FindTime(%d, %d, %d) = %+v, %t, %v; want %+v", at, from, through, e.Header, ok, err, want.Header)
	}
	return m.compareStored(l, r)
}

// scanAll returns the entries that an offline scan finds.
func scanAll(fs vfs.FS, path string) (found model, report Report, err error) {
	report, err = scan(fs, path, testInterval, func(s Stored) error {
		found = append(found, s.Entry)
		return nil
	})
	return found, report, err
}

// workload drives a log with seeded steps, and knows at every instant what a crash may leave.
type workload struct {
	r       *rand.Rand
	options Options
	log     *Log
	clock   time.Time

	promise
	swapped *promise // holds instead, if a swap that is under way or has failed took effect
}

// promise is what a crash may leave.
type promise struct {
	entries        model       // the log is a prefix of these,
	durable        int         // and has at least so many
	saved          types.Index // the checkpoint that is certain to survive
	committed      types.Index
	dropped, floor types.Index
}

func newWorkload(fs vfs.FS, seed uint64) *workload {
	w := &workload{r: newRand(seed), options: tiny(fs), clock: time.UnixMilli(1e12)}
	w.options.Now = func() time.Time { return w.clock }
	w.options.Limits.SegmentAge = time.Hour
	return w
}

func (w *workload) run(steps int) error {
	for range steps {
		if err := w.step(); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) step() error {
	if w.log == nil {
		return w.open()
	}
	switch n := w.r.IntN(125); {
	case n < 45:
		return w.append()
	case n < 65:
		return w.durably(w.log.Sync())
	case n < 75:
		return w.truncate()
	case n < 88:
		return w.checkpoint()
	case n < 92:
		w.clock = w.clock.Add(time.Hour)
		return nil
	case n < 96:
		return w.entries.compareLookups(w.log, w.r)
	case n < 100:
		return w.close()
	case n < 104:
		return w.log.Roll()
	case n < 108:
		return w.drop()
	case n < 118:
		return w.replace()
	case n < 121:
		return w.install()
	}
	return w.splice()
}

func (w *workload) close() error {
	l := w.log
	w.log = nil
	return w.durably(l.Close())
}

func (w *workload) durably(err error) error {
	if err == nil {
		w.durable = len(w.entries)
	}
	return err
}

// open recovers the log, checks it against what was promised, and goes on from what it holds.
func (w *workload) open() error {
	l, err := Open(testDir, w.options)
	if err != nil {
		return err
	}
	w.log = l
	if err := w.settleSwap(); err != nil {
		return err
	}
	n := int(l.Last().Index)
	if n < w.durable || n > len(w.entries) {
		return fmt.Errorf("recovered %d entries, want %d to %d", n, w.durable, len(w.entries))
	}
	w.entries, w.durable = w.entries[:n], n // Open syncs what it finds.
	c, ok := l.Recovered()
	if c.Index < w.saved || c.Index > w.committed || ok != (c.Index > 0) {
		return fmt.Errorf("recovered checkpoint %d, want %d to %d", c.Index, w.saved, w.committed)
	}
	if ok && !bytes.Equal(c.encode(), w.entries.checkpoint(c.Index).encode()) {
		return fmt.Errorf("recovered checkpoint %+v, which was never saved", c)
	}
	w.saved, w.committed = c.Index, min(w.committed, types.Index(n))
	return nil
}

func (w *workload) append() error {
	n, maxSize := len(w.entries), 150
	if w.r.IntN(15) == 0 {
		maxSize = 2 * copyLimit
	}
	w.entries = w.entries.grown(w.r, 1+w.r.IntN(4), maxSize)
	return w.log.Append(slices.Clone(w.entries[n:]))
}

func (w *workload) truncate() error {
	keep := int(w.committed) + w.r.IntN(len(w.entries)-int(w.committed)+1)
	w.durable = min(w.durable, keep)
	if err := w.log.TruncateFrom(types.Index(keep + 1)); err != nil || keep == len(w.entries) {
		return err
	}
	w.entries, w.durable = w.entries[:keep], keep
	return nil
}

// checkpoint commits some more entries, and saves as a state machine would: at each segment that
// it enters, and at the end.
func (w *workload) checkpoint() error {
	from := w.committed + 1
	w.committed += types.Index(w.r.IntN(len(w.entries) - int(w.committed) + 1))
	for i := from; i <= w.committed; i++ {
		if i == w.committed || w.log.StartsSegment(i+1) {
			if err := w.log.SaveCheckpoint(w.entries.checkpoint(i)); err != nil {
				return err
			}
			w.saved, w.durable = i, max(w.durable, int(i))
		}
	}
	return nil
}

// after returns a workload with the same past, on the file system that a crash left.
func (w *workload) after(fs vfs.FS, seed uint64) *workload {
	next := newWorkload(fs, seed)
	next.promise, next.swapped = w.promise, w.swapped
	return next
}

func TestMatchesModel(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, seed uint64) {
		fs := newFS(t)
		w := newWorkload(fs, seed)
		for range 20 {
			must(t, w.run(20))
			if w.log == nil {
				must(t, w.open())
			}
			must(t, w.entries.compare(w.log, w.r, 20))
			found, report, err := scanAll(fs, testDir)
			must(t, err)
			if !sameEntries(found, w.entries.held()) || report.Last != w.log.Last() || report.Bytes != w.log.Size() || report.Damage != nil || report.Rebuildable != nil {
				t.Fatalf("scan: %+v; want %d entries in %d bytes", report, len(w.entries), w.log.Size())
			}
			if open := fs.OpenFiles(); open != 1 {
				t.Fatalf("an idle log has %d files open, want 1", open)
			}
		}
		must(t, w.log.Close())
		if open, cache := fs.OpenFiles(), w.options.Cache; open != 0 || cache.tails.used != 0 || cache.windows.used != 0 {
			t.Fatalf("a closed log holds %d files and %d + %d bytes of cache", open, cache.tails.used, cache.windows.used)
		}
	})
}
