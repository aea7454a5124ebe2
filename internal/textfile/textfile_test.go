package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for content, want := range map[string]string{
		"":                              "",
		"a":                             "a",
		"pä\r\n":                        "pä\r\n",
		"\ufeffpä":                      "pä",
		"\xff\xfep\x00\xe4\x00":         "pä",
		"\xfe\xff\x00p\x00\xe4":         "pä",
		"p\xe4":                         "p\xe4", // without a mark, nothing is guessed
		strings.Repeat("x", maxBytes+1): "too large",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path); err == nil && string(got) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %.20q, %v", content, got, err)
		}
	}
}
