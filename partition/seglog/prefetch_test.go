package seglog

import (
	"errors"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"highwater/internal/types"
)

const prefetchedEntry = 8 << 10

// coldLog has 200 entries on disk, and none in its cache of 256 KiB.
func coldLog(t *testing.T) *Log {
	t.Helper()
	_, o := stored(t, 200, prefetchedEntry, 100<<10)
	o.Cache = NewCache(256 << 10)
	l, err := Open(testDir, o)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func TestReadOnGivesWhatReadGives(t *testing.T) {
	l := coldLog(t)
	r, last := newRand(1), l.Last()
	want, err := l.Read(0, last.Index, 1<<30, true)
	must(t, err)
	var got []Entry
	for from := types.Offset(0); from < last.NextOffset; {
		room, atLeastOne := r.IntN(5*prefetchedEntry), r.IntN(2) == 0
		through := min(last.Index, types.Index(len(got)+1+r.IntN(9)))
		entries, err := l.ReadOn(from, through, room, atLeastOne)
		must(t, err)
		if n := len(entries); n > max(room/prefetchedEntry, 1) || (n == 0) != (room < prefetchedEntry && !atLeastOne) {
			t.Fatalf("%d entries in %d bytes, with atLeastOne %v", n, room, atLeastOne)
		}
		for _, e := range entries {
			if got, from = append(got, e), e.NextOffset; e.Index > through {
				t.Fatalf("entry %d is beyond %d", e.Index, through)
			}
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %d entries that differ from the %d of one Read", len(got), len(want))
	}
}

func TestAPrefetchIsNotServedOnceItsEntriesAreRemoved(t *testing.T) {
	l := coldLog(t)
	first, err := l.ReadOn(0, l.Last().Index, prefetchedEntry, true)
	must(t, err)
	next := first[0].NextOffset
	<-l.cache.prefetchAt(next).done
	must(t, l.DropBefore(l.Segments()[1].First))
	if entries, err := l.ReadOn(next, l.Last().Index, prefetchedEntry, true); !errors.Is(err, ErrNotFound) {
		t.Fatalf("got %d entries and %v, want ErrNotFound", len(entries), err)
	}
}

func TestPrefetchesStayWithinTheirShareAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := coldLog(t)
		for from := types.Offset(0); from < l.Last().NextOffset; from += 10 {
			_, err := l.ReadOn(from, l.Last().Index, prefetchedEntry, true)
			must(t, err)
		}
		borrowed := func() int64 {
			l.cache.mu.Lock()
			defer l.cache.mu.Unlock()
			return l.cache.borrowed
		}
		if got, share := borrowed(), l.cache.tails.budget/prefetchShare; got > share || got <= share-prefetchedEntry {
			t.Fatalf("readers who never return hold %d bytes, want all that fits in %d", got, share)
		}
		time.Sleep(prefetchLife + time.Millisecond)
		if got := borrowed(); got != 0 {
			t.Fatalf("%d bytes are still held", got)
		}
	})
}

func TestSizeAtGivesWhatAReadWouldNeed(t *testing.T) {
	l, err := Open(t.TempDir(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if err := l.Append([]Entry{
		{Header: Header{Index: 1, Term: 1, Kind: KindRecords, NextOffset: 1}, Data: make([]byte, 70)},
		{Header: Header{Index: 2, Term: 1, Kind: KindRecords, NextOffset: 3}, Data: make([]byte, 900)},
	}); err != nil {
		t.Fatal(err)
	}
	for from, want := range []int{70, 900, 900, 0} {
		if got, err := l.SizeAt(types.Offset(from), 2); got != want || err != nil {
			t.Errorf("offset %d: got %d, %v; want %d", from, got, err, want)
		}
	}
}
