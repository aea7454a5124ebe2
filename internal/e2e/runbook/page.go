package runbook

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

const dataDir = "/var/lib/highwater"

// Page is a runbook that a test is working through.
type Page struct {
	t        testing.TB
	path     string    // from the root of the source tree
	commands []command // those not yet run
	dir      string
	cluster  *testcluster.Cluster
	node     *testcluster.Node // whose machine the commands run on, or nil
	pairs    []string
}

// Open reads the page of a job in docs/runbooks. Give job as a literal, by which a test of this package finds the call.
func Open(t testing.TB, c *testcluster.Cluster, job string) *Page {
	t.Helper()
	p := &Page{t: t, path: "docs/runbooks/" + job + ".md", dir: t.TempDir(), cluster: c}
	text, err := os.ReadFile(filepath.Join(testcluster.Root(t), p.path))
	if err == nil {
		p.commands, err = parse(string(text))
	}
	if err != nil {
		t.Fatalf("%s: %v", p.path, err)
	}
	t.Cleanup(func() {
		if len(p.commands) > 0 && !t.Failed() && !t.Skipped() {
			t.Errorf("%s:%d: the test did not run `%s`", p.path, p.commands[0].line, p.commands[0].text)
		}
	})
	return p
}

// Dir returns the directory in which the commands run.
func (p *Page) Dir() string { return p.dir }

// Use points the commands that follow at another cluster.
func (p *Page) Use(c *testcluster.Cluster) { p.cluster, p.node = c, nil }

// On makes /var/lib/highwater this node's directory in the commands that follow.
func (p *Page) On(n *testcluster.Node) { p.node = n }

// Replace puts actual in the place of an example in the commands that follow. The latest call wins.
func (p *Page) Replace(example, actual string) {
	p.pairs = append([]string{example, actual}, p.pairs...)
}

// Run runs the next command, which must start with prefix and exit with 0.
func (p *Page) Run(prefix string) testcluster.Result {
	p.t.Helper()
	return p.Exits(0, prefix)
}

// Exits is Run for a command that must exit with this code.
func (p *Page) Exits(code int, prefix string) testcluster.Result {
	p.t.Helper()
	where, next := p.next(prefix)
	result := testcluster.Run(p.t, p.shell(next.text))
	if result.ExitCode != code {
		p.t.Fatalf("%s: `%s` should exit with %d: %v", where, next.text, code, result)
	}
	return result
}

// Until repeats the next command until it exits with 0 and prints each of the texts, on either
// stream and however its columns are padded. It is for a step that tells the operator to wait.
func (p *Page) Until(prefix string, texts ...string) (result testcluster.Result) {
	p.t.Helper()
	where, next := p.next(prefix)
	testcluster.Eventually(p.t, fmt.Sprintf("%s: `%s` to print %q", where, next.text, texts), func() error {
		result = testcluster.Run(p.t, p.shell(next.text))
		printed := strings.Join(strings.Fields(result.Stdout+" "+result.Stderr), " ")
		if result.ExitCode != 0 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(printed, text) }) {
			return fmt.Errorf("%v", result)
		}
		return nil
	})
	return result
}

// Serve starts node n with the next command, a `highwater-node run`, and waits until it is ready.
// It calls On. If an ini block precedes the command, n is a new node: its configuration file is a copy
// of the first node's, without `peers` and with the block's keys. Otherwise the file is n's own.
func (p *Page) Serve(n *testcluster.Node, prefix string) {
	p.t.Helper()
	p.On(n)
	path := filepath.Join(p.dir, fmt.Sprintf("node-%d.conf", n.ID))
	p.Replace(configFile, path)
	where, next := p.next(prefix)

	file := configOf(n.Command().Args)
	if next.keys != "" {
		file = configOf(p.cluster.Nodes()[0].Command().Args)
		delete(file, "peers")
		file["data-dir"] = n.Dir
		file.set(next.keys)
	}
	if !strings.Contains(next.text, "--config "+path) {
		p.t.Fatalf("%s: without --config %s, the node lacks a secured cluster's TLS and --auth", where, configFile)
	}
	testcluster.Must(p.t, os.WriteFile(path, []byte(file.text()), 0o600))

	n.StartWith(p.shell("exec " + next.text))
	n.WaitReady()
}

// next takes the next command, and returns its place in the page and the command with the test's names.
func (p *Page) next(prefix string) (where string, next command) {
	p.t.Helper()
	if len(p.commands) == 0 {
		p.t.Fatalf("%s has no more commands, but the test wants `%s`", p.path, prefix)
	}
	next, p.commands = p.commands[0], p.commands[1:]
	where = fmt.Sprintf("%s:%d", p.path, next.line)
	if !strings.HasPrefix(next.text, prefix) {
		p.t.Fatalf("%s: the next command is `%s`, but the test wants `%s`", where, next.text, prefix)
	}

	pairs := slices.Clone(p.pairs)
	if p.node != nil {
		pairs = append(pairs, dataDir, p.node.Dir)
	}
	for _, n := range p.cluster.Nodes() {
		host := fmt.Sprint("node", n.ID)
		pairs = append(pairs, host+":9092", n.Addr, host+":9192", n.PeerAddr, host+":9292", n.HTTPAddr)
	}
	for _, text := range []*string{&next.text, &next.keys} {
		var err error
		if *text, err = localize(*text, pairs); err != nil {
			p.t.Fatalf("%s: %v", where, err)
		}
	}
	return where, next
}

func (p *Page) shell(script string) *exec.Cmd {
	p.t.Helper()
	client := p.cluster.Command()
	path := []string{filepath.Dir(client.Path), filepath.Dir(testcluster.NodeCommand(p.t).Path), os.Getenv("PATH")}
	cmd := testcluster.Command("sh", "-euc", script)
	cmd.Dir, cmd.Env = p.dir, client.Env
	cmd.Env = append(cmd.Env, "PATH="+strings.Join(path, string(filepath.ListSeparator)))
	return cmd
}
