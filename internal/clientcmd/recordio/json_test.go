package recordio

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func checkRoundTrip(t rapid.TB, want *kgo.Record) {
	line := JSON(nil, want)
	if !json.Valid(line) || bytes.ContainsFunc(line[:len(line)-1], unicode.IsControl) {
		t.Fatalf("%q is not JSON on one line without control characters", line)
	}
	got, _, err := NewJSONReader(bytes.NewReader(line), LineOptions{MaxBytes: len(line)}).Next()
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%s gave %+v, %v; want %+v", line, got, err, want)
	}
	if got, err := decodeJSON(line[:len(line)-1]); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("the general parser made %+v, %v of %s; want %+v", got, err, line, want)
	}
	if _, fast := parsePrinted(line[:len(line)-1]); !fast && want.Partition >= 0 && want.Timestamp.UnixMilli() >= 0 {
		t.Fatalf("the fast parser declined %s", line)
	}
}

func TestJSONRoundTripIsExact(t *testing.T) {
	field := rapid.OneOf(
		rapid.Just([]byte(nil)),
		rapid.Just([]byte{}),
		rapid.SliceOfN(rapid.Byte(), 1, 40),
		rapid.Map(rapid.String(), func(s string) []byte { return append([]byte{}, s...) }),
	)
	rapid.Check(t, func(t *rapid.T) {
		record := &kgo.Record{
			Key: field.Draw(t, "key"), Value: field.Draw(t, "value"),
			Partition: rapid.Int32Min(0).Draw(t, "partition"),
			Timestamp: time.UnixMilli(rapid.Int64Range(-1, maxTimestamp).Draw(t, "timestamp")),
		}
		for range rapid.IntRange(0, 3).Draw(t, "headers") {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(field.Draw(t, "header")), Value: field.Draw(t, "its value")})
		}
		checkRoundTrip(t, record)
	})
}

func TestJSONLayout(t *testing.T) {
	got := JSON(nil, &kgo.Record{
		Topic: "t", Partition: 1, Offset: 2, Timestamp: time.UnixMilli(3),
		Value: []byte{0xff}, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("é\n")}},
	})
	const want = `{"topic":"t","partition":1,"offset":2,"timestamp":3,"key":null,"value_base64":"/w==","headers":[{"key":"h","value":"é\n"}]}` + "\n"
	if string(got) != want {
		t.Fatalf("got %s want %s", got, want)
	}
}

func TestBadJSONIsExplained(t *testing.T) {
	for line, want := range map[string]string{
		`hello`:                           "is not a JSON object",
		`null`:                            "is not a JSON object",
		`{"value":`:                       "is not valid JSON",
		`{"id":7}`:                        `unknown field "id"`,
		`{"value":{"id":7}}`:              `has a JSON object in "value", which must be a string or null`,
		`{"value":"a"} {"value":"b"}`:     "goes on after its object",
		`{"value":"a","value_base64":""}`: "has both",
		`{"key_base64":"!"}`:              "cannot be decoded",
		`{"headers":{"a":"b"}}`:           "must be a list",
		`{"headers":[{"value":"b"}]}`:     `header without a "key"`,
		`{"timestamp":"today"}`:           "milliseconds since 1970",
		`{"timestamp":1700000000000000}`:  "up to the year 2262",
		"{\"value\":\"not UTF-8: \xe9\"}": "not valid UTF-8",
	} {
		_, _, err := NewJSONReader(strings.NewReader("\n"+line), roomy).Next()
		if err == nil || !strings.HasPrefix(err.Error(), "line 2 ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q on line 2", line, err, want)
		}
	}
}

func FuzzFastParserAgreesWithGeneral(f *testing.F) {
	f.Add([]byte(`{"topic":"t","partition":1,"offset":20,"timestamp":3,"key":null,"value_base64":"/w==","headers":[]}`))
	f.Add([]byte(`{"topic":"","partition":0,"offset":0,"timestamp":0,"key":"","value":"\"é\u009b\n","headers":[{"key":"a","value":""},{"key":"","value":null}]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		if got, ok := parsePrinted(line); ok && utf8.Valid(line) {
			if want, err := decodeJSON(line); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s gave %+v, but the general parser %+v, %v", line, got, want, err)
			}
		}
	})
}

func FuzzJSONReader(f *testing.F) {
	f.Add([]byte(`{"key":"k","value_base64":"/w==","timestamp":5,"headers":[{"key":"","value":null}]}`))
	f.Add([]byte(`{"value":"\u009b\ud83d\ude00"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, _, _ := readAll(NewJSONReader(bytes.NewReader(data), roomy))
		for _, r := range records {
			if r.Timestamp.IsZero() {
				r.Timestamp = time.UnixMilli(0)
			}
			checkRoundTrip(t, r)
		}
	})
}
