package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

var topLevel = []string{
	"cmd", "partition", "fsm", "consumer", "transport", "jepsen", "internal", "docs",
	"go.mod", "go.sum", "Makefile", "Vagrantfile", "README.md", "LICENSE", ".ci", ".gitignore", ".golangci.yml",
}

// layers lists packages from the top down. One may import those of its own layer and below.
// An entry covers the packages under it, unless a longer entry does.
var layers = [][]string{
	{"jepsen", "docs", "internal/e2e", "internal/clientsuite", "internal/consolesuite", "internal/distsuite", "internal/bench", "internal/testcluster"},
	{"internal/dist"},
	{"cmd", "internal/reference"},
	{"internal/nodecmd", "internal/clientcmd"},
	{"internal/node", "internal/inspect"},
	{"internal/kafka", "internal/console", "internal/metrics"},
	{"internal/monitor"},
	{"consumer", "internal/transaction"},
	{"internal/coordination"},
	{"internal/cluster"},
	{"partition", "internal/datadir"},
	{"internal/raftgroup"},
	{"fsm", "transport", "partition/seglog"},
	{"internal"},
}

// forbidden lists what the packages under a directory must not import, and why.
var forbidden = []struct {
	under   string
	imports []string
	because string
}{
	{"fsm", []string{"os", "net", "syscall", "math/rand", "crypto/rand", "highwater/internal/vfs", "highwater/transport", "highwater/partition"},
		"a state machine must give the same result on every replica"},
	{"internal/clientcmd", []string{"github.com/hashicorp/raft", "highwater/internal/node", "highwater/internal/kafka", "highwater/internal/cluster", "highwater/partition", "highwater/consumer"},
		"the client knows a node only by its protocol"},
	{"partition/seglog", []string{"io/ioutil", "highwater/fsm", "highwater/transport"},
		"the log stores bytes, through internal/vfs"},
}

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

func layerOf(pkg string) int {
	found, longest := -1, 0
	for i, layer := range layers {
		for _, entry := range layer {
			if within(pkg, entry) && len(entry) > longest {
				found, longest = i, len(entry)
			}
		}
	}
	return found
}

// walk visits the project's own files, by their path from the root.
func walk(t *testing.T, visit func(name string) error) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			return visit(name)
		case name != "." && entry.Name()[0] == '.', name == "bin", name == "dist", entry.Name() == "node_modules", entry.Name() == "testdata":
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// sources returns the imports of each Go file that is not a test, by its path from the root.
func sources(t *testing.T) map[string][]string {
	t.Helper()
	files := map[string][]string{}
	walk(t, func(name string) error {
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files[name] = nil
		for _, spec := range file.Imports {
			files[name] = append(files[name], strings.Trim(spec.Path.Value, `"`))
		}
		return nil
	})
	if len(files) == 0 {
		t.Fatal("found no source file")
	}
	return files
}

func TestImportsPointDown(t *testing.T) {
	for file, imports := range sources(t) {
		pkg := path.Dir(file)
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer", file)
		}
		for _, imported := range imports {
			if own, ok := strings.CutPrefix(imported, "highwater/"); ok && layerOf(own) < layerOf(pkg) {
				t.Errorf("%s imports %s, which lies above it; if the package is new, give it a place in layers", file, own)
			}
			for _, rule := range forbidden {
				if within(pkg, rule.under) && slices.ContainsFunc(rule.imports, func(dir string) bool { return within(imported, dir) }) {
					t.Errorf("%s imports %s, but %s", file, imported, rule.because)
				}
			}
		}
	}
}

// It asks Git, so that a file which someone merely keeps in the work tree fails nothing.
func TestTopLevelIsFixed(t *testing.T) {
	tracked, err := exec.CommandContext(t.Context(), "git", "-C", root, "ls-files", "-z").Output()
	if err != nil || len(tracked) == 0 {
		if os.Getenv("CI") == "true" {
			t.Fatalf("git lists no files: %v", err)
		}
		t.Skipf("this needs git and a clone: %v", err)
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(tracked), "\x00"), "\x00") {
		if top, _, _ := strings.Cut(name, "/"); !slices.Contains(topLevel, top) {
			t.Errorf("%s adds to the top level; put it under internal or docs", name)
		}
	}
}
