package recordio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

var roomy = LineOptions{MaxBytes: 1 << 20}

func readAll(r Reader) (records []*kgo.Record, spans []Span, err error) {
	for {
		record, span, err := r.Next()
		if errors.Is(err, io.EOF) {
			return records, spans, nil
		}
		if err != nil {
			return records, spans, err
		}
		records, spans = append(records, record), append(spans, span)
	}
}

func values(records []*kgo.Record) []string {
	var all []string
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

// trickle gives its data in reads of at most size bytes.
type trickle struct {
	io.Reader
	size int
}

func (t trickle) Read(p []byte) (int, error) { return t.Reader.Read(p[:min(len(p), t.size)]) }

func TestEveryWayToSaveAFileGivesTheSameRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringMatching(`[a-z \t:é世😀]{1,20}`)).Draw(t, "lines")
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
		var text string
		for _, line := range want {
			text += strings.Repeat(newline, rapid.IntRange(0, 2).Draw(t, "blank lines")) + line + newline
		}
		if rapid.Bool().Draw(t, "no final newline") {
			text = strings.TrimSuffix(text, newline)
		}
		saved := rapid.SampledFrom([]string{
			text, "\ufeff" + text, inUTF16(binary.LittleEndian, "\ufeff"+text), inUTF16(binary.BigEndian, "\ufeff"+text),
		}).Draw(t, "file")

		source := trickle{strings.NewReader(saved), rapid.IntRange(1, 64).Draw(t, "read size")}
		records, _, err := readAll(NewTextReader(source, "", roomy))
		if got := values(records); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestRecordsSurviveLaterReads(t *testing.T) {
	var want []string
	for i, size := range []int{1, 900_000, blockBytes - 1, blockBytes, 3, blockBytes + 1, 1 << 20, 7} {
		want = append(want, strings.Repeat(string(rune('a'+i)), size))
	}
	records, _, err := readAll(NewTextReader(strings.NewReader(strings.Join(want, "\r\n")), "", roomy))
	if err != nil || !slices.Equal(values(records), want) {
		t.Fatalf("got %d records of %d, or their contents differ; error %v", len(records), len(want), err)
	}
}

