package runbook

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

func TestTheREADMEsQuickStart(t *testing.T) {
	if _, err := exec.LookPath("make"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this needs make")
	}
	// A copy, since the commands write programs and data where they run.
	tree, dir := os.DirFS(testcluster.Root(t)), t.TempDir()
	for _, top := range []string{"README.md", "Makefile", "go.mod", "go.sum", "cmd", "consumer", "fsm", "internal", "partition", "transport"} {
		testcluster.Must(t, fs.WalkDir(tree, top, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || strings.HasSuffix(name, "_test.go"):
				return err
			case entry.IsDir() && slices.Contains([]string{"testdata", "node_modules"}, entry.Name()):
				return fs.SkipDir
			case entry.IsDir():
				return os.Mkdir(filepath.Join(dir, name), 0o755)
			}
			data, err := fs.ReadFile(tree, name)
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(dir, name), data, 0o644)
		}))
	}
	QuickStart(t, dir)
}
