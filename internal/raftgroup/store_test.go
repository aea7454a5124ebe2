package raftgroup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) *Store {
	s, err := OpenStore(filepath.Join(t.TempDir(), "test.db"))
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestAFlippedBitInAStoreIsAnError(t *testing.T) {
	s := newStore(t)
	must(t, s.StoreLogs([]*raft.Log{{Index: 7, Term: 3, Data: []byte("the data"), Extensions: []byte("the extensions")}}))
	must(t, s.SaveCheckpoint([]byte("the checkpoint")))
	var entry raft.Log
	if must(t, s.GetLog(7, &entry)); string(entry.Data) != "the data" || string(entry.Extensions) != "the extensions" {
		t.Fatalf("read back %+v", entry)
	}
	must(t, s.Close())
	must(t, VerifyStore(s.path))
	intact, err := os.ReadFile(s.path)
	must(t, err)

	damaged := map[string][]byte{}
	for _, text := range []string{"the data", "the extensions", "the checkpoint"} {
		damaged[text] = bytes.ReplaceAll(intact, []byte(text), []byte("T"+text[1:]))
	}
	for page := range 2 {
		file := bytes.Clone(intact)
		file[page*os.Getpagesize()+40] ^= 1
		damaged[fmt.Sprint("root page ", page)] = file
	}
	damaged["all but the root pages"] = append(bytes.Clone(intact[:2*os.Getpagesize()]), bytes.Repeat([]byte{0x5a}, len(intact))...)
	damaged["its end"] = intact[:2*os.Getpagesize()]
	for where, file := range damaged {
		path := filepath.Join(t.TempDir(), "damaged.db")
		must(t, os.WriteFile(path, file, 0o600))
		if VerifyStore(path) == nil {
			t.Errorf("damage to %s went unnoticed", where)
		}
	}
}

// commits returns how many transactions have been written, by the id in the newer root page.
func commits(t *testing.T, s *Store) int {
	file, err := os.ReadFile(s.path)
	must(t, err)
	const transactionAt = 16 + 48
	return int(max(binary.NativeEndian.Uint64(file[transactionAt:]), binary.NativeEndian.Uint64(file[os.Getpagesize()+transactionAt:])))
}

func TestBallotsSavedTogetherShareOneTransaction(t *testing.T) {
	const partitions = 500
	store := newStore(t)
	ballots := NewBallots(store)
	must(t, ballots.save(types.TopicSerial(2).Group(0), ballot{term: 9}))
	before := commits(t, store)

	ballots.writeMu.Lock() // as if a write were under way
	var saving sync.WaitGroup
	for p := range types.PartitionID(partitions) {
		saving.Go(func() {
			if err := ballots.save(types.TopicSerial(1).Group(p), ballot{term: uint64(p) + 1, voteTerm: 1, candidate: "candidate"}); err != nil {
				t.Error(err)
			}
		})
	}
	eventually(t, "all to queue", func() bool {
		ballots.mu.Lock()
		defer ballots.mu.Unlock()
		return ballots.next != nil && len(ballots.next.records) == partitions
	})
	ballots.writeMu.Unlock()
	saving.Wait()

	if n := commits(t, store) - before; n != 1 {
		t.Errorf("they took %d transactions", n)
	}
	if got, err := ballots.load(types.TopicSerial(1).Group(41)); err != nil || got != (ballot{term: 42, voteTerm: 1, candidate: "candidate"}) {
		t.Errorf("read back %+v, %v", got, err)
	}
	must(t, ballots.Forget(1))
	if left, err := store.bolt.FirstIndex(); err != nil || left != uint64(types.TopicSerial(2).Group(0)) {
		t.Errorf("after the first topic was forgotten, the first record is %x, %v", left, err)
	}
}

func FuzzStore(f *testing.F) {
	f.Add(ballot{voteTerm: 3, candidate: "1/a", generation: 2}.encode(1).Data, uint32(7), uint(0))
	f.Add(seal([]byte("the checkpoint"), 0), uint32(0), uint(150))
	f.Add(append(binary.NativeEndian.AppendUint32(make([]byte, 24), 80), make([]byte, 132)...), uint32(0), uint(600))
	f.Fuzz(func(t *testing.T, data []byte, sum uint32, bit uint) {
		checkSeal(t, data, sum, bit)
		checkRootPages(t, bytes.Clone(data), bit)
		if v, err := decodeBallot(&raft.Log{Term: uint64(sum), Data: data}); err == nil {
			if again, err := decodeBallot(v.encode(1)); err != nil || again != v {
				t.Fatalf("%+v came back as %+v, %v", v, again, err)
			}
		}
	})
}

func flip(b []byte, bit uint) { b[bit/8%uint(len(b))] ^= 1 << (bit % 8) }

func checkSeal(t *testing.T, data []byte, sum uint32, bit uint) {
	if inner, err := unseal(data, sum); err == nil && !bytes.Equal(seal(inner, sum), data) {
		t.Fatalf("%x was accepted as %x", data, inner)
	}
	sealed := seal(data, sum)
	if again, err := unseal(sealed, sum); err != nil || !bytes.Equal(again, data) {
		t.Fatalf("%x came back as %x, %v", data, again, err)
	}
	flip(sealed, bit)
	if _, err := unseal(sealed, sum); !errors.Is(err, errChecksum) {
		t.Fatalf("a flipped bit gave %v", err)
	}
}

// checkRootPages mends the checksums of a file's root pages, and then damages one.
func checkRootPages(t *testing.T, file []byte, bit uint) {
	const start, pageSizeAt, checksumAt, end = 16, 24, 72, 80
	var pageSize int
	if len(file) >= end {
		pageSize = int(binary.NativeEndian.Uint32(file[pageSizeAt:]))
	}
	whole := len(file) >= pageSize+end
	if whole {
		for _, page := range [][]byte{file, file[pageSize:]} {
			sum := fnv.New64a()
			sum.Write(page[start:checksumAt])
			binary.NativeEndian.PutUint64(page[checksumAt:], sum.Sum64())
		}
	}
	// Pages so small that they overlap may have spoilt each other's checksum.
	switch err := checkMetaPages(bytes.NewReader(file)); {
	case err == nil && !whole, err != nil && whole && pageSize >= end:
		t.Fatalf("%d bytes in pages of %d gave %v", len(file), pageSize, err)
	case err == nil:
		page := int(bit / (8 * (end - start)) % 2)
		if flip(file[page*pageSize:][start:end], bit); checkMetaPages(bytes.NewReader(file)) == nil {
			t.Fatalf("a flipped bit in root page %d went unnoticed", page)
		}
	}
}
