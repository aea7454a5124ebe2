package inspect

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf16"

	"highwater/internal/cmdline"
	"highwater/internal/types"
)

// Options choose the form of the output.
type Options struct {
	// JSON makes Inspect write an object on a line for each entry, and Verify a single object.
	JSON bool
	// Records makes Inspect print each record's key, value and headers.
	Records bool
}

// output writes lines that are safe on a terminal, whatever the files and their names hold.
// After a failed write every later one fails too, so Flush reports it.
type output struct{ *bufio.Writer }

func newOutput(w io.Writer) output { return output{bufio.NewWriter(w)} }

func (o output) linef(format string, args ...any) {
	fmt.Fprintln(o, cmdline.Printable(fmt.Sprintf(format, args...)))
}

// failure returns the error of an earlier write, so that a closed pipe ends a long scan.
func (o output) failure() error {
	_, err := o.Write(nil)
	return err
}

// json also escapes the controls that JSON allows in strings, such as C1 and direction overrides.
func (o output) json(v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	for _, r := range string(text) {
		if strconv.IsPrint(r) {
			_, _ = o.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(o, `\u%04x`, unit)
		}
	}
	return o.WriteByte('\n')
}

func formatTime(t types.Timestamp) string {
	if t == types.NoTimestamp {
		return "no time"
	}
	return time.UnixMilli(int64(t)).UTC().Format("2006-01-02T15:04:05.000Z")
}
