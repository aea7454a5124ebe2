package reference

import (
	goflag "flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"highwater/internal/settings"
)

var update = goflag.Bool("update", false, "rewrite the generated pages in docs")

func TestTheManualIsCurrent(t *testing.T) {
	for name, want := range map[string]string{"commands.md": CommandsPage(), "settings.md": SettingsPage()} {
		path := filepath.Join("..", "..", "docs", name)
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(got), want); diff != "" {
			t.Errorf("docs/%s is out of date; run `make docs`:\n%s", name, diff)
		}
	}
}

func TestManPagesHaveEveryFlagThatHelpShows(t *testing.T) {
	pages := ManPages("1.2.0", time.Unix(0, 0))
	inHelp := regexp.MustCompile(`(?m)^   (--[a-z][a-z0-9-]*)`)
	for i, program := range []Program{Client(), Node()} {
		sections := regexp.MustCompile(`(?m)^\.S[SH] `).Split(pages[i].Text, -1)
		section := func(title string) string {
			for _, text := range sections {
				if strings.HasPrefix(text, escape(title)+"\n") {
					return text
				}
			}
			t.Fatalf("%s(1) has no section %q", program.Name, title)
			return ""
		}
		checked := 0
		for _, c := range program.commands {
			text := section(c.synopsis)
			for _, title := range c.shared {
				text += section(strings.ToUpper(title))
			}
			help, err := program.output(append(strings.Fields(c.name)[1:], "--help")...)
			if err != nil {
				t.Fatal(err)
			}
			for _, found := range inHelp.FindAllStringSubmatch(help, -1) {
				if checked++; found[1] != "--help" && !strings.Contains(text, `\fB`+escape(found[1])) {
					t.Errorf("%s(1) lacks %s of %s", program.Name, found[1], c.name)
				}
			}
		}
		if checked < len(program.commands) {
			t.Errorf("found only %d flags in the help of %s", checked, program.Name)
		}
	}
}

// refusal returns what a node says to a file. A last line that is wrong keeps it from starting.
func refusal(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "node.conf")
	if err := os.WriteFile(path, []byte(strings.Join(append(lines, "the.end=1"), "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Node().output("run", "--config", path)
	return fmt.Sprint(err)
}

func TestANodeTakesEveryLineOfTheConfigurationFile(t *testing.T) {
	file, err := ConfigFile("/data")
	if err != nil {
		t.Fatal(err)
	}
	if set := regexp.MustCompile(`(?m)^[^#\n].*`).FindAllString(file, -1); !cmp.Equal(set, []string{"data-dir=/data"}) {
		t.Errorf("the file sets %q, want only data-dir", set)
	}
	placeholders := map[string]bool{}
	for _, f := range Node().fileFlags() {
		placeholders[f.names[0]] = f.initial == "" && f.placeholder != ""
	}
	keys := regexp.MustCompile(`(?m)^#?(([a-z][\w.-]*)=.*)`).FindAllStringSubmatch(file, -1)
	if want := len(placeholders) + len(settings.NodeReference()) + len(settings.TopicReference()); len(keys) != want {
		t.Errorf("the file has %d keys, want %d", len(keys), want)
	}
	var defaults []string
	for _, key := range keys {
		if !placeholders[key[2]] {
			defaults = append(defaults, key[1])
		} else if said := refusal(t, key[1]); strings.Contains(said, fmt.Sprintf("%q", key[2])) {
			t.Errorf("%s: %s", key[1], said)
		}
	}
	if said := refusal(t, defaults...); !strings.Contains(said, `"the.end"`) {
		t.Errorf("with each default uncommented: %s", said)
	}
}

func TestTextStaysText(t *testing.T) {
	if got, want := escape(".so 'a' \\t --b `c`\n.x"), `\&.so \(aqa\(aq \et \-\-b \fBc\fR`+"\n"+`\&.x`; got != want {
		t.Errorf("in roff: %s, want %s", got, want)
	}
	if got, want := prose("`a --b*` --c-d <e> * \\t"), "`a --b*` `--c-d` \\<e> \\* \\\\t"; got != want {
		t.Errorf("in Markdown: %s, want %s", got, want)
	}
}
