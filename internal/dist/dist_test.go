package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// `make test-dist` tests what is built. These are the cases that one build cannot show.

func TestDebianVersionsKeepTheirOrder(t *testing.T) {
	for version, want := range map[string]string{
		"1.2.0":                               "1.2.0",
		"1.2.0+dirty":                         "1.2.0+dirty",
		"1.3.0-rc.1":                          "1.3.0~rc.1",
		"1.2.1-0.20260131090000-3403c20f1b7e": "1.2.1~0.20260131090000.3403c20f1b7e",
	} {
		if got := debianVersion(version); got != want {
			t.Errorf("%s becomes %s, want %s", version, got, want)
		}
	}
}

func TestUnknownTargetsAreRefusedBeforeAnyBuild(t *testing.T) {
	for _, names := range [][]string{nil, {"linux"}, {"linux/amd64", "windows/amd64"}, {"linux/386"}} {
		if _, err := parseTargets(names); err == nil {
			t.Errorf("%q was taken", names)
		}
	}
}

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestLicencesAreThoseOfThePartsInUse(t *testing.T) {
	root := tree(t, map[string]string{"LICENSE.txt": "", "NOTICE": "", "license_test.go": "", "a/COPYING": "", "a/b/b.go": "", "unused/LICENSE": ""})
	found, err := (&work{root: root, dirs: []string{filepath.Join(root, "a", "b")}}).licences()
	var got []string
	for _, f := range found {
		got = append(got, f.path)
	}
	if want := []string{"LICENSE.txt", "NOTICE", "a/COPYING"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("found %q (%v), want %q", got, err, want)
	}
	if _, err := (&work{root: filepath.Join(root, "a", "b")}).licences(); err == nil || !strings.Contains(err.Error(), "no licence") {
		t.Errorf("a library without a licence gave %v", err)
	}
}

func TestOnlyAnEarlierReleaseIsRemoved(t *testing.T) {
	out := tree(t, map[string]string{
		checksumsName: "00  highwater_1_amd64.deb\n00  highwater_gone.deb\n00  notes\n", "highwater_1_amd64.deb": "", "highwater.kept": "", "notes": "",
	})
	if err := removeEarlier(out); err != nil {
		t.Fatal(err)
	}
	entries, err := os.ReadDir(out)
	var left []string
	for _, entry := range entries {
		left = append(left, entry.Name())
	}
	if want := []string{checksumsName, "highwater.kept", "notes"}; err != nil || !slices.Equal(left, want) {
		t.Errorf("left %q (%v), want %q", left, err, want)
	}
}
