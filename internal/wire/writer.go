package wire

import "encoding/binary"

// Writer appends fields to a buffer. The zero value is ready to use.
type Writer struct{ buf []byte }

// Encoded returns what has been written.
func (w *Writer) Encoded() []byte { return w.buf }

// Byte writes one byte.
func (w *Writer) Byte(v byte) { w.buf = append(w.buf, v) }

// Bool writes 1 or 0.
func (w *Writer) Bool(v bool) {
	if v {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Uint writes an unsigned varint.
func (w *Writer) Uint(v uint64) { w.buf = binary.AppendUvarint(w.buf, v) }

// Int writes a zigzag varint.
func (w *Writer) Int(v int64) { w.buf = binary.AppendVarint(w.buf, v) }

// Count writes the number of elements that follow.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Bytes writes a length and the bytes.
func (w *Writer) Bytes(v []byte) {
	w.Count(len(v))
	w.buf = append(w.buf, v...)
}

// Text writes a length and the string.
func (w *Writer) Text(v string) {
	w.Count(len(v))
	w.buf = append(w.buf, v...)
}
