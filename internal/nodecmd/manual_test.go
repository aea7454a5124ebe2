package nodecmd

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"highwater/internal/settings"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/node.md")

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func header(cells ...string) string {
	return row(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

var flagInText = regexp.MustCompile(`--[a-z-]+`)

func flagTable(command *cli.Command) string {
	table := header("Flag", "Default", "Meaning")
	for _, f := range command.VisibleFlags() {
		f := f.(cli.DocGenerationFlag)
		_, rest, _ := strings.Cut(f.GetUsage(), "`")
		placeholder, _, _ := strings.Cut(rest, "`")
		usage := flagInText.ReplaceAllString(strings.ReplaceAll(f.GetUsage(), "`", ""), "`$0`")
		table += row(code("--"+f.Names()[0]+" "+placeholder), code(f.GetValue()), usage)
	}
	return table
}

func TestManualMatchesTheCode(t *testing.T) {
	tables := map[string]string{
		"dev flags":      flagTable(devCommand()),
		"run flags":      flagTable(runCommand()),
		"node settings":  header("Key", "Default", "Takes", "Meaning"),
		"topic settings": header("Topic key", "Node key", "Default", "Takes", "Meaning"),
	}
	for _, s := range settings.NodeReference() {
		tables["node settings"] += row(code(s.Key), s.Default, s.Allowed, s.Doc)
	}
	for _, s := range settings.TopicReference() {
		tables["topic settings"] += row(code(s.Key), code(s.NodeKey), s.Default, s.Allowed, s.Doc)
	}

	const path = "../../docs/node.md"
	manual, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	want := string(manual)
	for name, table := range tables {
		marker := fmt.Sprintf("<!-- make docs: %s -->\n", name)
		section := regexp.MustCompile(marker + `(\|.*\n)*`)
		if !section.MatchString(want) {
			t.Fatalf("%s lacks %s", path, marker)
		}
		want = section.ReplaceAllLiteralString(want, marker+table)
	}
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(string(manual), want); diff != "" {
		t.Errorf("%s is out of date; run `make docs`:\n%s", path, diff)
	}
}
