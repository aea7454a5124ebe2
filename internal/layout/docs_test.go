package layout

import (
	"os"
	"path/filepath"
	"regexp"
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
