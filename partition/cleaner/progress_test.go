package cleaner

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"

	"highwater/internal/types"
	"highwater/internal/vfs/memfs"
)

func (f *fixture) flip(name string, position int64) {
	f.t.Helper()
	file, err := f.disk.OpenFile(filepath.Join(testDir, name), os.O_RDWR)
	f.must(err)
	defer file.Close()
	b := []byte{0}
	_, err = file.ReadAt(b, position)
	f.must(err)
	f.must(file.WriteAt(position, []byte{b[0] ^ 0x10}))
}

func TestProgressFormatIsPinned(t *testing.T) {
	const want = "4857434c01d804010a12d00f9293065a"
	if got := hex.EncodeToString(progress{300, []stretch{{5, 9, 1000}}}.encode()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestDamagedProgressOnlyCostsWork(t *testing.T) {
	start := newFixture(t)
	start.seal("a=1", "b=1", "a")
	start.clean()
	start.scope.TombstonesBefore = 3
	for position := range start.progress.Load().encode() {
		f := start.on(start.disk.Crash(0))
		f.flip(progressName, int64(position))
		if f.open(); f.Compacted(0) != 0 {
			t.Fatalf("with byte %d flipped, it is compacted up to %d", position, f.Compacted(0))
		}
		f.clean()
		f.want("1:b=1")
	}
}

func TestProgressBeyondTheLogIsForgottenForGood(t *testing.T) {
	f := newFixture(t)
	f.must(progress{compacted: 2}.write(f.disk, testDir))
	f.open()
	f.seal("a=1", "a=2")
	f = f.on(f.disk.Crash(0))
	f.clean()
	f.want("1:a=2")
}

func TestRewindOverwritesAFileThatItCannotRead(t *testing.T) {
	f := newFixture(t)
	f.seal("a=1", "a=2")
	f.clean()
	f.disk.SetHook(func(op memfs.Op) error {
		if op.Name == "read" {
			return syscall.EIO
		}
		return nil
	})
	f.must(Rewind(f.disk, testDir, 1))
	if got := f.on(f.disk.Crash(0)).Compacted(0); got > 1 {
		t.Errorf("it is still compacted up to %d", got)
	}
}

func TestManyStretchesDelayNoTombstoneByMuch(t *testing.T) {
	const passes = 10_000
	var p progress
	for i := range types.Offset(passes) {
		p.note(stretch{i, i + 1, types.Timestamp(i)})
	}
	for i := range types.Offset(passes) {
		s := p.within(i, i+1)
		if len(s) != 1 || s[0].since < types.Timestamp(i) || s[0].since > types.Timestamp(i+passes/10) {
			t.Fatalf("the tombstone of time %d is in %v", i, s)
		}
	}
	if len(p.tombstones) > maxStretches {
		t.Errorf("%d stretches", len(p.tombstones))
	}
}

func FuzzProgress(f *testing.F) {
	sample := progress{300, []stretch{{5, 9, 1000}, {9, 20, 2000}}}.encode()
	f.Add(sample[:len(sample)-crc32.Size])
	f.Fuzz(func(t *testing.T, b []byte) {
		p, err := decodeProgress(binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli)))
		if err != nil {
			return
		}
		if again, err := decodeProgress(p.encode()); err != nil || !reflect.DeepEqual(again, p) || !reflect.DeepEqual(p.within(0, p.compacted), p.tombstones) {
			t.Fatalf("%+v became %+v; error %v", p, again, err)
		}
	})
}
