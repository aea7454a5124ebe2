package journal

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

// The tests of crashes and disk errors are in partition/seglog, where they have real logs.

const path = "/journal"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, size int64) (*memfs.FS, *Journal) {
	fs := memfs.New()
	must(t, Create(fs, path))
	j, err := Open(path, Options{FS: fs, Bytes: size})
	must(t, err)
	must(t, j.Tidy())
	return fs, j
}

func attach(t testing.TB, j *Journal, name string) *Stream {
	s, err := j.Attach(name, func() error { return nil })
	must(t, err)
	return s
}

func put(s *Stream, data string) bool { return s.Commit([]byte("note"), [][]byte{[]byte(data)}) }

func contents(t testing.TB, fs vfs.FS) []byte {
	b, err := vfs.ReadFile(fs, path)
	must(t, err)
	return b
}

// sample has three commits of stream a, and a void one of b.
func sample(t testing.TB) []byte {
	fs, j := open(t, blockSize)
	a, b := attach(t, j, "a"), attach(t, j, "b")
	if !put(a, "one") || !put(b, "gone") || b.Void() != nil || !put(a, "two") || !put(a, "three") {
		t.Fatal("a commit was declined")
	}
	return contents(t, fs)
}

func read(t testing.TB, file []byte) (Contents, error) {
	fs := memfs.New()
	must(t, vfs.WriteSynced(fs, path, file))
	return Read(fs, path)
}

func TestFormatIsPinned(t *testing.T) {
	got := fmt.Sprintf("%x %x", head{salt: 1, start: 2, size: 3 * blockSize}.encode(),
		header{at: 9, batch: 8, nameSize: 2, noteSize: 3, dataSize: 4, labelSum: 5, dataSum: 6}.appendTo(nil, 7))
	const want = "48574a4e010000006f79802501000000020000000000000003000000997a084e " +
		"090000000000000001000000020300000400000005000000060000001cb2f620"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestWritersThatMeetShareACommit(t *testing.T) {
	fs, j := open(t, 1<<20)
	var syncs atomic.Int32
	fs.SetHook(func(op memfs.Op) error {
		if op.Name == "sync" {
			syncs.Add(1)
		}
		return nil
	})
	const count = 50
	var writers sync.WaitGroup
	j.fileMu.Lock() // as during a commit
	for n := range count {
		s := attach(t, j, fmt.Sprint(n))
		writers.Go(func() { put(s, "x") })
	}
	for taken := 0; taken < count; runtime.Gosched() {
		taken = len(j.streamsBefore(endless))
	}
	j.fileMu.Unlock()
	writers.Wait()
	if c, err := Read(fs.Crash(1), path); err != nil || len(c.Streams) != count || syncs.Load() != 1 {
		t.Errorf("%d syncs made %d records durable, %v", syncs.Load(), len(c.Streams), err)
	}
}

func TestFullJournalDeclinesButStillVoids(t *testing.T) {
	fs, j := open(t, 2*blockSize)
	for lap := range 5 {
		var streams []*Stream
		for s := attach(t, j, "0"); put(s, "some data"); s = attach(t, j, fmt.Sprint(len(streams))) {
			streams = append(streams, s)
		}
		before := j.head
		for _, s := range streams[1:] {
			must(t, s.Void())
		}
		if c, err := Read(fs, path); err != nil || len(c.Streams) != 1 || len(streams) < 40 || j.head != before {
			t.Fatalf("lap %d: of %d streams, %d have records, %v", lap, len(streams), len(c.Streams), err)
		}
		must(t, j.Tidy())
	}
}

func TestRingGrowsWithUseAndOutlivesAFullDisk(t *testing.T) {
	const limit = 3 << 20
	fs, j := open(t, limit)
	s, data := attach(t, j, "a"), string(make([]byte, 60<<10))
	fs.SetHook(func(op memfs.Op) error {
		if op.Name == "write" && op.Bytes >= minGrowth {
			return syscall.ENOSPC
		}
		return nil
	})
	for put(s, data) {
	}
	if err := j.Tidy(); !errors.Is(err, syscall.ENOSPC) || len(contents(t, fs)) != ringStart+minGrowth {
		t.Fatalf("on a full disk Tidy gave %v, and left %d bytes", err, len(contents(t, fs)))
	}
	must(t, s.Void())
	fs.SetHook(nil)
	for range 200 {
		if must(t, j.Tidy()); !put(s, data) {
			t.Fatal("a commit was declined")
		}
	}
	grown := len(contents(t, fs))
	if must(t, j.Close()); grown != ringStart+limit || len(contents(t, fs)) != ringStart || put(s, "late") {
		t.Errorf("the file grew to %d bytes, and Close left %d", grown, len(contents(t, fs)))
	}
}

func TestFailedJournalComesBackByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs, j := open(t, 1<<20)
		var failing atomic.Bool
		hiccup := func() error {
			if failing.Load() {
				return syscall.EIO
			}
			return nil
		}
		s, err := j.Attach("a", hiccup)
		must(t, err)
		put(s, "one")
		fs.SetHook(func(memfs.Op) error { return hiccup() })
		failing.Store(true)
		put(s, "two")

		var reports atomic.Int32
		j.options.Replay = func(string, []Record) error { return nil }
		go j.Run(t.Context(), func(error) { reports.Add(1) })
		time.Sleep(5 * retryPause)
		failing.Store(false)
		time.Sleep(2 * retryPause)
		if !put(attach(t, j, "b"), "three") || reports.Load() != 1 {
			t.Errorf("after %d reports, the journal's fault is %v", reports.Load(), j.fault())
		}
	})
}

