package compat

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"highwater/internal/testcluster"
)

type match struct {
	pkg    string
	groups []string
}

// inSource searches the Go files under some directories, tests excepted, for what no package exports.
func inSource(t *testing.T, expression string, dirs ...string) (found []match) {
	tree, pattern := os.DirFS(testcluster.Root(t)), regexp.MustCompile(expression)
	for _, dir := range dirs {
		testcluster.Must(t, fs.WalkDir(tree, dir, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			source, err := fs.ReadFile(tree, name)
			for _, m := range pattern.FindAllStringSubmatch(string(source), -1) {
				found = append(found, match{path.Dir(name), m[1:]})
			}
			return err
		}))
	}
	if len(found) == 0 {
		t.Fatalf("nothing in %v matches %s", dirs, expression)
	}
	return found
}

// formats lists the versions of the stored formats, and the protocol, which covers all that is added within one.
func formats(t *testing.T) (versions []string) {
	const constant = `(?m)^(?:const |\t)((?:format|record|checkpoint|seal|progress)Version|NewestProtocol)[ \w.]* = (\d+)`
	for _, m := range inSource(t, constant, "consumer", "fsm", "internal", "partition", "transport") {
		versions = append(versions, m.pkg+" "+strings.Join(m.groups, " "))
	}
	slices.Sort(versions)
	return versions
}

func TestTheNewestFixtureHasThePresentFormats(t *testing.T) {
	all := fixtures(t)
	if diff := cmp.Diff(readLines(t, all[len(all)-1], "formats.txt"), formats(t)); diff != "" {
		t.Errorf("a format has changed; add a fixture as docs/compatibility.md says (-fixture +code):\n%s", diff)
	}
}
