package wire

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrMalformed reports input that ends early, has bytes left over, or holds an impossible value.
var ErrMalformed = errors.New("malformed encoding")

// Reader consumes the fields that a Writer wrote. After the first bad field every read gives a
// zero value, so a decoder reads all its fields and checks Finish once.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader reads from b, which it does not copy.
func NewReader(b []byte) *Reader { return &Reader{rest: b} }

// Fail marks the input as malformed, for a value that the caller finds impossible.
func (r *Reader) Fail() { r.rest, r.bad = nil, true }

// Finish returns ErrMalformed unless every read succeeded and no input is left.
func (r *Reader) Finish() error {
	if r.bad || len(r.rest) > 0 {
		return ErrMalformed
	}
	return nil
}

// Take returns the next n bytes, which share memory with the input.
func (r *Reader) Take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.Fail()
		return nil
	}
	v := r.rest[:n:n]
	r.rest = r.rest[n:]
	return v
}

// Rest returns all the remaining bytes, which share memory with the input.
func (r *Reader) Rest() []byte { return r.Take(len(r.rest)) }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if v := r.Take(1); len(v) == 1 {
		return v[0]
	}
	return 0
}

// Bool reads 1 or 0.
func (r *Reader) Bool() bool {
	v := r.Byte()
	if v > 1 {
		r.Fail()
	}
	return v == 1
}

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a zigzag varint.
func (r *Reader) Int() int64 {
	v, n := binary.Varint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int32 reads a zigzag varint that must fit 32 bits.
func (r *Reader) Int32() int32 { return int32(r.within(math.MinInt32, math.MaxInt32)) }

// Int16 reads a zigzag varint that must fit 16 bits.
func (r *Reader) Int16() int16 { return int16(r.within(math.MinInt16, math.MaxInt16)) }

func (r *Reader) within(lowest, highest int64) int64 {
	v := r.Int()
	if v < lowest || v > highest {
		r.Fail()
		return 0
	}
	return v
}

// Count reads the number of elements that follow, each of at least minSize bytes. It refuses a
// number that the remaining input cannot hold, so the caller may allocate that many.
func (r *Reader) Count(minSize int) int {
	n := r.Uint()
	if n > uint64(len(r.rest)/minSize) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a length and that many bytes, which share memory with the input.
func (r *Reader) Bytes() []byte { return r.Take(r.Count(1)) }

// Text reads a length and a string.
func (r *Reader) Text() string { return string(r.Bytes()) }
