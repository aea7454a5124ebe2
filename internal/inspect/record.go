package inspect

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"highwater/internal/batch"
)

type record batch.Record

// String quotes as Go does, which keeps null, empty and binary apart, and is safe on a terminal.
func (r record) String() string {
	var line strings.Builder
	fmt.Fprintf(&line, "offset %d  %s  key %s  value %s", r.Offset, formatTime(r.Timestamp), quote(r.Key), quote(r.Value))
	for _, h := range r.Headers {
		fmt.Fprintf(&line, "  header %q=%s", h.Key, quote(h.Value))
	}
	return line.String()
}

func quote(b []byte) string {
	if b == nil {
		return "null"
	}
	return strconv.Quote(string(b))
}

// MarshalJSON gives the fields that `highwater consume --format json` gives.
func (r record) MarshalJSON() ([]byte, error) {
	headers := []object{}
	for _, h := range r.Headers {
		headers = append(headers, object{}.with("key", append([]byte{}, h.Key...)).with("value", h.Value))
	}
	return json.Marshal(object{"offset": r.Offset, "timestamp": r.Timestamp, "headers": headers}.with("key", r.Key).with("value", r.Value))
}

type object map[string]any

// with adds bytes as null or a string, or in base64 under another name if a string cannot hold them.
func (o object) with(name string, b []byte) object {
	switch {
	case b == nil:
		o[name] = nil
	case utf8.Valid(b):
		o[name] = string(b)
	default:
		o[name+"_base64"] = b
	}
	return o
}
