package nodecmd

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

func onlySegment(t *testing.T, partition string) string {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(partition, "*.log"))
	if err != nil || len(segments) != 1 {
		t.Fatalf("%s has the segments %v, want one: %v", partition, segments, err)
	}
	return segments[0]
}

func TestInspectPrintsWhatWasProduced(t *testing.T) {
	t.Parallel()
	_, n := stoppedNode(t)
	before := contents(t, n.Dir)
	partition := filepath.Join(n.Dir, "orders-0")
	for _, path := range []string{partition, onlySegment(t, partition)} {
		result := testcluster.Run(t, testcluster.NodeCommand(t, "inspect", path, "--records"))
		if result.ExitCode != 0 || !strings.Contains(result.Stdout, "Mouse") || !strings.Contains(result.Stdout, "Keyboard") {
			t.Error(result)
		}
	}

	result := testcluster.Run(t, testcluster.NodeCommand(t, "inspect", "--format", "json", partition))
	var last struct {
		NextOffset int `json:"next_offset"`
	}
	for line := range strings.Lines(result.Stdout) {
		if err := json.Unmarshal([]byte(line), &last); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
	if result.ExitCode != 0 || last.NextOffset != 2 || strings.Contains(result.Stdout, "Mouse") {
		t.Errorf("want entries up to offset 2, without their records, got %v", result)
	}
	if !maps.Equal(before, contents(t, n.Dir)) {
		t.Error("inspect changed the directory")
	}
}

func TestVerifyNamesTheDamagedFile(t *testing.T) {
	t.Parallel()
	_, n := stoppedNode(t)
	whole := contents(t, n.Dir)
	segment := onlySegment(t, filepath.Join(n.Dir, "orders-0"))
	write := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cut := func(content string) string { return content[:len(content)/2] }
	for path, damage := range map[string]func(string) string{
		segment:                           func(content string) string { return strings.Replace(content, "Mouse", "House", 1) },
		filepath.Join(n.Dir, "meta.json"): cut,
		filepath.Join(n.Dir, "orders-0", "replica.json"): cut,
		filepath.Join(n.Dir, "raft.db"):                  func(content string) string { return strings.Repeat("x", len(content)) },
		filepath.Join(n.Dir, "metadata.db"):              func(content string) string { return strings.ReplaceAll(content, "orders", "orderz") },
	} {
		write(path, damage(whole[path]))
		damaged := contents(t, n.Dir)
		result := testcluster.Run(t, testcluster.NodeCommand(t, "verify", n.Dir))
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, filepath.Base(path)) {
			t.Errorf("with %s damaged: %v", path, result)
		}
		if !maps.Equal(damaged, contents(t, n.Dir)) {
			t.Errorf("with %s damaged, verify changed the directory", path)
		}
		write(path, whole[path])
	}

	result := testcluster.Run(t, testcluster.NodeCommand(t, "verify", n.Dir, "--format", "json"))
	var verdict struct{ OK bool }
	if err := json.Unmarshal([]byte(result.Stdout), &verdict); err != nil || !verdict.OK || result.ExitCode != 0 {
		t.Errorf("with nothing damaged: %v\n%v", err, result)
	}
}

func TestVerifyRefusesARunningNode(t *testing.T) {
	t.Parallel()
	n := testcluster.Start(t, testcluster.Nodes(1)).Node(1)
	wantRefusal(t, testcluster.Run(t, testcluster.NodeCommand(t, "verify", n.Dir)), 1, n.Dir, "locked")
}
