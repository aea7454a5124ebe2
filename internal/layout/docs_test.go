package layout

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, pattern ...string) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(root, filepath.Join(pattern...)))
	var all strings.Builder
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all.Write(text)
	}
	return all.String()
}

func TestThePromisesNameTestsThatExist(t *testing.T) {
	rows := regexp.MustCompile("(?m)^\\| `([a-z0-9/]+)` \\|(.*)$").FindAllStringSubmatch(read(t, "docs", "promises.md"), -1)
	if len(rows) == 0 {
		t.Fatal("docs/promises.md names no test")
	}
	for _, row := range rows {
		tests := read(t, row[1], "*_test.go")
		for _, name := range regexp.MustCompile(`Test\w+`).FindAllString(row[2], -1) {
			if !strings.Contains(tests, "func "+name+"(") {
				t.Errorf("%s has no %s", row[1], name)
			}
		}
	}
}

// texts returns the files of the tree whose names end in one of the suffixes, by their path from the root.
func texts(t *testing.T, suffixes ...string) map[string]string {
	t.Helper()
	found := map[string]string{}
	walk(t, func(name string) error {
		if !slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			return nil
		}
		text, err := fs.ReadFile(os.DirFS(root), name)
		found[name] = string(text)
		return err
	})
	if len(found) == 0 {
		t.Fatalf("no file ends in %q", suffixes)
	}
	return found
}

// manual returns the README and the pages under docs.
func manual(t *testing.T) map[string]string {
	t.Helper()
	pages := texts(t, ".md")
	maps.DeleteFunc(pages, func(name, _ string) bool { return name != "README.md" && !within(name, "docs") })
	return pages
}

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	link        = regexp.MustCompile(`\]\(([^): ]+)[) ]`) // a colon marks a link to another site
	citation    = regexp.MustCompile(`docs/[\w/-]+\.md(#[\w-]+)?`)
)

// resolves reports whether a file exists, and has the heading that follows any "#", as GitHub names it.
func resolves(pages map[string]string, target string) bool {
	file, anchor, _ := strings.Cut(target, "#")
	if anchor == "" {
		_, err := os.Stat(filepath.Join(root, file))
		return err == nil
	}
	return slices.ContainsFunc(heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(pages[file], ""), -1), func(h []string) bool {
		return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
	})
}

func TestTheManualsLinksResolveAndReachEveryPage(t *testing.T) {
	pages := manual(t)
	reached := map[string]bool{"README.md": true}
	for name, text := range pages {
		for _, l := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			target := path.Join(path.Dir(name), l[1])
			if l[1][0] == '#' {
				target = name + l[1]
			}
			if !resolves(pages, target) {
				t.Errorf("%s links to %s, which does not exist", name, l[1])
			}
			if name == "README.md" || name == "docs/operations.md" && within(target, "docs/runbooks") {
				reached[target] = true
			}
		}
	}
	for name := range pages {
		if !reached[name] {
			t.Errorf("%s is in neither the README's table nor that of the runbooks", name)
		}
	}
}

func TestTheSourcesCitePagesThatExist(t *testing.T) {
	pages := manual(t)
	for name, text := range texts(t, ".go", ".md", ".mk", ".sh", ".yml", ".yaml", "Makefile", "Vagrantfile", "Dockerfile") {
		for _, c := range citation.FindAllString(text, -1) {
			if !resolves(pages, c) {
				t.Errorf("%s cites %s, which does not exist", name, c)
			}
		}
	}
}

func TestTheManualNamesTestsThatExist(t *testing.T) {
	declaration, declared := regexp.MustCompile(`\nfunc (\w+)\(`), map[string]bool{}
	for _, text := range texts(t, "_test.go") {
		for _, d := range declaration.FindAllStringSubmatch(text, -1) {
			declared[d[1]] = true
		}
	}
	test := regexp.MustCompile(`\b(Test|Fuzz|Benchmark)[A-Z]\w*`)
	for name, text := range manual(t) {
		for _, named := range test.FindAllString(text, -1) {
			if !declared[named] {
				t.Errorf("%s names %s, which does not exist", name, named)
			}
		}
	}
}
