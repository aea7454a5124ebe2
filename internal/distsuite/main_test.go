package distsuite

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"highwater/internal/e2e/runbook"
	"highwater/internal/testcluster"
)

// version is tagged in the tests' clones.
const version = "1.98.76"

const (
	archiveName = "highwater-" + version + "-" + runtime.GOOS + "-" + runtime.GOARCH
	debName     = "highwater_" + version + "_" + runtime.GOARCH + ".deb"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func TestRelease(t *testing.T) {
	first := clone(t)
	dist := makeDist(t, first, "umask 022")
	t.Run("is the same from another clone", func(t *testing.T) {
		again := makeDist(t, clone(t), "umask 077; export TZ=Asia/Tokyo LC_ALL=C")
		if got, want := read(t, again, "SHA256SUMS"), read(t, dist, "SHA256SUMS"); got != want {
			t.Errorf("the second build has\n%sand the first\n%s", got, want)
		}
	})
	t.Run("has checksums", func(t *testing.T) {
		need(t, "shasum")
		contains(t, sh(t, dist, "shasum -a 256 -c SHA256SUMS"), archiveName+".tar.gz: OK")
	})
	t.Run("archive", func(t *testing.T) { testArchive(t, dist) })
	t.Run("Debian package", func(t *testing.T) { testDebian(t, dist) })
	t.Run("Compose file", func(t *testing.T) { testCompose(t, dist, filepath.Join(first, "docs", "docker")) })
}

func TestAFreshCloneRunsTheQuickStart(t *testing.T) {
	t.Setenv("GOFLAGS", "-buildvcs=auto") // Go's default, without which the tag gives no version
	dir := clone(t)
	runbook.QuickStart(t, dir)
	contains(t, sh(t, dir, "bin/highwater --version"), "version "+version+"\n")
	if changed := sh(t, dir, "git status --porcelain"); changed != "" {
		t.Errorf("the quick start left files that Git sees:\n%s", changed)
	}
}

func clone(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	sh(t, dir, `git clone --quiet --no-tags "file://$1" . && git tag "v$2"`, testcluster.Root(t), version)
	return dir
}

func makeDist(t *testing.T, clone, setUp string) string {
	t.Helper()
	sh(t, clone, setUp+"; make dist TARGETS="+runtime.GOOS+"/"+runtime.GOARCH)
	return filepath.Join(clone, "dist")
}

// sh runs a script that must succeed, for as long as a build takes, and returns all its output.
func sh(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := testcluster.Command("sh", append([]string{"-euc", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "HIGHWATER_PROFILE=none")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("`%s`: %v\n%s", script, err, out)
	}
	return string(out)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	testcluster.Must(t, err)
	return string(text)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.2000s", part, text)
		}
	}
}

// cannot skips the test, except in CI.
func cannot(t *testing.T, why ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why...)
	}
	t.Skip(why...)
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			cannot(t, "this needs "+program)
		}
	}
}

// A client returns the command that runs highwater with these arguments.
type client func(args ...string) *exec.Cmd

func (c client) run(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	cmd := c(args...)
	cmd.Stdin = strings.NewReader(stdin)
	result := testcluster.Run(t, cmd)
	if result.ExitCode != 0 {
		t.Fatalf("highwater %q: %v", args, result)
	}
	return result.Stdout
}

const records = "first\nsecond\n"

func (c client) produceAndConsume(t *testing.T, replicas int) {
	t.Helper()
	c.run(t, "", "topic", "create", "orders", "--replicas", fmt.Sprint(replicas))
	c.run(t, records, "produce", "orders")
	c.consume(t)
}

func (c client) consume(t *testing.T) {
	t.Helper()
	if got := c.run(t, "", "consume", "orders", "--until-end"); got != records {
		t.Errorf("consumed %q, want %q", got, records)
	}
}

// awaitReady waits for a node's line in its log.
func awaitReady(node *testcluster.Process) { node.WaitFor(" ready: ") }

func stop(t *testing.T, p *testcluster.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	if result := p.Wait(); result.ExitCode != 0 {
		t.Errorf("after SIGTERM: %v", result)
	}
}
