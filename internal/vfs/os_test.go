package vfs

import (
	"bytes"
	"testing"
)

// The kernel makes a short write only on a full disk or after a signal, so its sequel is tested here.
func TestSkipResumesAtAnyByte(t *testing.T) {
	const all = "abcdef"
	for n := range len(all) + 1 {
		rest := skip([][]byte{[]byte("ab"), []byte("c"), []byte("def")}, n)
		if got := string(bytes.Join(rest, nil)); got != all[n:] || len(rest) > 0 && len(rest[0]) == 0 {
			t.Errorf("after %d bytes: %q", n, rest)
		}
	}
}
