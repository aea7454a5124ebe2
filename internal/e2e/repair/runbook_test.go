package repair

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/e2e/runbook"
	"highwater/internal/testcluster"
)

func TestTheRunbookForADamagedReplica(t *testing.T) {
	l := start(t)
	l.create("orders", 3, smallSegments)
	page := runbook.Open(t, l.Cluster, "repair")
	l.disk(l.Node(1), "orders").flipRecord(10)
	if result := page.Run("highwater cluster scrub"); !strings.Contains(result.Stdout, "1 damaged, 1 repaired") {
		t.Fatal(result)
	}

	l.StopAll()
	l.flipEverywhere("orders", 32)
	l.StartAll()
	l.Run("", "consume", "orders", "--until-end", "--timeout", "1s") // which meets the damage
	page.Until("highwater topic describe", "no good copy of offset 32")
	page.Exits(1, "highwater cluster scrub")
	page.Exits(1, "highwater consume")
	saved, err := os.ReadFile(filepath.Join(page.Dir(), "before.json"))
	if testcluster.Must(t, err); strings.Count(string(saved), "\n") != 32 {
		t.Fatalf("it saved %s", saved)
	}
	page.Run("highwater topic trim")
	page.Run("highwater cluster scrub")
	l.awaitWhole("orders")
	l.expectRecords("orders", lines(33, records))
}

func TestTheRunbookForANewDisk(t *testing.T) {
	l := start(t)
	l.create("orders", 3, smallSegments)
	page := runbook.Open(t, l.Cluster, "replace-disk")
	page.Run("highwater cluster scrub")
	page.Run("highwater cluster status")
	n := l.Node(3)
	n.Stop()
	n.Wipe()
	page.Serve(n, "highwater-node run")
	page.Run("highwater cluster scrub")

	r := l.Describe("orders").Partitions[0].Replicas[2]
	if r.Role != admin.RoleFollower && r.Role != admin.RoleLeader || *r.LogEndOffset != records {
		t.Fatalf("the scrub has returned, and node 3 reports %+v", r)
	}
}
