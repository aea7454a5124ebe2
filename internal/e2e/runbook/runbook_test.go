package runbook

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"highwater/internal/testcluster"
)

func TestEveryRunbookHasATest(t *testing.T) {
	tree := os.DirFS(testcluster.Root(t))
	call := regexp.MustCompile(`(?m)^[^/\n]*\brunbook\.Open\(.*"([\w-]+)"\)`)
	opened := map[string]bool{}
	err := fs.WalkDir(tree, "internal", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		for _, match := range call.FindAllSubmatch(source, -1) {
			opened[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	pages, err := fs.Glob(tree, "docs/runbooks/*.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages {
		if !opened[strings.TrimSuffix(path.Base(page), ".md")] {
			t.Errorf("no test runs the commands of %s; see package runbook", page)
		}
	}
}

// trial is a test whose failure is expected.
type trial struct {
	testing.TB
	failure string
	cleanup func()
}

func (t *trial) Cleanup(f func())                  { t.cleanup = f }
func (t *trial) Errorf(format string, args ...any) { t.failure += fmt.Sprintf(format, args...) }
func (t *trial) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func TestATestMustFollowItsPage(t *testing.T) {
	for want, use := range map[string]func(*Page){
		"the test did not run `highwater cluster status`":  func(*Page) {},
		"but the test wants `highwater cluster rebalance`": func(p *Page) { p.Run("highwater cluster rebalance") },
	} {
		test := &trial{TB: t}
		var running sync.WaitGroup
		running.Go(func() {
			use(Open(test, nil, "grow"))
			test.cleanup()
		})
		if running.Wait(); !strings.Contains(test.failure, want) {
			t.Errorf("the failure is %q, want %q", test.failure, want)
		}
	}
}

func TestParseFindsTheCommandsOfShellBlocks(t *testing.T) {
	page := strings.ReplaceAll("# Title\n'''sh\n# why\none\n\ntwo \\\n   --more\n'''\n'''\noutput\n'''\n1. Step\n   '''ini\n   # why\n   id = 4\n   '''\n   '''sh\n   three # how\n   four\n   '''\n", "'", "`")
	got, err := parse(page)
	if want := []command{{4, "one", ""}, {6, "two --more", ""}, {18, "three # how", "id = 4\n"}, {19, "four", ""}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	for page, want := range map[string]string{
		"prose\n":                "no command",
		"```sh\none\n":           "not closed",
		"```sh\none \\\n```\n":   "within a command",
		"```console\none\n```\n": "mark the block as sh",
	} {
		if _, err := parse(page); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("parse(%q) gave %v, want %q", page, err, want)
		}
	}
}

func TestFlagsBecomeAConfigurationFile(t *testing.T) {
	file := configOf(strings.Fields("highwater-node run --id 1 --auth --set a.b=1 --set a.b=x=2 --insecure"))
	file.set("id = 4\njoin = n:1\n")
	if got, want := file.text(), "a.b = x=2\nauth = true\nid = 4\ninsecure = true\njoin = n:1\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLocalizeKeepsCommandsInsideTheTest(t *testing.T) {
	pairs := []string{dataDir, "/tmp/n", "node1:9092", "127.0.0.1:20000"}
	const inside = "run /var/lib/highwater/a --brokers node1:9092 --at '2026-01-31 09:00' >/dev/null"
	got, err := localize(inside, pairs)
	if want := "run /tmp/n/a --brokers 127.0.0.1:20000 --at '2026-01-31 09:00' >/dev/null"; err != nil || got != want {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	for text, want := range map[string]string{
		"ls /srv/data":                        "/srv/data",
		"run --dir=~/data":                    "~/data",
		"run --brokers node1:9092,node7:9092": "node7:9092",
	} {
		if _, err := localize(text, pairs); err == nil || !strings.HasPrefix(err.Error(), want+" lies outside") {
			t.Errorf("localize(%q) gave %v, want it to refuse %s", text, err, want)
		}
	}
}
