package runbook

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"highwater/internal/testcluster"
)

var (
	startsDev = regexp.MustCompile(`^[^#]*node dev\b`)
	echoed    = regexp.MustCompile(`^echo '(?:\w+:)?([^']+)' \|.* produce `) // the value, without its key
)

// QuickStart runs the quick start of the README in dir, a source tree of the test's own, and checks
// that what it produces is consumed. The commands run as written, except that the cluster takes free
// ports, and `make test` does not run itself.
func QuickStart(t *testing.T, dir string) {
	t.Helper()
	commands, err := quickStart(dir)
	if err != nil {
		t.Fatalf("README.md: %v", err)
	}
	port := testcluster.Ports(t)
	shell := func(script string) *exec.Cmd {
		cmd := testcluster.Command("sh", "-euc", script)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "HIGHWATER_PROFILE=none", "HIGHWATER_BROKERS="+testcluster.Address(port))
		return cmd
	}

	var dev *testcluster.Process
	var produced, consumed string
	for _, c := range commands {
		if _, err := localize(c.text, nil); err != nil {
			t.Fatalf("README.md:%d: %v", c.line, err)
		}
		if strings.HasPrefix(c.text, "make test") {
			continue
		}
		if startsDev.MatchString(c.text) {
			dev = testcluster.Spawn(t, shell(startsDev.ReplaceAllString(c.text, fmt.Sprint("exec $0 --port ", port))))
			dev.WaitFor("Ctrl-C")
			continue
		}
		// A first build may take longer than testcluster.Run waits.
		out, err := shell(c.text).CombinedOutput()
		if err != nil {
			t.Fatalf("README.md:%d: `%s`: %v\n%s", c.line, c.text, err, out)
		}
		if value := echoed.FindStringSubmatch(c.text); value != nil {
			produced = value[1]
		} else if strings.Contains(c.text, " consume ") {
			consumed += string(out)
		}
	}
	if dev == nil || produced == "" || !strings.Contains(consumed, produced) {
		t.Fatalf("the quick start should start a cluster, and consume what it produced, %q, but consumed %q", produced, consumed)
	}
	dev.Signal(syscall.SIGINT)
	if result := dev.Wait(); result.ExitCode != 0 {
		t.Errorf("after Ctrl-C: %v", result)
	}
}

// quickStart returns the commands that come before any other section.
func quickStart(dir string) ([]command, error) {
	readme, err := os.ReadFile(filepath.Join(dir, "README.md"))
	if err != nil {
		return nil, err
	}
	start, _, _ := strings.Cut(strings.Replace(string(readme), "\n## Quick start\n", "\n\n", 1), "\n## ")
	return parse(start)
}
