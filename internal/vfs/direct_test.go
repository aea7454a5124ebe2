package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"highwater/internal/vfs"
)

func TestDirectReadsAndWritesAnyBytesAtAnyPlace(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	source := rand.NewChaCha8([32]byte{seed})
	random := rand.New(source)
	size := func() int {
		return []int{0, 1, 4096, 128 << 10, 2 << 20}[random.IntN(5)] + random.IntN(2)*random.IntN(9000)
	}
	path := filepath.Join(t.TempDir(), "file")
	f, err := vfs.Direct.OpenFile(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()

	var want []byte
	for range 40 {
		position := max(0, len(want)-size())
		buffers := make([][]byte, 1+random.IntN(3))
		for i := range buffers {
			buffers[i] = make([]byte, size())
			_, _ = source.Read(buffers[i]) // it never fails
		}
		written := bytes.Join(buffers, nil)
		if err := f.WriteAt(int64(position), buffers...); err != nil {
			t.Fatal(err)
		}
		want = append(want, written[copy(want[position:], written):]...)

		position, got := max(0, len(want)-size()-size()), make([]byte, size())
		n, err := f.ReadAt(got, int64(position))
		rest := want[position:]
		if n != min(len(got), len(rest)) || !bytes.Equal(got[:n], rest[:n]) || n < len(got) && !errors.Is(err, io.EOF) || n == len(got) && err != nil {
			t.Fatalf("a read of %d bytes at %d of %d gave %d, %v", len(got), position, len(want), n, err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("the file has %d bytes, want %d others: %v", len(got), len(want), err)
	}
}
