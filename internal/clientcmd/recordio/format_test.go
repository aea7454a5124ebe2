package recordio

import (
	"bytes"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFormats(t *testing.T) {
	template, err := Template(`%t/%p@%o %k %v%h{ %k=%v}\n`)
	if err != nil {
		t.Fatal(err)
	}
	record := &kgo.Record{
		Topic: "t", Partition: 1, Offset: 2, Key: []byte("k\r"), Value: []byte("\x1b[2J\té\n\xff"),
		Headers: []kgo.RecordHeader{{Key: "\a", Value: []byte("\u202e")}},
	}
	for name, c := range map[string]struct {
		format Format
		want   string
	}{
		"values":            {Values, "\x1b[2J\té\n\xff\n"},
		"keys":              {KeysAndValues(":"), "k\r:\x1b[2J\té\n\xff\n"},
		"template":          {template, "t/1@2 k\r \x1b[2J\té\n\xff \a=\u202e\n"},
		"keys, terminal":    {ForTerminal(KeysAndValues(":"), false), `k\r:\x1b[2J` + "\té" + `\n\xff` + "\n"},
		"raw, terminal":     {ForTerminal(Raw, true), `\x1b[2J` + "\té\n" + `\xff`},
		"template,terminal": {ForTerminal(template, false), `t/1@2 k\r \x1b[2J` + "\té" + `\n\xff \x07=\u202e` + "\n"},
	} {
		if got := string(c.format(nil, record)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzEscaping(f *testing.F) {
	f.Add([]byte("a\x1b\u009b\xc2\n\t"))
	f.Fuzz(func(t *testing.T, data []byte) {
		got := escaped(data, false)
		if !utf8.Valid(got) || bytes.ContainsFunc(got, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
			t.Fatalf("%q is not safe for a terminal", got)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add(`%t %d{go[15:04]} %v{base64} %h{%k}\n`)
	f.Add(`%] %a{compression}`)
	f.Fuzz(func(t *testing.T, layout string) {
		format, err := Template(layout)
		if err != nil {
			return
		}
		if got := format([]byte("earlier"), &kgo.Record{Value: []byte("v")}); !bytes.HasPrefix(got, []byte("earlier")) {
			t.Fatalf("earlier output became %q", got)
		}
	})
}
