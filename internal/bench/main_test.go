package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"highwater/internal/bench/report"
	"highwater/internal/cmdline"
	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func runHere(words ...string) testcluster.Result {
	var stdout, stderr bytes.Buffer
	a := app()
	a.Writer, a.ErrWriter = &stdout, &stderr
	code := cmdline.Main(a, append([]string{"bench", "run"}, words...))
	return testcluster.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: code}
}

// measure runs the program at a tiny scale, and checks that it leaves no data behind.
func measure(t *testing.T, wantCode int, words ...string) report.Report {
	t.Helper()
	dir, out := t.TempDir(), t.TempDir()
	result := runHere(append(words, "--scale", "0.004", "--pause", "0s", "--dir", dir, "--out", out)...)
	if result.ExitCode != wantCode {
		t.Fatal(result)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	var r report.Report
	if text, err := os.ReadFile(filepath.Join(out, "bench.json")); err != nil || json.Unmarshal(text, &r) != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return r
}

func nodeProgram(t *testing.T) string { return testcluster.NodeCommand(t).Path }

func TestWrongUsage(t *testing.T) {
	for line, want := range map[string]string{
		"--rows bulk-2":                  "choose from bulk-1, txn-1",
		"--systems highwater,":           `has no ""`,
		"--scale 2":                      "at most 1",
		"--scale NaN":                    "above 0",
		"--rounds 0":                     "at least 1",
		"--kafka-pids 1,2,3":             "needs --kafka",
		"--kafka a:1 --kafka-pids 1,two": "process ids",
	} {
		if got := runHere(strings.Fields(line)...); got.ExitCode != 2 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: want exit code 2 and %q, got %v", line, want, got)
		}
	}
}

func TestEveryTargetRefersToWhatIsRun(t *testing.T) {
	for _, r := range table() {
		if slices.Contains(r.Systems, disk) != (r.onDisk != nil) {
			t.Errorf("%s has the disk among its systems, or a way to measure it, but not both", r.Name)
		}
		for _, target := range r.Targets {
			for _, source := range []report.Source{target.Of, target.Over} {
				from := r
				if source.Row != "" {
					from = tableRow(source.Row)
				}
				if source != (report.Source{}) && (!slices.Contains(from.Systems, source.System) || !slices.Contains(from.Metrics, source.Metric)) {
					t.Errorf("%s: %s does not show %+v", r.Name, from.Name, source)
				}
			}
		}
	}
}

func TestRowsOnHighwater(t *testing.T) {
	r := measure(t, 0, "--node", nodeProgram(t), "--systems", "highwater,disk,kafka", "--rounds", "1",
		"--rows", "txn-1,tls,bulk-12,wait-1,latency,read,idle,observed,kill-10,term,start,overload,scale-records")
	for _, row := range r.Rows {
		if first := tableRow(row.Name).Metrics[0]; row.Cells[0].Figures[first].Rounds != 1 {
			t.Errorf("%s has no %s: %+v", row.Name, first, row.Cells[0])
		}
		for _, target := range row.Targets {
			if ofPeer := strings.Contains(target.Text, kafka) || strings.Contains(target.Text, jetStream); ofPeer != (target.Verdict == report.NotRun) {
				t.Errorf("%s: %+v", row.Name, target)
			}
		}
	}
	if r.Absent[kafka] == "" {
		t.Errorf("the report does not say why Kafka was not run: %v", r.Absent)
	}
}

// A Highwater cluster stands in for Kafka, of which only the protocol is used.
func TestSystemsTakeTurns(t *testing.T) {
	peer := testcluster.Start(t)
	r := measure(t, 0, "--rows", "bulk-1", "--systems", "kafka,disk", "--rounds", "2", "--kafka", peer.Node(1).Addr, "--kafka-warm-up", "0s")
	var order []string
	for _, run := range r.Runs {
		order = append(order, run.System)
		if _, made := run.Figures[memory]; made {
			t.Errorf("without pids, %+v", run)
		}
	}
	if want := []string{kafka, disk, disk, kafka}; !slices.Equal(order, want) {
		t.Errorf("got %v, want %v", order, want)
	}
	testcluster.Eventually(t, "the topics to be deleted", func() error {
		if left := peer.Run("", "topic", "list"); left.ExitCode != 0 || strings.Contains(left.Stdout, "bench-") {
			return errors.New(left.Stdout + left.Stderr)
		}
		return nil
	})
}

func TestAFailedRunIsReported(t *testing.T) {
	r := measure(t, 1, "--node", nodeProgram(t), "--set", "no.such=1", "--rows", "wait-1", "--systems", "highwater,disk", "--rounds", "1")
	if r.Rows[0].Verdict != report.Failed || !strings.Contains(r.Runs[0].Error, "no.such") || r.Runs[1].Figures[p50] <= 0 {
		t.Errorf("got %+v", r)
	}
}

func TestJetStream(t *testing.T) {
	server := filepath.Join(t.TempDir(), "nats-server")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", server, "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	r := measure(t, 0, "--nats-server", server, "--rows", "bulk-12", "--systems", "jetstream,jetstream-fsync", "--rounds", "1")
	if len(r.Runs) != 2 || r.Runs[0].Figures[mbPerSecond] <= 0 || r.Runs[1].Figures[mbPerSecond] <= 0 {
		t.Errorf("got %+v", r.Runs)
	}
}
