package nodecmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func openDevDirWith(t *testing.T, record string) (*devDir, error) {
	t.Helper()
	path := t.TempDir()
	if err := os.WriteFile(filepath.Join(path, "dev.json"), []byte(record), 0o600); err != nil {
		t.Fatal(err)
	}
	return openDevDir(path)
}

func TestADevRecordOfTheFirstVersionOpens(t *testing.T) {
	dir, err := openDevDirWith(t, `{"format_version":1,"nodes":5,"secure":true}`)
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if dir.nodes != 5 || !dir.secure {
		t.Errorf("found %d nodes with secure=%v, want 5 secure ones", dir.nodes, dir.secure)
	}
}

func TestANewerDevRecordIsNotTakenForDamage(t *testing.T) {
	if _, err := openDevDirWith(t, `{"format_version":2,"nodes":[]}`); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v, want an error that names a newer release", err)
	}
}
