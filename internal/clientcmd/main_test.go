package clientcmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"highwater/internal/cmdline"
	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

// shell runs the real client against a real cluster, on behalf of one test.
type shell struct {
	*testing.T
	cluster *testcluster.Cluster
}

func startShell(t *testing.T, opts ...testcluster.Option) shell {
	return shell{t, testcluster.Start(t, opts...)}
}

// subtest shares the cluster, whose start costs more than most subtests.
func (s shell) subtest(name string, test func(shell)) {
	s.Run(name, func(t *testing.T) { test(shell{t, s.cluster}) })
}

func (s shell) run(stdin, line string) testcluster.Result {
	s.Helper()
	cmd := s.cluster.Command(strings.Fields(line)...)
	cmd.Stdin = strings.NewReader(stdin)
	return testcluster.Run(s.T, cmd)
}

func (s shell) spawn(line string) *testcluster.Process {
	return testcluster.Spawn(s.T, s.cluster.Command(strings.Fields(line)...))
}

// spawnFed returns the process and its stdin.
func (s shell) spawnFed(line string) (*testcluster.Process, io.WriteCloser) {
	cmd := s.cluster.Command(strings.Fields(line)...)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		s.Fatal(err)
	}
	return testcluster.Spawn(s.T, cmd), stdin
}

// ends checks a result's exit code, and that its stderr holds each of the texts.
func (s shell) ends(result testcluster.Result, code int, texts ...string) testcluster.Result {
	s.Helper()
	if result.ExitCode != code {
		s.Fatalf("want exit code %d, got %.2000v", code, result)
	}
	holds(s.T, result.Stderr, texts...)
	return result
}

// ok returns the stdout of a command that must succeed.
func (s shell) ok(line string) string {
	s.Helper()
	return s.ends(s.run("", line), 0).Stdout
}

func (s shell) feed(stdin, line string, texts ...string) {
	s.Helper()
	s.ends(s.run(stdin, line), 0, texts...)
}

func (s shell) fails(stdin, line string, texts ...string) string {
	s.Helper()
	return s.ends(s.run(stdin, line), 1, texts...).Stderr
}

func (s shell) prints(line, want string) {
	s.Helper()
	if got := s.ok(line); got != want {
		s.Fatalf("%s printed %d bytes: %.500q\nwant %d bytes: %.500q", line, len(got), got, len(want), want)
	}
}

func (s shell) decode(line string, into any) {
	s.Helper()
	if err := json.Unmarshal([]byte(s.ok(line+" --format json")), into); err != nil {
		s.Fatalf("%s: %v", line, err)
	}
}

// shows waits until a command's output holds each of the texts, however its columns are padded.
func (s shell) shows(line string, texts ...string) {
	s.Helper()
	testcluster.Eventually(s.T, line, func() error {
		result := s.run("", line)
		for _, text := range texts {
			if !strings.Contains(strings.Join(strings.Fields(result.Stdout), " "), text) {
				return fmt.Errorf("no %q in %v", text, result)
			}
		}
		return nil
	})
}

func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%.2000s", part, text)
		}
	}
}

// numbers returns the lines from first to last.
func numbers(first, last int) string {
	var out strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintln(&out, n)
	}
	return out.String()
}

// runHere runs the program in the test's process, for command lines that reach no cluster.
func runHere(words ...string) testcluster.Result {
	var stdout, stderr bytes.Buffer
	app := App()
	app.Reader, app.Writer, app.ErrWriter = strings.NewReader(""), &stdout, &stderr
	code := cmdline.Main(app, append([]string{"highwater"}, words...))
	return testcluster.Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: code}
}
