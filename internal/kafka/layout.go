package kafka

import (
	"encoding/binary"
	"math"

	"highwater/internal/wire"
)

// layout lists the fields of a request, in the versions that are served. kmsg allocates for every
// array element and tag that a request claims, up to a hundred times the request's size. Walking
// the layout counts them first, and allocates nothing. A test holds each layout to kmsg's encoder.
type layout []field

type field struct {
	kind        fieldKind
	size        int    // of a fixed field
	element     layout // of an array
	first, last int16  // the versions that have the field
}

type fieldKind int

const (
	kindFixed fieldKind = iota
	kindString
	kindBytes
	kindValues  // an array of plain values
	kindStructs // an array whose elements end with tags, in flexible versions
)

// The plain fields. Strings and bytes may be null.
var (
	boolField   = fixed(1)
	int8Field   = fixed(1)
	int16Field  = fixed(2)
	int32Field  = fixed(4)
	int64Field  = fixed(8)
	uuidField   = fixed(16)
	stringField = field{kind: kindString, last: math.MaxInt16}
	bytesField  = field{kind: kindBytes, last: math.MaxInt16}
)

func fixed(size int) field { return field{kind: kindFixed, size: size, last: math.MaxInt16} }

func values(of field) field {
	return field{kind: kindValues, element: layout{of}, last: math.MaxInt16}
}

func structs(of ...field) field { return field{kind: kindStructs, element: of, last: math.MaxInt16} }

func (f field) since(version int16) field {
	f.first = version
	return f
}

func (f field) until(version int16) field {
	f.last = version
	return f
}

// tagWeight is how many elements a tag counts as: kmsg makes a map for it.
const tagWeight = 2

// walker steps over a request. It gives up once it has counted more than maxElements.
type walker struct {
	in       wire.Reader
	version  int16
	flexible bool
	elements int
}

// structure steps over the fields and their closing tags.
func (w *walker) structure(l layout) {
	for i := range l {
		w.field(&l[i])
	}
	w.tags()
}

func (w *walker) field(f *field) {
	if w.version < f.first || w.version > f.last {
		return
	}
	switch f.kind {
	case kindFixed:
		w.in.Take(f.size)
	case kindString:
		// Replies repeat names, and older versions have no room for a longer one.
		if len(w.in.Take(w.length(2))) > math.MaxInt16 {
			w.in.Fail()
		}
	case kindBytes:
		w.in.Take(w.length(4))
	case kindValues:
		for range w.count(w.length(4), 1) {
			w.field(&f.element[0])
		}
	case kindStructs:
		for range w.count(w.length(4), 1) {
			w.structure(f.element)
		}
	}
}

func (w *walker) tags() {
	if !w.flexible {
		return
	}
	for range w.count(w.uvarint(), tagWeight) {
		w.uvarint()
		w.in.Take(w.uvarint())
	}
}

// count adds n elements of the given weight, and returns how many to step over.
func (w *walker) count(n, weight int) int {
	if w.elements += min(n, maxElements+1) * weight; w.elements > maxElements {
		w.in.Fail()
		return 0
	}
	return n
}

// length reads the length of a string, bytes or array, which takes width bytes unless the version
// is flexible. Null has length 0.
func (w *walker) length(width int) int {
	if w.flexible {
		return max(w.uvarint()-1, 0)
	}
	return w.fixedLength(width)
}

func (w *walker) fixedLength(width int) int {
	switch b := w.in.Take(width); len(b) {
	case 2:
		return max(int(int16(binary.BigEndian.Uint16(b))), 0)
	case 4:
		return max(int(int32(binary.BigEndian.Uint32(b))), 0)
	}
	return 0
}

func (w *walker) uvarint() int {
	v := w.in.Uint()
	if v > math.MaxInt32 {
		w.in.Fail()
		return 0
	}
	return int(v)
}
