package memfs

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"highwater/internal/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sectors(letters string) (b []byte) {
	for _, letter := range []byte(letters) {
		b = append(b, bytes.Repeat([]byte{letter}, sectorSize)...)
	}
	return b
}

// contents is the inverse of sectors, with 0 for zeros and ? for garbage.
func contents(t *testing.T) func(*FS) string {
	return func(m *FS) (letters string) {
		data, err := vfs.ReadFile(m, "f")
		must(t, err)
		for sector := range slices.Chunk(data, sectorSize) {
			switch {
			case bytes.Count(sector, sector[:1]) != sectorSize:
				letters += "?"
			case sector[0] == 0:
				letters += "0"
			default:
				letters += string(sector[:1])
			}
		}
		return letters
	}
}

// wantOutcomes checks that crashes give each of the outcomes, and no other.
func wantOutcomes(t *testing.T, m *FS, describe func(*FS) string, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(1000) {
		outcome := describe(m.Crash(seed))
		if seen[outcome] = true; describe(m.Crash(seed)) != outcome {
			t.Fatalf("seed %d gives two outcomes", seed)
		}
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Errorf("outcomes %q, want %q", got, want)
	}
}

func withSyncedFile(t *testing.T, letters string) (*FS, vfs.File) {
	m := New()
	must(t, vfs.WriteFileAtomic(m, "f", sectors(letters)))
	f, err := m.OpenFile("f", os.O_RDWR)
	must(t, err)
	return m, f
}

func TestUnsyncedSectorsSurviveInAnyOrder(t *testing.T) {
	m, f := withSyncedFile(t, "a")
	must(t, f.WriteAt(sectorSize, sectors("bc")))
	wantOutcomes(t, m, contents(t), "a", "ab", "abc", "a0c", "ab0", "a00", "a?c", "ab?", "a??")
	must(t, f.Sync())
	wantOutcomes(t, m, contents(t), "abc")
}

func TestUnsyncedTruncationMayBeLostUnderALaterWrite(t *testing.T) {
	m, f := withSyncedFile(t, "abc")
	must(t, f.Truncate(sectorSize))
	must(t, f.WriteAt(0, sectors("x")))
	wantOutcomes(t, m, contents(t), "abc", "xbc", "a", "x")
}

func TestWriteOfAFailedSyncStaysReadableButIsNeverWritten(t *testing.T) {
	m, f := withSyncedFile(t, "a")
	must(t, f.WriteAt(sectorSize, sectors("b")))
	m.SetHook(func(Op) error { return syscall.EIO })
	if err := f.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("Sync: %v", err)
	}
	m.SetHook(nil)
	must(t, f.Sync())
	if got := contents(t)(m); got != "ab" {
		t.Errorf("readers see %q", got)
	}
	wantOutcomes(t, m, contents(t), "a0")
}

func TestNamesNeedTheirDirectorySynced(t *testing.T) {
	names := func(m *FS) string {
		list, err := m.ReadDir("/")
		must(t, err)
		return strings.Join(list, "")
	}
	m, _ := withSyncedFile(t, "a")
	must(t, m.Rename("f", "g"))
	f, err := m.OpenFile("h", os.O_RDWR|os.O_CREATE)
	must(t, err)
	must(t, f.Sync())
	wantOutcomes(t, m, names, "f", "g", "fh", "gh")
	must(t, m.SyncDir("/"))
	must(t, m.Remove("g"))
	wantOutcomes(t, m, names, "gh", "h")
}
