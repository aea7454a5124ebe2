package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"highwater/internal/raftgroup"
)

func successor(l Label) Label {
	l.Generation++
	return l
}

func expectLog(t *testing.T, dir string, want bool) {
	t.Helper()
	if logs, _ := filepath.Glob(filepath.Join(dir, "*.log")); len(logs) > 0 != want {
		t.Fatalf("%s holds the logs %v", dir, logs)
	}
}

func TestASupersededReplicaWaitsForItsSuccessor(t *testing.T) {
	d := newDir(t)
	if _, err := d.Claim(successor(orders)); !errors.Is(err, raftgroup.ErrLostState) {
		t.Fatalf("a new generation took the old one's files: %v", err)
	}
	must(t, d.Supersede(orders))
	must(t, d.Supersede(orders)) // as after a crash
	path, err := d.Claim(successor(orders))
	must(t, err)
	expectLog(t, path, false)
	expectLog(t, d.superseded(orders), true)
	if kept, err := d.Superseded(); err != nil || !slices.Equal(kept, []Label{orders}) {
		t.Fatalf("it keeps %v, %v", kept, err)
	}
	must(t, d.DiscardSuperseded(orders))
	expectLog(t, d.superseded(orders), false)
}

func TestFilesThatNobodyVouchesForAreSetAside(t *testing.T) {
	d := newDir(t)
	must(t, os.WriteFile(filepath.Join(d.Path, orders.Name(), labelFile), []byte("{"), 0o600))
	if _, err := d.Claim(orders); !errors.Is(err, raftgroup.ErrLostState) {
		t.Fatalf("with a damaged label: %v", err)
	}
	must(t, d.Supersede(orders))
	expectLog(t, filepath.Join(d.Path, asideDir, "orders-0.1.0"), true)

	_, err := d.Claim(orders)
	must(t, err)
	if path, err := d.SetAside(orders); err != nil || filepath.Base(path) != "orders-0.1.0-2" {
		t.Fatalf("a second one of that name went to %q, %v", path, err)
	}
}

func TestOnlyTheSurvivorsFilesAreInherited(t *testing.T) {
	d, heir := newDir(t), successor(successor(orders))
	if err := d.Inherit(successor(orders), heir); !errors.Is(err, raftgroup.ErrLostState) {
		t.Fatalf("from another generation: %v", err)
	}
	must(t, d.Inherit(orders, heir))
	must(t, d.Inherit(orders, heir))
	path, err := d.Claim(heir)
	must(t, err)
	expectLog(t, path, true)
	must(t, os.RemoveAll(path))
	if err := d.Inherit(orders, heir); !errors.Is(err, raftgroup.ErrLostState) {
		t.Fatalf("from nothing: %v", err)
	}
}

func TestOpenExistingMakesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "typo")
	_, err := OpenExisting(path)
	expectError(t, err, "not a node's data directory")
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the directory is there: %v", err)
	}
}
