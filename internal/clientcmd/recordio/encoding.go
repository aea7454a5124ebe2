package recordio

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

var (
	errBadUTF16 = errors.New("is not valid UTF-16, though the input starts with that byte-order mark; save it as UTF-8, or send it unchanged with --raw")
	errUTF32    = errors.New("starts with the byte-order mark of UTF-32; save the input as UTF-8, or send it unchanged with --raw")
)

// textDecoder drops a byte-order mark, and turns UTF-16 that has one into UTF-8. Other input passes
// unchanged, whatever its encoding.
type textDecoder struct {
	source  io.Reader
	sniffed bool
}

func (d *textDecoder) Read(p []byte) (int, error) {
	if !d.sniffed {
		d.sniffed = true
		if err := d.sniff(); err != nil {
			return 0, err
		}
	}
	return d.source.Read(p)
}

func (d *textDecoder) sniff() error {
	in := bufio.NewReader(d.source)
	d.source = in
	// Looking ahead a byte at a time never waits for more than a person has typed.
	if _, err := in.Peek(1); err != nil {
		return err
	}
	skip := func(mark string) bool {
		for n := 1; n <= len(mark); n++ {
			if head, _ := in.Peek(n); string(head) != mark[:n] {
				return false
			}
		}
		_, _ = in.Discard(len(mark)) // they are buffered
		return true
	}
	switch {
	case skip("\xff\xfe\x00\x00"), skip("\x00\x00\xfe\xff"):
		return errUTF32
	case skip("\xff\xfe"):
		d.source = transform.NewReader(in, strictUTF16{order: binary.LittleEndian})
	case skip("\xfe\xff"):
		d.source = transform.NewReader(in, strictUTF16{order: binary.BigEndian})
	default:
		skip("\xef\xbb\xbf")
	}
	return nil
}

// strictUTF16 fails on damaged text, where the decoder of x/text would put U+FFFD in the record.
type strictUTF16 struct {
	transform.NopResetter
	order binary.ByteOrder
}

// Transform implements transform.Transformer.
func (t strictUTF16) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	incomplete := transform.ErrShortSrc
	if atEOF {
		incomplete = errBadUTF16
	}
	for read < len(src) {
		rest := src[read:]
		if len(rest) < 2 {
			return written, read, incomplete
		}
		r, size := rune(t.order.Uint16(rest)), 2
		if utf16.IsSurrogate(r) {
			if len(rest) < 4 {
				return written, read, incomplete
			}
			if r, size = utf16.DecodeRune(r, rune(t.order.Uint16(rest[2:]))), 4; r == utf8.RuneError {
				return written, read, errBadUTF16
			}
		}
		if len(dst)-written < utf8.RuneLen(r) {
			return written, read, transform.ErrShortDst
		}
		written += utf8.EncodeRune(dst[written:], r)
		read += size
	}
	return written, read, nil
}
