package shell

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestWordsAreQuotedNoMoreThanNeeded(t *testing.T) {
	for word, want := range map[string]string{
		"a=1,b/c.d": "a=1,b/c.d", "": "''", "it's": `'it'\''s'`, "=ls": "'=ls'", "größe": "'größe'",
		"a\n1": `$'a\0121'`, "\u202e": `$'\342\200\256'`, "billing\x00x": `'billing\x00x'`,
	} {
		if got := Word(word); got != want {
			t.Errorf("%q became %s, want %s", word, got, want)
		}
	}
}

func TestAShellReadsTheWordsBack(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this needs bash")
	}
	words := []string{"", "a b", "$(echo no)", "`echo no`", `\'"`, "*", "~", "#", "!!", "'\\\n7", "\xff\x1b[2J", "é\u202e"}
	for c := 1; c < 256; c++ {
		words = append(words, string([]byte{byte(c)}))
	}
	out, err := exec.CommandContext(t.Context(), "bash", "-c", `printf '%s\0' `+Line(words...)).Output()
	if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); err != nil || !slices.Equal(got, words) {
		t.Errorf("bash read %q, %v; want %q", got, err, words)
	}
}

func TestFlagsGoWhereTheyAreReadAsFlags(t *testing.T) {
	for line, want := range map[string]string{
		"p describe a":        "p describe a -b 'x y'",
		"p describe -- -a":    "p describe -b 'x y' -- -a",
		"p describe 'a -- b'": "p describe 'a -- b' -b 'x y'",
		"":                    "",
	} {
		if got := WithFlags(line, "-b", "x y"); got != want {
			t.Errorf("%s became %s, want %s", line, got, want)
		}
	}
}
