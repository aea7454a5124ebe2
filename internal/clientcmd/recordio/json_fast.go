package recordio

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// parsePrinted reads a line of valid UTF-8 that is laid out exactly as JSON prints it, several times
// faster than encoding/json, which would be the slowest step in copying a topic.
// It declines any other line, and a
// fuzz test holds it to the results of the general parser.
func parsePrinted(line []byte) (*kgo.Record, bool) {
	c := cursor{rest: line, ok: true}
	r := &kgo.Record{}
	c.expect(`{"topic":`)
	c.text()
	c.expect(`,"partition":`)
	r.Partition = int32(c.number(32))
	c.expect(`,"offset":`)
	c.number(64)
	c.expect(`,"timestamp":`)
	millis := c.number(64)
	r.Timestamp = time.UnixMilli(millis)
	r.Key, r.Value = c.field(`,"key`), c.field(`,"value`)
	c.expect(`,"headers":[`)
	for opening := `{"key`; c.ok && !c.accept("]}"); opening = `,{"key` {
		key, value := c.field(opening), c.field(`,"value`)
		c.expect("}")
		c.ok = c.ok && key != nil
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(key), Value: value})
	}
	return r, c.ok && len(c.rest) == 0 && millis <= maxTimestamp
}

// cursor walks along a line. Once ok is false, what its methods return means nothing.
type cursor struct {
	rest []byte
	ok   bool
}

func (c *cursor) accept(literal string) (found bool) {
	c.rest, found = bytes.CutPrefix(c.rest, []byte(literal))
	return found
}

func (c *cursor) expect(literal string) { c.ok = c.ok && c.accept(literal) }

func (c *cursor) number(bits int) int64 {
	length := len(c.rest) - len(bytes.TrimLeft(c.rest, "0123456789"))
	n, err := strconv.ParseInt(string(c.rest[:length]), 10, bits)
	c.ok = c.ok && err == nil && (length == 1 || c.rest[0] != '0')
	c.rest = c.rest[length:]
	return n
}

// field reads what appendJSONBytes wrote, after the given opening of its name.
func (c *cursor) field(opening string) []byte {
	c.expect(opening)
	switch {
	case c.accept(`":null`):
		return nil
	case c.accept(`":`):
		return c.text()
	}
	c.expect(`_base64":`)
	data, err := base64.StdEncoding.AppendDecode([]byte{}, c.text())
	c.ok = c.ok && err == nil
	return data
}

// text reads a string. One without escapes is not copied.
func (c *cursor) text() []byte {
	c.expect(`"`)
	var text []byte
	for c.ok {
		i := 0
		for i < len(c.rest) && c.rest[i] != '"' && c.rest[i] != '\\' && c.rest[i] >= ' ' {
			i++
		}
		if text == nil {
			text = c.rest[:i:i]
		} else {
			text = append(text, c.rest[:i]...)
		}
		c.rest = c.rest[i:]
		if c.accept(`"`) {
			break
		}
		text = c.unescape(text)
	}
	return text
}

func (c *cursor) unescape(text []byte) []byte {
	if len(c.rest) >= 2 && c.rest[0] == '\\' {
		if i := strings.IndexByte(`"\nrt`, c.rest[1]); i >= 0 {
			c.rest = c.rest[2:]
			return append(text, "\"\\\n\r\t"[i])
		}
	}
	if c.expect(`\u00`); !c.ok || len(c.rest) < 2 {
		c.ok = false
		return nil
	}
	code, err := strconv.ParseUint(string(c.rest[:2]), 16, 8)
	c.rest, c.ok = c.rest[2:], err == nil
	return utf8.AppendRune(text, rune(code))
}
