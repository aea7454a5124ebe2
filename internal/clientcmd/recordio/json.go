package recordio

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// JSON prints a record as one object on one line. Bytes that are not UTF-8 go in a field whose name
// ends in _base64, so that NewJSONReader gets back exactly what was stored.
func JSON(dst []byte, r *kgo.Record) []byte {
	dst = appendJSONString(append(dst, `{"topic":`...), []byte(r.Topic))
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(r.Partition), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), r.Offset, 10)
	dst = strconv.AppendInt(append(dst, `,"timestamp":`...), r.Timestamp.UnixMilli(), 10)
	dst = appendJSONBytes(append(dst, ','), "key", r.Key)
	dst = appendJSONBytes(append(dst, ','), "value", r.Value)
	dst = append(dst, `,"headers":[`...)
	for i, h := range r.Headers {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendJSONBytes(append(dst, '{'), "key", append([]byte{}, h.Key...))
		dst = appendJSONBytes(append(dst, ','), "value", h.Value)
		dst = append(dst, '}')
	}
	return append(dst, "]}\n"...)
}

func appendJSONBytes(dst []byte, name string, data []byte) []byte {
	dst = append(append(dst, '"'), name...)
	switch {
	case data == nil:
		return append(dst, `":null`...)
	case utf8.Valid(data):
		return appendJSONString(append(dst, `":`...), data)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), data), '"')
}

// appendJSONString quotes valid UTF-8. Beyond what JSON requires, it escapes DEL and the C1 controls,
// which encoding/json leaves for a terminal to act on.
func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' && c != 0x7f && (c != 0xc2 || text[i+1] >= 0xa0) {
			continue
		}
		dst = append(dst, text[start:i]...)
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		case '\t':
			dst = append(dst, `\t`...)
		case 0xc2:
			i++
			dst = fmt.Appendf(dst, `\u%04x`, text[i])
		default:
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
		start = i + 1
	}
	return append(append(dst, text[start:]...), '"')
}

// jsonPair is a key and a value, of a record or of a header.
type jsonPair struct {
	Key         *string `json:"key"`
	KeyBase64   *string `json:"key_base64"`
	Value       *string `json:"value"`
	ValueBase64 *string `json:"value_base64"`
}

type jsonRecord struct {
	jsonPair
	Headers   []jsonPair `json:"headers"`
	Timestamp *int64     `json:"timestamp"`
	Partition *int32     `json:"partition"`
	// These say where the record was read, and are ignored.
	Topic  string `json:"topic"`
	Offset int64  `json:"offset"`
}

// maxTimestamp, in the year 2262, is the last that franz-go can send: it counts in nanoseconds.
const maxTimestamp = math.MaxInt64 / int64(time.Millisecond)

const jsonHint = `--format json takes one object per line, such as {"key":"k","value":"v"}; to store each line as it is, leave out --format`

func parseJSON(line []byte) (*kgo.Record, error) {
	if !utf8.Valid(line) {
		return nil, errors.New(`is not valid UTF-8; put binary data in "value_base64"`)
	}
	if record, ok := parsePrinted(line); ok {
		return record, nil
	}
	return decodeJSON(line)
}

func decodeJSON(line []byte) (*kgo.Record, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) {
		return nil, fmt.Errorf("is not a JSON object: %s; %s", excerpt(line), jsonHint)
	}
	var in jsonRecord
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil {
		return nil, explainJSON(err)
	}
	if rest := line[decoder.InputOffset():]; !onlySpace(rest) {
		return nil, fmt.Errorf("goes on after its object, with %s; %s", excerpt(rest), jsonHint)
	}
	return in.record()
}

func explainJSON(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := strings.ReplaceAll(wrong.Field, "jsonPair.", "")
		want := "a string or null"
		switch field {
		case "headers":
			want = `a list such as [{"key":"k","value":"v"}]`
		case "timestamp":
			want = "whole milliseconds since 1970"
		case "partition", "offset":
			want = "a whole number"
		}
		return fmt.Errorf("has a JSON %s in %q, which must be %s", wrong.Value, field, want)
	}
	if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("has the unknown field %s; %s", name, jsonHint)
	}
	return fmt.Errorf("is not valid JSON (%w); %s", err, jsonHint)
}

func (in *jsonRecord) record() (*kgo.Record, error) {
	record := &kgo.Record{Partition: -1}
	var err error
	if record.Key, record.Value, err = in.decode(); err != nil {
		return nil, err
	}
	for _, header := range in.Headers {
		key, value, err := header.decode()
		if err != nil {
			return nil, err
		}
		if key == nil {
			return nil, errors.New(`has a header without a "key"`)
		}
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(key), Value: value})
	}
	if t := in.Timestamp; t != nil {
		if *t < -1 || *t > maxTimestamp {
			return nil, fmt.Errorf("has the timestamp %d; give milliseconds since 1970, up to the year 2262", *t)
		}
		record.Timestamp = time.UnixMilli(*t)
	}
	if in.Partition != nil {
		record.Partition = *in.Partition
	}
	return record, nil
}

func (p *jsonPair) decode() (key, value []byte, err error) {
	if key, err = decodeField("key", p.Key, p.KeyBase64); err != nil {
		return nil, nil, err
	}
	value, err = decodeField("value", p.Value, p.ValueBase64)
	return key, value, err
}

// decodeField returns nil for null, and an empty slice for an empty string.
func decodeField(name string, text, encoded *string) ([]byte, error) {
	switch {
	case text != nil && encoded != nil:
		return nil, fmt.Errorf(`has both "%[1]s" and "%[1]s_base64"; give one`, name)
	case text != nil:
		return append([]byte{}, *text...), nil
	case encoded == nil:
		return nil, nil
	}
	data, err := base64.StdEncoding.AppendDecode([]byte{}, []byte(*encoded))
	if err != nil {
		return nil, fmt.Errorf(`has a "%s_base64" that cannot be decoded: %w`, name, err)
	}
	return data, nil
}
