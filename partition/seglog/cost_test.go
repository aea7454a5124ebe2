package seglog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
)

// These tests count calls and bytes, which unlike times are the same on every machine.

type cost struct {
	calls     []string
	reads     int
	bytesRead int
}

func measure(fs *memfs.FS, f func()) (c cost) {
	fs.SetHook(func(op memfs.Op) error {
		c.calls = append(c.calls, op.Name+" "+op.Path[strings.LastIndexAny(op.Path, "./")+1:])
		if op.Name == "read" {
			c.reads, c.bytesRead = c.reads+1, c.bytesRead+op.Bytes
		}
		return nil
	})
	defer fs.SetHook(nil)
	f()
	return c
}

// uniform returns n entries of one record each, behind entry last. They share one payload.
func uniform(last types.Index, n, size int) []Entry {
	data, entries := make([]byte, size), make([]Entry, n)
	for k := range entries {
		i := last + 1 + types.Index(k)
		entries[k] = Entry{Header{Index: i, Term: 1, Kind: KindRecords, NextOffset: types.Offset(i), MaxTimestamp: types.Timestamp(i)}, data}
	}
	return entries
}

// stored returns the options of a closed log that a checkpoint covers.
func stored(t *testing.T, n, size int, segmentBytes int64) (*memfs.FS, Options) {
	fs := newFS(t)
	o := Options{FS: fs, Limits: Limits{SegmentBytes: segmentBytes}}
	l := mustOpen(t, o)
	must(t, l.Append(uniform(0, n, size)))
	must(t, l.SaveCheckpoint(Checkpoint{Index: types.Index(n), Term: 1}))
	must(t, l.Close())
	return fs, o
}

func TestSmallAppendIsOneWriteAndOneSync(t *testing.T) {
	fs := newFS(t)
	l := mustOpen(t, Options{FS: fs})
	c := measure(fs, func() {
		must(t, l.Append(uniform(0, 10, 100)))
		must(t, l.Sync())
		must(t, l.Sync())
		if got, err := l.Read(0, 10, 1<<20, true); err != nil || len(got) != 10 {
			t.Fatalf("Read: %d entries, %v", len(got), err)
		}
	})
	if want := []string{"write log", "sync log", "open synced", "write synced"}; !slices.Equal(c.calls, want) {
		t.Fatalf("calls: %q, want %q", c.calls, want)
	}
}

func TestLargePayloadIsNotCopied(t *testing.T) {
	entries := uniform(0, 2, copyLimit+1)
	entries[0].Size, entries[1].Size = copyLimit+1, copyLimit+1
	if buffers := encodeFrames(entries, 0, 0, 0); len(buffers) != 4 || &buffers[3][0] != &entries[1].Data[0] {
		t.Fatalf("%d buffers, of which the last is not the payload", len(buffers))
	}
}

func TestOpenAndMemoryDoNotGrowWithTheLog(t *testing.T) {
	for _, segmentBytes := range []int64{256 << 10, 1 << 30} {
		for _, entries := range []int{1000, 16000} {
			fs, o := stored(t, entries, 1000, segmentBytes)
			var l *Log
			c := measure(fs, func() { l = mustOpen(t, o) })
			if c.bytesRead > 2*defaultIndexInterval || c.reads > 25 {
				t.Errorf("Open of %d entries in segments of %d bytes made %d reads of %d bytes", entries, segmentBytes, c.reads, c.bytesRead)
			}
			for i := 1; i <= entries; i += 100 {
				if e, _, err := l.FindTime(types.Timestamp(i), 0, everything); err != nil || int(e.Index) != i {
					t.Fatalf("FindTime(%d) = %+v, %v", i, e.Header, err)
				}
			}
			if slices.ContainsFunc(l.segments, func(s *segment) bool { return cap(s.index.pending) > 0 }) || fs.OpenFiles() != 1 {
				t.Errorf("lookups left slots in memory, or more than one of %d files open", fs.OpenFiles())
			}
		}
	}
}

func TestLookupsReadLittle(t *testing.T) {
	fs, o := stored(t, 16000, 1000, 6<<20)
	l := mustOpen(t, o)
	for name, lookup := range map[string]func(int) (Entry, error){
		"index": func(i int) (Entry, error) { return l.Entry(types.Index(i)) },
		"offset": func(i int) (Entry, error) {
			entries, err := l.Read(types.Offset(i-1), everything, 1, true)
			return entries[0], err
		},
		"time": func(i int) (Entry, error) {
			e, _, err := l.FindTime(types.Timestamp(i), 0, everything)
			return e, err
		},
	} {
		for i := 1; i <= 16000; i += 777 {
			c := measure(fs, func() {
				if e, err := lookup(i); err != nil || int(e.Index) != i {
					t.Fatalf("by %s, %d: %+v, %v", name, i, e.Header, err)
				}
			})
			if c.bytesRead > 4*defaultIndexInterval || c.reads > 25 {
				t.Fatalf("by %s, %d: %d reads of %d bytes", name, i, c.reads, c.bytesRead)
			}
		}
	}
}

