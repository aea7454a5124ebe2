package scratch

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAbandonedDirectoriesAreRemoved(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("TMPDIR", parent)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	alive, err := New()
	must(err)
	crashed, err := New()
	must(err)
	must(crashed.owner.Close())
	unmarked, other := filepath.Join(parent, prefix+"of-the-user"), filepath.Join(parent, "other")
	must(os.Mkdir(unmarked, 0o700))
	must(os.Mkdir(other, 0o700))
	must(os.WriteFile(filepath.Join(other, ownerName), nil, 0o600))
	must(os.Symlink(other, filepath.Join(parent, prefix+"link")))

	next, err := New()
	must(err)
	must(next.Remove())
	for path, want := range map[string]bool{alive.Path: true, unmarked: true, filepath.Join(other, ownerName): true, crashed.Path: false, next.Path: false} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: want it to exist: %v, got %v", path, want, err)
		}
	}
	must(alive.Remove())
}
