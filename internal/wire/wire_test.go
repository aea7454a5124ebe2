package wire

import (
	"errors"
	"math"
	"testing"
)

func TestFieldsComeBack(t *testing.T) {
	var w Writer
	w.Bool(true)
	w.Uint(math.MaxUint64)
	w.Int(math.MinInt64)
	w.Int(math.MinInt16)
	w.Text("höhe")
	w.Bytes(nil)
	encoded := w.Encoded()

	read := func(r *Reader) bool {
		return r.Bool() && r.Uint() == math.MaxUint64 && r.Int() == math.MinInt64 && r.Int16() == math.MinInt16 &&
			r.Text() == "höhe" && len(r.Bytes()) == 0
	}
	if r := NewReader(encoded); !read(r) || r.Finish() != nil {
		t.Fatalf("%x does not read back", encoded)
	}
	for size := range encoded {
		r := NewReader(encoded[:size])
		if read(r); !errors.Is(r.Finish(), ErrMalformed) {
			t.Errorf("the first %d bytes passed for the whole", size)
		}
	}
}

func TestImpossibleValuesAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		input string
		read  func(*Reader)
	}{
		"bytes left over":        {"\x01\x01", func(r *Reader) { r.Byte() }},
		"a third truth value":    {"\x02", func(r *Reader) { r.Bool() }},
		"17 bits":                {"\x80\x80\x04", func(r *Reader) { r.Int16() }},
		"33 bits":                {"\x80\x80\x80\x80\x10", func(r *Reader) { r.Int32() }},
		"more than input allows": {"\x02abc", func(r *Reader) { r.Count(2); r.Rest() }},
	} {
		r := NewReader([]byte(c.input))
		if c.read(r); !errors.Is(r.Finish(), ErrMalformed) {
			t.Errorf("%s passed", name)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("\x03abc\x02\x01\x02"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := NewReader(input)
		if text, count := r.Text(), r.Count(1); len(text)+count > len(input) {
			t.Fatalf("%d bytes claim %d and %d", len(input), len(text), count)
		}
	})
}
