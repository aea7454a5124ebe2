package recordio

import (
	"bytes"
	"errors"
	"io"
)

const blockBytes = 256 << 10

var (
	errLoneCR    = errors.New(`holds carriage returns but the input has no line feed; convert it with tr '\r' '\n', or send it unchanged with --raw`)
	errBareUTF16 = errors.New("looks like UTF-16 without a byte-order mark; convert it with iconv -f UTF-16LE -t UTF-8 (or UTF-16BE), or send it unchanged with --raw")
)

// lineScanner splits text at LF or CRLF. Unlike bufio.Scanner it never reuses a block, so a record
// can point into one without a copy.
type lineScanner struct {
	source   io.Reader
	maxBytes int
	number   int64 // of the line returned last

	pending  []byte // read but not returned; its spare capacity takes the next read
	searched int    // pending[:searched] holds no line feed
	err      error
}

func newLineScanner(r io.Reader, maxBytes int) *lineScanner {
	return &lineScanner{source: &textDecoder{source: r}, maxBytes: maxBytes}
}

func (s *lineScanner) next() ([]byte, error) {
	for {
		if i := bytes.IndexByte(s.pending[s.searched:], '\n'); i >= 0 {
			return s.take(s.searched+i, true)
		}
		s.searched = len(s.pending)
		switch {
		case len(s.pending) > s.maxBytes+len("\r"), errors.Is(s.err, io.EOF) && len(s.pending) > 0:
			return s.take(len(s.pending), false)
		case errors.Is(s.err, errBadUTF16), errors.Is(s.err, errUTF32):
			return nil, &LineError{Line: s.number + 1, Err: s.err}
		case s.err != nil:
			return nil, s.err
		}
		s.fill()
	}
}

func (s *lineScanner) take(length int, terminated bool) ([]byte, error) {
	line := bytes.TrimSuffix(s.pending[:length], []byte("\r"))
	s.pending, s.searched = s.pending[min(length+1, len(s.pending)):], 0
	s.number++

	var cause error
	switch {
	case s.number == 1 && looksLikeUTF16(line):
		cause = errBareUTF16
	case s.number == 1 && !terminated && bytes.IndexByte(line, '\r') >= 0:
		cause = errLoneCR
	case len(line) > s.maxBytes:
		cause = ErrLineTooLong
	default:
		return line[:len(line):len(line)], nil
	}
	s.pending, s.err = nil, &LineError{Line: s.number, Err: cause}
	return nil, s.err
}

func (s *lineScanner) fill() {
	if len(s.pending) == cap(s.pending) {
		s.pending = append(make([]byte, 0, max(blockBytes, 2*len(s.pending))), s.pending...)
	}
	var n int
	n, s.err = s.source.Read(s.pending[len(s.pending):cap(s.pending)])
	s.pending = s.pending[:len(s.pending)+n]
}

// looksLikeUTF16 reports whether a line starts with four ASCII characters that each have a zero byte.
func looksLikeUTF16(line []byte) bool {
	if len(line) < 8 {
		return false
	}
	zero := 1
	if line[0] == 0 {
		zero = 0
	}
	for i := 0; i < 8; i += 2 {
		if c := line[i+1-zero]; line[i+zero] != 0 || c < ' ' || c > '~' {
			return false
		}
	}
	return true
}
