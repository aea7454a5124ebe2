package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// onBoth holds memfs to what the real file system does, or tests on it would prove nothing.
func onBoth(t *testing.T, test func(t *testing.T, files vfs.FS, dir string)) {
	t.Run("os", func(t *testing.T) { test(t, vfs.OS, t.TempDir()) })
	t.Run("memfs", func(t *testing.T) { test(t, memfs.New(), "/") })
}

func TestFile(t *testing.T) {
	onBoth(t, func(t *testing.T, files vfs.FS, dir string) {
		path := filepath.Join(dir, "f")
		_, err := files.OpenFile(path, os.O_RDWR)
		wantError(t, err, fs.ErrNotExist)
		f, err := files.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
		must(t, err)
		_, err = files.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL)
		wantError(t, err, fs.ErrExist)

		must(t, f.WriteAt(2, []byte("ab"), nil, []byte("cdef")))
		must(t, f.WriteAt(3, []byte("X")))
		must(t, f.WriteAt(99))
		must(t, f.Truncate(6))
		must(t, f.Truncate(7))
		must(t, f.Sync())
		got := make([]byte, 10)
		n, err := f.ReadAt(got, 0)
		wantError(t, err, io.EOF)
		if size, err := f.Size(); string(got[:n]) != "\x00\x00aXcd\x00" || size != 7 || err != nil {
			t.Errorf("the file holds %q, and its size is %d, %v", got[:n], size, err)
		}

		reader, err := files.OpenFile(path, os.O_RDONLY)
		must(t, err)
		if reader.WriteAt(0, got, got) == nil || reader.Truncate(0) == nil {
			t.Error("a file open for reading was changed")
		}
		must(t, files.Remove(path))
		_, err = reader.ReadAt(got[:7], 0)
		must(t, errors.Join(err, reader.Close(), f.Close()))
		if f.WriteAt(0, got, got) == nil || f.Sync() == nil || f.Close() == nil {
			t.Error("a closed file still works")
		}
	})
}

func TestWriteOfMoreBuffersThanOneCallTakes(t *testing.T) {
	onBoth(t, func(t *testing.T, files vfs.FS, dir string) {
		var buffers [][]byte
		for i := range 3000 {
			buffers = append(buffers, bytes.Repeat([]byte{byte(i)}, i%7))
		}
		want, path := bytes.Join(buffers, nil), filepath.Join(dir, "f")
		f, err := files.OpenFile(path, os.O_RDWR|os.O_CREATE)
		must(t, err)
		must(t, errors.Join(f.WriteAt(0, buffers...), f.Close()))
		if got, err := vfs.ReadFile(files, path); err != nil || !bytes.Equal(got, want) || !bytes.Equal(bytes.Join(buffers, nil), want) {
			t.Errorf("read %d bytes, %v; want %d, and the buffers unchanged", len(got), err, len(want))
		}
	})
}

func TestDirectory(t *testing.T) {
	onBoth(t, func(t *testing.T, files vfs.FS, dir string) {
		at := func(path string) string { return filepath.Join(dir, path) }
		wantError(t, files.Mkdir(at("d/e")), fs.ErrNotExist)
		must(t, files.Mkdir(at("d")))
		wantError(t, files.Mkdir(at("d")), fs.ErrExist)
		for _, name := range []string{"d/c", "d/a", "d/bb"} {
			must(t, vfs.WriteFileAtomic(files, at(name), []byte(name)))
		}
		must(t, files.Rename(at("d/bb"), at("d/a")))
		wantError(t, files.Rename(at("d/bb"), at("d/a")), fs.ErrNotExist)
		wantError(t, files.Remove(at("d/bb")), fs.ErrNotExist)
		if files.Remove(at("d")) == nil {
			t.Error("a directory with files was removed")
		}
		must(t, files.Mkdir(at("trash")))
		must(t, files.Rename(at("d"), at("trash/d")))
		must(t, files.SyncDir(at("trash")))

		if names, err := files.ReadDir(at("trash/d")); err != nil || !slices.Equal(names, []string{"a", "c"}) {
			t.Errorf("ReadDir: %v, %v", names, err)
		}
		if info, err := files.Stat(at("trash/d/a")); err != nil || info != (vfs.Info{Size: 4}) {
			t.Errorf("Stat of a file: %+v, %v", info, err)
		}
		if info, err := files.Stat(at("trash")); err != nil || !info.IsDir {
			t.Errorf("Stat of a directory: %+v, %v", info, err)
		}
		_, err := files.ReadDir(at("d"))
		wantError(t, err, fs.ErrNotExist)
	})
}

func TestWriteFileAtomicLeavesOldOrNew(t *testing.T) {
	before, after := bytes.Repeat([]byte("old"), 50), bytes.Repeat([]byte("new"), 40)
	for failing := range 6 {
		files := memfs.New()
		must(t, vfs.WriteFileAtomic(files, "f", before))
		check := func(allowed ...[]byte) {
			for seed := range uint64(50) {
				got, err := vfs.ReadFile(files.Crash(seed), "f")
				if err != nil || !slices.ContainsFunc(allowed, func(b []byte) bool { return bytes.Equal(b, got) }) {
					t.Fatalf("call %d fails, seed %d: the file holds %q, %v", failing, seed, got, err)
				}
			}
		}
		calls := 0
		files.SetHook(func(memfs.Op) error {
			check(before, after)
			if calls++; calls == failing {
				return io.ErrShortWrite
			}
			return nil
		})
		if err := vfs.WriteFileAtomic(files, "f", after); failing == 0 {
			must(t, err)
			check(after)
		} else {
			wantError(t, err, io.ErrShortWrite)
			check(before, after)
		}
		if names, _ := files.ReadDir("/"); len(names) != 1 || files.OpenFiles() != 0 {
			t.Errorf("call %d fails: left %v, and %d open files", failing, names, files.OpenFiles())
		}
	}
}