func TestKeysEndAtTheFirstSeparator(t *testing.T) {
	records, spans, err := readAll(NewTextReader(strings.NewReader("a::b::c\n \n::v\nk::\n"), "::", roomy))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range records {
		if r.Key == nil || r.Value == nil {
			t.Errorf("an empty part of %q, %q became null", r.Key, r.Value)
		}
		got = append(got, string(r.Key), string(r.Value))
	}
	if want := []string{"a", "b::c", "", "v", "k", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if want := []Span{{1, 1}, {3, 3}, {4, 4}}; !slices.Equal(spans, want) {
		t.Errorf("got lines %v, want %v", spans, want)
	}
}

func TestLineOptions(t *testing.T) {
	reader := NewTextReader(strings.NewReader("a\n\nb\n\r\nc"), "", LineOptions{MaxBytes: 9, From: 3, KeepBlank: true})
	records, _, err := readAll(reader)
	if got, want := values(records), []string{"b", "", "c"}; err != nil || !slices.Equal(got, want) || records[1].Value == nil {
		t.Fatalf("got %q, %v; want %q, none of them null", got, err, want)
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for name, c := range map[string]struct {
		input, want string
		before      int
	}{
		"no separator":    {"k:v\n\noops\nk:v\n", `line 3 has no key separator ":": "oops"`, 1},
		"too long":        {"k:v\nk:" + strings.Repeat("x", 99) + "\nk:v\n", "line 2 is too long", 1},
		"only CR":         {"a:1\rb:2\r", "line 1 holds carriage returns", 0},
		"UTF-16, no mark": {inUTF16(binary.LittleEndian, "key:v\n"), "line 1 looks like UTF-16", 0},
		"UTF-16, cut":     {inUTF16(binary.LittleEndian, "\ufeffk:v\nk:v") + "x", "line 2 is not valid UTF-16", 1},
		"lone surrogate":  {inUTF16(binary.BigEndian, "\ufeffk:v\nk:") + "\xd8\x00\x00a\x00\n", "line 2 is not valid UTF-16", 1},
		"UTF-32":          {"\xff\xfe\x00\x00k\x00\x00\x00", "line 1 starts with the byte-order mark of UTF-32", 0},
	} {
		t.Run(name, func(t *testing.T) {
			records, _, err := readAll(NewTextReader(strings.NewReader(c.input), ":", LineOptions{MaxBytes: 100}))
			if err == nil || !strings.HasPrefix(err.Error(), c.want) || len(records) != c.before {
				t.Fatalf("got %d records and %v; want %d and %q", len(records), err, c.before, c.want)
			}
		})
	}
}

type endless struct{ given int }

func (e *endless) Read(p []byte) (int, error) {
	e.given += len(p)
	return copy(p, bytes.Repeat([]byte("x"), len(p))), nil
}

func TestAnEndlessLineIsRefusedEarly(t *testing.T) {
	source := &endless{}
	if _, _, err := NewTextReader(source, "", roomy).Next(); !errors.Is(err, ErrLineTooLong) || source.given > 2*roomy.MaxBytes {
		t.Fatalf("got %v after %d bytes", err, source.given)
	}
}

func TestAFailedReadDoesNotEndTheLastLine(t *testing.T) {
	source := io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(io.ErrNoProgress))
	records, _, err := readAll(NewTextReader(source, "", roomy))
	if !errors.Is(err, io.ErrNoProgress) || !slices.Equal(values(records), []string{"whole"}) {
		t.Fatalf("got %q, %v", values(records), err)
	}
}

// waiting stands for a person who has typed nothing more.
type waiting struct{ t *testing.T }

func (w waiting) Read([]byte) (int, error) {
	w.t.Error("the reader waited for more input")
	return 0, io.EOF
}

func TestATypedLineIsNotHeldBack(t *testing.T) {
	for _, typed := range []string{"a\n", "\xef\n", inUTF16(binary.LittleEndian, "\ufeffa\n")} {
		source := func() io.Reader { return io.MultiReader(strings.NewReader(typed), waiting{t}) }
		for _, reader := range []Reader{NewTextReader(source(), "", roomy), NewRawReader(source(), 100)} {
			if _, _, err := reader.Next(); err != nil {
				t.Errorf("%q: %v", typed, err)
			}
		}
	}
}

func TestRawChangesNoByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := append([]byte("\xff\xfe\r\n"), rapid.SliceOf(rapid.Byte()).Draw(t, "data")...)
		size := rapid.IntRange(1, 20).Draw(t, "record size")
		source := iotest.DataErrReader(trickle{bytes.NewReader(data), rapid.IntRange(1, 30).Draw(t, "read size")})
		records, spans, err := readAll(NewRawReader(source, size))
		var printed []byte
		for i, r := range records {
			if len(r.Value) > size || !bytes.Equal(r.Value, data[spans[i].First-1:spans[i].Last]) {
				t.Fatalf("record %d is %q, from bytes %v", i, r.Value, spans[i])
			}
			printed = Raw(printed, r)
		}
		if err != nil || !bytes.Equal(printed, data) {
			t.Fatalf("got %q, %v", printed, err)
		}
	})
}

func FuzzTextReader(f *testing.F) {
	for _, seed := range []string{"a:b\r\n\nc:d", "\xef\xbb\xbfa", "\xff\xfea\x00\n\x00", "\xfe\xff\xd8\x3d\xde\x00", "a\rb"} {
		f.Add([]byte(seed), uint8(1))
	}
	f.Fuzz(func(t *testing.T, data []byte, readSize uint8) {
		options := LineOptions{MaxBytes: 64}
		whole, _, wholeErr := readAll(NewTextReader(bytes.NewReader(data), "", options))
		pieces, _, piecesErr := readAll(NewTextReader(trickle{bytes.NewReader(data), int(readSize) + 1}, "", options))
		if !slices.Equal(values(whole), values(pieces)) || (wholeErr == nil) != (piecesErr == nil) {
			t.Fatalf("read whole: %q, %v; in pieces: %q, %v", values(whole), wholeErr, values(pieces), piecesErr)
		}
		for _, value := range values(whole) {
			if value == "" || len(value) > options.MaxBytes || strings.Contains(value, "\n") {
				t.Fatalf("%q is not a line", value)
			}
		}
	})
}
