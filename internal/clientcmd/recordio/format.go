package recordio

import (
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Format appends a record's output to dst.
type Format func(dst []byte, r *kgo.Record) []byte

// Raw prints a record's value and nothing else.
func Raw(dst []byte, r *kgo.Record) []byte { return append(dst, r.Value...) }

// Values prints a record's value as a line. Null prints as nothing.
func Values(dst []byte, r *kgo.Record) []byte { return append(append(dst, r.Value...), '\n') }

// KeysAndValues prints a record's key, the separator and its value as a line.
func KeysAndValues(separator string) Format {
	return func(dst []byte, r *kgo.Record) []byte {
		return Values(append(append(dst, r.Key...), separator...), r)
	}
}

// Template prints records in a layout of percent verbs, such as "%p %o %v\n", as rpk does.
func Template(layout string) (Format, error) {
	formatter, err := kgo.NewRecordFormatter(layout)
	if err != nil {
		return nil, err
	}
	return formatter.AppendRecord, nil
}

// ForTerminal escapes the control characters of what producers wrote, so that a record can neither
// drive the terminal nor pose as two. The format's own separators are left alone.
func ForTerminal(format Format, keepNewlines bool) Format {
	return func(dst []byte, r *kgo.Record) []byte {
		safe := *r
		safe.Key = escaped(r.Key, keepNewlines)
		safe.Value = escaped(r.Value, keepNewlines)
		safe.Headers = make([]kgo.RecordHeader, len(r.Headers))
		for i, h := range r.Headers {
			safe.Headers[i].Key = string(escaped([]byte(h.Key), keepNewlines))
			safe.Headers[i].Value = escaped(h.Value, keepNewlines)
		}
		return format(dst, &safe)
	}
}

// escaped returns text with control characters and invalid UTF-8 written as in Go. Tabs stay.
func escaped(text []byte, keepNewlines bool) (dst []byte) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\t', r == '\n' && keepNewlines:
			dst = append(dst, text[0])
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case size == 1 && (r == utf8.RuneError || unicode.IsControl(r)):
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}