// Two followers catch up from different places, each the way Raft asks.
func TestReplicationFromDiskIsCheap(t *testing.T) {
	for _, size := range []int{100, 1000, 4 << 10, 32 << 10} {
		const entries, perRequest = 1000, 4
		fs, o := stored(t, entries, size, 1<<30)
		l := mustOpen(t, o)
		c := measure(fs, func() {
			for next := types.Index(1); next <= entries/2; next += perRequest {
				for _, from := range []types.Index{next, next + entries/2} {
					for i := from; i < min(from+128, entries+1); i++ {
						_, err := l.Header(i)
						must(t, err)
					}
					for i := from; i < from+perRequest; i++ {
						_, err := l.Entry(i)
						must(t, err)
					}
				}
			}
		})
		maxReads := entries / 10
		if size >= forHeaders.large {
			maxReads = entries * 5 / 2
		}
		if c.reads > maxReads || int64(c.bytesRead) > 2*l.Size() {
			t.Errorf("entries of %d bytes: %d reads of %d bytes, for a log of %d", size, c.reads, c.bytesRead, l.Size())
		}
	}
}

func TestHeaderDoesNotReadALargePayload(t *testing.T) {
	fs, o := stored(t, 20, 200<<10, 1<<30)
	l := mustOpen(t, o)
	c := measure(fs, func() {
		for i := range types.Index(20) {
			_, err := l.Header(i + 1)
			must(t, err)
		}
	})
	if c.bytesRead > 4<<10 {
		t.Fatalf("read %d bytes", c.bytesRead)
	}
}

func TestReadFromDiskMakesFewLargeReads(t *testing.T) {
	for _, size := range []int{100, 10 << 10, 256 << 10} {
		const maxBytes = 1 << 20
		fs, o := stored(t, 3*maxBytes/size, size, 1<<30)
		l := mustOpen(t, o)
		c := measure(fs, func() {
			if got, err := l.Read(2, everything, maxBytes, true); err != nil || len(got) != maxBytes/size {
				t.Fatalf("Read: %d entries, %v", len(got), err)
			}
		})
		if c.reads > 25 || c.bytesRead > 2*maxBytes {
			t.Errorf("entries of %d bytes: %d reads of %d bytes", size, c.reads, c.bytesRead)
		}
	}
}

func TestCacheKeepsTheNodesNewestEntriesWithinItsBudget(t *testing.T) {
	const budget = 80_000
	cache, fs := NewCache(budget), newFS(t)
	var logs []*Log
	for n := range 3 {
		dir := fmt.Sprint("/", n)
		must(t, fs.Mkdir(dir))
		l, err := Open(dir, Options{FS: fs, Cache: cache})
		must(t, err)
		logs = append(logs, l)
	}
	cached := func(l *Log, i types.Index) bool {
		_, ok := l.cache.entry(i)
		return ok
	}
	for _, l := range logs {
		must(t, l.Append(uniform(0, 300, 0))) // Even empty entries take memory.
	}
	for i := range types.Index(300) {
		_, err := logs[0].Entry(i + 1)
		must(t, err)
	}
	if cache.windows.used == 0 || cache.tails.used+cache.windows.used > budget {
		t.Errorf("the cache holds %d + %d bytes", cache.tails.used, cache.windows.used)
	}
	if cached(logs[0], 300) || cached(logs[1], 1) || !cached(logs[1], 300) || !cached(logs[2], 1) {
		t.Error("the cache does not hold just the newest entries")
	}

	must(t, logs[2].Append(uniform(300, 1, budget)))
	if cached(logs[2], 300) || cached(logs[2], 301) || !cached(logs[1], 300) {
		t.Error("an entry above the budget should cost its own log's tail, and no other")
	}
	for _, l := range logs {
		must(t, l.Close())
	}
	if cache.tails.used+cache.windows.used != 0 || cache.tails.Len()+cache.windows.Len() != 0 {
		t.Error("closed logs are still in the cache")
	}
}

