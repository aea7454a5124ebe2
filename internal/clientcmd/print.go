package clientcmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"highwater/internal/cmdline"
)

// none fills a cell that has no value.
const none = "-"

// table aligns rows under a header. Its cells may hold users' text.
type table struct {
	rows []string
}

func newTable(header ...string) *table {
	return &table{rows: []string{strings.Join(header, "\t")}}
}

func (t *table) add(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = cmdline.Printable(fmt.Sprint(cell))
	}
	t.rows = append(t.rows, strings.Join(texts, "\t"))
}

func (t *table) String() string {
	var aligned bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(t.rows, "\n"))
	_ = w.Flush() // a buffer does not fail
	var out strings.Builder
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}

// known returns a figure that may be missing as a cell.
func known[T any](figure *T) any {
	if figure == nil {
		return none
	}
	return *figure
}

func orNone(text string) string {
	if text == "" {
		return none
	}
	return text
}

func joined[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return orNone(strings.Join(texts, ","))
}

// show prints a command's result as text, or as one line of JSON.
func show(c *cli.Context, asJSON bool, value any, text string) error {
	if asJSON {
		return printJSON(c, value)
	}
	_, err := io.WriteString(c.App.Writer, text)
	return err
}

func printJSON(c *cli.Context, value any) error {
	encoder := json.NewEncoder(c.App.Writer)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// confirm reports a change: as JSON on stdout, or in words on stderr.
func confirm(c *cli.Context, asJSON bool, value any, format string, a ...any) error {
	if asJSON {
		return printJSON(c, value)
	}
	say(c, format, a...)
	return nil
}

// say prints a message on stderr.
func say(c *cli.Context, format string, a ...any) {
	fmt.Fprintln(c.App.ErrWriter, cmdline.Printable(fmt.Sprintf(format, a...)))
}

// notifier prints what comes up while a command runs.
func notifier(c *cli.Context) func(string) {
	return func(message string) { say(c, "%s: %s", c.App.Name, message) }
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