func TestDamageIsToldFromATornCommit(t *testing.T) {
	whole := sample(t)
	startOf := func(data string) int { return bytes.Index(whole, []byte(data)) - len("anote") - recordHeaderSize }
	for name, test := range map[string]struct {
		from, to int
		want     []string // nil if the journal is refused
	}{
		"nothing":          {0, 0, []string{"one", "two", "three"}},
		"one head":         {0, blockSize, []string{"one", "two", "three"}},
		"both heads":       {0, ringStart, nil},
		"the last commit":  {startOf("three") + 8, len(whole), []string{"one", "two"}},
		"an earlier one":   {startOf("two"), startOf("three"), nil},
		"its data":         {startOf("three") - 3, startOf("three"), []string{"one", "", "three"}},
		"the first record": {ringStart, ringStart + recordHeaderSize, nil},
	} {
		file := slices.Clone(whole)
		clear(file[test.from:test.to])
		c, err := read(t, file)
		var got []string
		for _, r := range c.Streams["a"] {
			got = append(got, string(r.Data))
		}
		if !slices.Equal(got, test.want) || errors.Is(err, ErrDamaged) != (test.want == nil) || c.Streams["b"] != nil {
			t.Errorf("with %s lost: %q, %v; want %q", name, got, err, test.want)
		}
	}
	if _, err := read(t, whole[:len(whole)-1]); !errors.Is(err, ErrDamaged) {
		t.Errorf("a file that has lost its end: %v", err)
	}
	copy(whole, appendChecksum(le.AppendUint32([]byte(magic), formatVersion+1)))
	if _, err := read(t, whole); !errors.Is(err, errNewerFormat) {
		t.Errorf("a newer format: %v", err)
	}
}

func FuzzRead(f *testing.F) {
	whole := sample(f)
	f.Add(whole[:headSize], whole[ringStart:ringStart+300])
	f.Add(head{salt: 1, start: 3*blockSize - 50, size: blockSize}.encode(), whole[ringStart:ringStart+300])
	f.Add(head{start: 9}.encode(), []byte{})
	f.Fuzz(func(t *testing.T, first, ring []byte) {
		readMended(t, first, ring)

		file := make([]byte, ringStart+blockSize)
		copy(file, first)
		copy(file[ringStart:], ring)
		c, err := read(t, file)
		if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, errNewerFormat) {
			t.Fatal(err)
		}
		for _, r := range c.Streams["a"] {
			if string(r.Note) != "note" || !slices.Contains([]string{"", "one", "two", "three"}, string(r.Data)) {
				t.Fatalf("a record that was never written: %q", r)
			}
		}
	})
}

// readMended mends every checksum, which a fuzzer cannot guess. It lays the records out from the
// head's start on, and Read must then find just those.
func readMended(t *testing.T, first, ring []byte) {
	file := make([]byte, ringStart+blockSize)
	copy(file[:headSize], first)
	appendChecksum(file[:preambleSize-4])
	appendChecksum(file[:headSize-4])
	copy(file[blockSize:], file[:headSize])
	h, err := decodeHead(file)
	if err == nil && !bytes.Equal(h.encode(), file[:headSize]) {
		t.Fatalf("%x was accepted as %+v", file[:headSize], h)
	}
	if err != nil || h.size > blockSize {
		if _, err := read(t, file); !errors.Is(err, ErrDamaged) && !errors.Is(err, errNewerFormat) {
			t.Fatalf("the head %x gave %v", file[:headSize], err)
		}
		return
	}

	unrolled := make([]byte, h.size)
	copy(unrolled, ring)
	want := mendRecords(t, h, unrolled)
	must(t, h.eachPart(h.start, unrolled, func(position int64, part []byte) error {
		copy(file[position:], part)
		return nil
	}))
	if c, err := read(t, file); err != nil || len(c.Flaws) > 0 || !reflect.DeepEqual(c.Streams, want) {
		t.Fatalf("got %q with the flaws %q, %v; want %q", c.Streams, c.Flaws, err, want)
	}
}

// mendRecords returns the streams that b then holds. It clears what follows the first header that
// has no name, or claims more than there is.
func mendRecords(t *testing.T, h head, b []byte) map[string][]Record {
	streams := map[string][]Record{}
	for at := h.start; len(b) >= recordHeaderSize; {
		r := header{at: at, batch: at - place(le.Uint32(b[8:])), nameSize: int(b[12]), noteSize: int(b[13]), dataSize: int(le.Uint32(b[16:]))}
		if r.nameSize == 0 || r.end()-at > place(len(b)) {
			clear(b[len(r.appendTo(b[:0], h.salt)):])
			break
		}
		label, data := b[recordHeaderSize:][:r.nameSize+r.noteSize], b[recordHeaderSize+r.nameSize+r.noteSize:][:r.dataSize]
		r.labelSum, r.dataSum = checksum(label), checksum(data)
		if again, ok := decodeHeader(r.appendTo(b[:0], h.salt), h.salt, at); !ok || again != r {
			t.Fatalf("%+v came back as %+v", r, again)
		}
		if name := string(label[:r.nameSize]); r.noteSize == 0 {
			delete(streams, name)
		} else {
			streams[name] = append(streams[name], Record{Note: label[r.nameSize:], Data: data})
		}
		b, at = b[r.end()-at:], r.end()
	}
	return streams
}
