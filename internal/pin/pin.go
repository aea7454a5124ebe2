package pin

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Update is the flag with which tests write what they would otherwise compare.
var Update = flag.Bool("update", false, "add what is new to the pinned interfaces")

// Check compares facts, in any order, with those in testdata/NAME.txt.
func Check(t testing.TB, name string, facts []string) {
	t.Helper()
	dir, err := directory()
	if err == nil {
		err = check(filepath.Join(dir, name+".txt"), facts, *Update)
	}
	if err != nil {
		t.Error(err)
	}
}

// directory finds this package's testdata from that of any test in the module.
func directory() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		found := filepath.Join(dir, "internal", "pin", "testdata")
		if _, err := os.Stat(found); err == nil {
			return found, nil
		}
	}
	return "", errors.Join(errors.New("the test does not run in the source tree"), err)
}

func check(path string, facts []string, update bool) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	pinned := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	facts = slices.Compact(slices.Sorted(slices.Values(facts)))
	broken, added := lacking(facts, pinned), lacking(pinned, facts)
	switch {
	case len(facts) == 0:
		return fmt.Errorf("the test has found nothing for %s", path)
	case len(broken) > 0:
		return fmt.Errorf("%s promises what no longer holds; see docs/compatibility.md:\n%s", path, strings.Join(broken, "\n"))
	case len(added) == 0:
		return nil
	case update:
		return os.WriteFile(path, []byte(strings.Join(facts, "\n")+"\n"), 0o644)
	}
	return fmt.Errorf("%s lacks these; if they are to be kept for good, run `make pins`:\n%s", path, strings.Join(added, "\n"))
}

// lacking returns the wanted lines that are not among those had.
func lacking(had, wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(line string) bool { return slices.Contains(had, line) })
}
