package cmdline

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func FuzzReadSecret(f *testing.F) {
	path := filepath.Join(f.TempDir(), "secret")
	read := func(tb testing.TB, content string) (string, error) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			tb.Fatal(err)
		}
		secret, err := ReadSecret(path)
		// Some file systems flush a file that is written over.
		if err := os.Remove(path); err != nil {
			tb.Fatal(err)
		}
		return secret, err
	}
	var refusals []string // there are no others, so none quotes the content
	for _, content := range []string{"", "a\nb", strings.Repeat("x", maxSecretBytes+1), strings.Repeat("x", 2<<20)} {
		_, err := read(f, content)
		refusals = append(refusals, fmt.Sprint(err))
	}
	marked := []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)}
	for i, content := range []string{" pä ss\r\n", "🔑\n", "word", "a\nb", "p\xe4", "\xff\xfep\x00\xe4\x00", "p\x00", "\n"} {
		f.Add(content, uint8(i))
	}
	f.Fuzz(func(t *testing.T, content string, choice uint8) {
		secret, err := read(t, content)
		if err != nil && !slices.Contains(refusals, err.Error()) {
			t.Fatalf("an error that may quote the file: %v", err)
		}
		if err == nil && (secret == "" || len(secret) > maxSecretBytes || strings.ContainsAny(secret, "\r\n\x00") || !utf8.ValidString(secret)) {
			t.Fatalf("%q was accepted as %q", content, secret)
		}
		if !utf8.ValidString(content) || strings.HasPrefix(content, "\ufeff") {
			return
		}
		if err == nil && secret != strings.TrimRight(content, "\r\n") {
			t.Fatalf("%q was changed to %q", content, secret)
		}
		saved, err := marked[int(choice)%len(marked)].NewEncoder().String(content)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := read(t, saved); again != secret {
			t.Fatalf("%q gives %q, but saved as %q it gives %q, %v", content, secret, saved, again, err)
		}
	})
}