func TestChargesCoverTheStructures(t *testing.T) {
	const listElement, pointer = 48, 8
	if size := unsafe.Sizeof(tailEntry{}) + listElement + pointer; size > entryOverhead {
		t.Errorf("a cached entry takes %d bytes, but is charged %d", size, entryOverhead)
	}
	if size := unsafe.Sizeof(windowFrame{}); size > windowFrameCost {
		t.Errorf("a window's frame takes %d bytes, but is charged %d", size, windowFrameCost)
	}
}

// BenchmarkAppend syncs after each entry, on the real file system. Bound it with -benchtime 200x.
func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{1 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			l, err := Open(b.TempDir(), Options{Limits: Limits{SegmentBytes: 1 << 30}})
			must(b, err)
			defer l.Close()
			entries := uniform(0, 1, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				must(b, l.Append(entries))
				must(b, l.Sync())
				entries[0].Index++
				entries[0].NextOffset++
			}
		})
	}
}

func TestReadKeepsNoCommandInMemory(t *testing.T) {
	const size = 1000
	o := Options{FS: newFS(t)}
	entries := uniform(0, 100, size)
	for k := 1; k < len(entries); k += 2 {
		entries[k].Kind, entries[k].NextOffset = KindCommand, entries[k-1].NextOffset
	}
	l := mustOpen(t, o)
	must(t, l.Append(entries))
	must(t, l.Close())

	got, err := mustOpen(t, o).Read(0, everything, 1<<20, true)
	if err != nil || len(got) != len(entries)/2 {
		t.Fatalf("Read: %d entries, %v", len(got), err)
	}
	address := func(e Entry) uintptr { return uintptr(unsafe.Pointer(&e.Data[0])) }
	for k := 1; k < len(got); k++ {
		if address(got[k])-address(got[k-1]) == 2*(size+frameHeaderSize) {
			t.Fatalf("entry %d lies in a buffer with the command before it", got[k].Index)
		}
	}
}

func TestManyEmptiedSegmentsStayCheap(t *testing.T) {
	const entries = 400
	fs, o := stored(t, entries, 10, 1)
	l := mustOpen(t, o)
	for i := types.Index(1); i < entries-1; i += 2 {
		d, err := NewDraft(fs, testDir, Boundary{First: i, Base: types.Offset(i - 1)})
		must(t, err)
		must(t, l.Replace(d, i+2))
	}
	must(t, l.Close())
	if c := measure(fs, func() { l = mustOpen(t, o) }); c.reads > 25 {
		t.Errorf("Open of %d merged segments made %d reads", len(l.segments), c.reads)
	}
	look := func() {
		got, err := l.Read(0, everything, 1, true)
		must(t, err)
		e, _, err := l.FindTime(0, 0, everything)
		must(t, err)
		if len(got) != 1 || got[0].Index != entries-1 || e.Index != entries-1 {
			t.Fatalf("Read gave %v, and FindTime %v", got, e)
		}
		for _, s := range l.Segments() {
			_, err := l.Contents(s.First)
			must(t, err)
		}
	}
	look()
	if c := measure(fs, look); len(c.calls) > 20 {
		t.Errorf("the second look made %d calls", len(c.calls))
	}
	if size := unsafe.Sizeof(segment{}) + unsafe.Sizeof(segmentHeader{}); size > 250 {
		t.Errorf("a segment takes %d bytes", size)
	}
}

func TestDraftWritesInLargePiecesAndSyncsAsItGoes(t *testing.T) {
	fs := newFS(t)
	d, err := NewDraft(fs, testDir, Boundary{First: 1})
	must(t, err)
	defer d.Discard()
	writes, backlog := int64(0), 0
	fs.SetHook(func(op memfs.Op) error {
		if op.Name == "sync" {
			backlog = 0
		} else if writes, backlog = writes+1, backlog+op.Bytes; backlog > draftBacklog+2*draftBuffer {
			t.Errorf("%d bytes are not synced", backlog)
		}
		return nil
	})
	for _, e := range uniform(0, 5*draftBacklog/2/1000, 1000) {
		must(t, d.Add(e))
	}
	if writes > d.Size()/draftBuffer || int64(len(d.buffer)) > draftBuffer {
		t.Errorf("%d writes of %d bytes, and %d are in memory", writes, d.Size(), len(d.buffer))
	}
}

// BenchmarkSegments lists as many segments as a log with tiny ones has.
func BenchmarkSegments(b *testing.B) {
	l := mustOpen(b, Options{FS: newFS(b), Limits: Limits{SegmentBytes: 1}})
	must(b, l.Append(uniform(0, 5000, 1)))
	b.ReportAllocs()
	for b.Loop() {
		l.Segments()
	}
}
