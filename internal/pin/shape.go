package pin

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// Shape returns the path and type of everything but nulls in a stream of JSON values. Names with a
// dot, which are those of settings, count as one.
func Shape(t testing.TB, subject, stream string) (facts []string) {
	t.Helper()
	var walk func(path string, v any)
	walk = func(path string, v any) {
		switch v := v.(type) {
		case map[string]any:
			for name, field := range v {
				if strings.Contains(name, ".") {
					name = "*"
				}
				walk(path+"."+name, field)
			}
		case []any:
			facts = append(facts, fact(subject, path, "array"))
			for _, item := range v {
				walk(path+"[]", item)
			}
		case float64:
			facts = append(facts, fact(subject, path, "number"))
		case string, bool:
			facts = append(facts, fact(subject, path, fmt.Sprintf("%T", v)))
		}
	}
	for d := json.NewDecoder(strings.NewReader(stream)); d.More(); {
		var v any
		if err := d.Decode(&v); err != nil {
			t.Fatalf("%s: %v in %.1000q", subject, err, stream)
		}
		walk("", v)
	}
	return facts
}

func fact(subject, path, kind string) string {
	return fmt.Sprintf("%s: %s %s", subject, cmp.Or(path, "."), kind)
}

// Call returns the bytes of one request and its reply, for a binary call between nodes. A later
// protocol may add other bytes, but has to send these to a node that speaks the first.
func Call[Method ~string](method Method, request, reply []byte) []string {
	return []string{fmt.Sprintf("protocol 1: %s request %x reply %x", method, request, reply)}
}

// JSON is Shape for all that a type can hold, also the fields that are mostly left out.
func JSON[T any](subject string) []string { return fields(subject, "", reflect.TypeFor[T](), false) }

// Gob is JSON for a type that is sent as a gob, where the names in Go count.
func Gob[T any](subject string) []string { return fields(subject, "", reflect.TypeFor[T](), true) }

func fields(subject, path string, t reflect.Type, gob bool) (facts []string) {
	is := func(kind string) []string { return []string{fact(subject, path, kind)} }
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return fields(subject, path, t.Elem(), gob)
	case t == reflect.TypeFor[json.RawMessage]():
		return is("any")
	case gob && t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()):
		return is(t.String())
	case !gob && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return is("string")
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return is("bytes")
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return fields(subject, path+"[]", t.Elem(), gob)
	case t.Kind() == reflect.Map:
		return fields(subject, path+".*", t.Elem(), gob)
	case gob && (zero.CanInt() || zero.CanUint() || zero.CanFloat()): // it tells these three apart, but no sizes
		return is(strings.TrimRight(t.Kind().String(), "123468"))
	case zero.CanInt(), zero.CanUint(), zero.CanFloat():
		return is("number")
	case t.Kind() != reflect.Struct:
		return is(t.Kind().String())
	case path == "":
		facts = is("object")
	}
	for i := range t.NumField() {
		f := t.Field(i)
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if gob {
			name, options = f.Name, ""
		}
		switch {
		case f.Anonymous && name == "":
			facts = append(facts, fields(subject, path, f.Type, gob)...)
		case !f.IsExported(), name == "-":
		case strings.Contains(options, "string"):
			facts = append(facts, fact(subject, path+"."+name, "string"))
		default:
			facts = append(facts, fields(subject, path+"."+cmp.Or(name, f.Name), f.Type, gob)...)
		}
	}
	return facts
}
