package inspect

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"highwater/internal/batch"
	"highwater/internal/types"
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

// MarshalJSON implements json.Marshaler.
func (r record) MarshalJSON() ([]byte, error) {
	type header struct {
		Key   any `json:"key"`
		Value any `json:"value"`
	}
	var headers []header
	for _, h := range r.Headers {
		headers = append(headers, header{jsonBytes([]byte(h.Key)), jsonBytes(h.Value)})
	}
	return json.Marshal(struct {
		Offset    types.Offset    `json:"offset"`
		Timestamp types.Timestamp `json:"timestamp"`
		Key       any             `json:"key"`
		Value     any             `json:"value"`
		Headers   []header        `json:"headers,omitempty"`
	}{r.Offset, r.Timestamp, jsonBytes(r.Key), jsonBytes(r.Value), headers})
}

// jsonBytes gives null, a string, or {"base64": ...} for what a JSON string cannot hold.
func jsonBytes(b []byte) any {
	switch {
	case b == nil:
		return nil
	case utf8.Valid(b):
		return string(b)
	}
	return map[string][]byte{"base64": b}
}
