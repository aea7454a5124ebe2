package recordio

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Span is the part of the input that a record came from: lines or bytes, counted from 1, inclusive.
type Span struct{ First, Last int64 }

// Reader yields the records of an input. It returns each as soon as its last byte has arrived.
type Reader interface {
	// Next returns the next record, which the caller may keep, or io.EOF. An error ends the input.
	Next() (*kgo.Record, Span, error)
	// Unit names what a Span counts: "line" or "byte".
	Unit() string
}

// LineError says why a line cannot become a record.
type LineError struct {
	Line int64
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d %v", e.Line, e.Err) }

// Unwrap returns the cause.
func (e *LineError) Unwrap() error { return e.Err }

// ErrLineTooLong is the cause for a line above LineOptions.MaxBytes.
var ErrLineTooLong = errors.New("is too long")

// LineOptions shapes the reading of lines.
type LineOptions struct {
	// MaxBytes bounds a line, and so the memory that reading takes.
	MaxBytes int
	// From is the first line to read. Those before it are passed over unparsed.
	From int64
	// KeepBlank makes a record with an empty value of each blank line, which is otherwise skipped.
	KeepBlank bool
}

// LineReader makes one record of each line.
type LineReader struct {
	lines   *lineScanner
	options LineOptions
	isBlank func(line []byte) bool
	parse   func(line []byte) (*kgo.Record, error)
	skipped int64
}

// NewTextReader reads each line as a value, or with a separator, as a key and a value that the
// separator's first occurrence divides.
func NewTextReader(r io.Reader, separator string, options LineOptions) *LineReader {
	reader := &LineReader{lines: newLineScanner(r, options.MaxBytes), options: options}
	if separator == "" {
		// Here spaces are a value like any other.
		reader.isBlank = func(line []byte) bool { return len(line) == 0 }
		reader.parse = func(line []byte) (*kgo.Record, error) { return &kgo.Record{Value: line}, nil }
		return reader
	}
	sep := []byte(separator)
	reader.isBlank = func(line []byte) bool { return onlySpace(line) && !bytes.Contains(line, sep) }
	reader.parse = func(line []byte) (*kgo.Record, error) {
		key, value, found := bytes.Cut(line, sep)
		if !found {
			return nil, fmt.Errorf("has no key separator %q: %s; write KEY%sVALUE, or leave out --key-separator",
				separator, excerpt(line), escaped(sep, false))
		}
		return &kgo.Record{Key: key, Value: value}, nil
	}
	return reader
}

// NewJSONReader reads each line as an object of the kind that the JSON format prints. A record's
// Partition is -1 if its line names none.
func NewJSONReader(r io.Reader, options LineOptions) *LineReader {
	return &LineReader{lines: newLineScanner(r, options.MaxBytes), options: options, isBlank: onlySpace, parse: parseJSON}
}

// Next implements Reader.
func (r *LineReader) Next() (*kgo.Record, Span, error) {
	for {
		line, err := r.lines.next()
		if err != nil {
			return nil, Span{}, err
		}
		number := r.lines.number
		if number < r.options.From {
			continue
		}
		if !r.options.KeepBlank && r.isBlank(line) {
			r.skipped++
			continue
		}
		record, err := r.parse(line)
		if err != nil {
			return nil, Span{}, &LineError{Line: number, Err: err}
		}
		return record, Span{number, number}, nil
	}
}

// Unit implements Reader.
func (*LineReader) Unit() string { return "line" }

// Skipped returns the number of blank lines passed over so far.
func (r *LineReader) Skipped() int64 { return r.skipped }

func onlySpace(line []byte) bool { return len(bytes.TrimLeft(line, " \t\r")) == 0 }

// excerpt quotes the start of a line for a message.
func excerpt(line []byte) string {
	const limit = 40
	if len(line) > limit {
		return fmt.Sprintf("%q...", line[:limit])
	}
	return fmt.Sprintf("%q", line)
}

// RawReader cuts any input into records, and changes no byte.
type RawReader struct {
	source io.Reader
	size   int
	free   []byte // the unused end of the block that records are cut from
	count  int64
	err    error
}

// NewRawReader returns records of at most size bytes: what each read of r gives, so that a slow
// pipe is passed on without delay.
func NewRawReader(r io.Reader, size int) *RawReader { return &RawReader{source: r, size: size} }

// Next implements Reader.
func (r *RawReader) Next() (*kgo.Record, Span, error) {
	for r.err == nil {
		if len(r.free) == 0 {
			r.free = make([]byte, r.size)
		}
		var n int
		if n, r.err = r.source.Read(r.free); n > 0 {
			record := &kgo.Record{Value: r.free[:n:n]}
			span := Span{r.count + 1, r.count + int64(n)}
			r.free, r.count = r.free[n:], span.Last
			return record, span, nil
		}
	}
	return nil, Span{}, r.err
}

// Unit implements Reader.
func (*RawReader) Unit() string { return "byte" }
