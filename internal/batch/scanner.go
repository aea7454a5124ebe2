package batch

import (
	"encoding/binary"
	"fmt"
	"math"

	"highwater/internal/types"
)

// payloadMode says which of keys, values and headers a scanner returns. A key or value that it only
// steps over comes back empty, or nil if it is null.
type payloadMode uint8

const (
	skipPayload payloadMode = iota
	keepKeys                // each until the next record is read
	keepPayload
)

// scanner decodes the records of one batch. It sees a compressed batch a chunk at a time, so its
// memory does not depend on the sizes that records claim. After the first error, which stays in
// err, every read gives a zero value.
type scanner struct {
	chunk  []byte        // the unread bytes at hand
	source *decompressor // gives further chunks; nil if the batch is not compressed
	left   int64         // the unread bytes of the current record
	size   int64         // all bytes of the current record, after its length
	key    []byte        // the memory that keepKeys reuses
	err    error
}

func (b Batch) scan(maxDecompressed int64) (scanner, error) {
	if b.Codec() == None {
		return scanner{chunk: b[headerSize:]}, nil
	}
	source, err := newDecompressor(b.Codec(), b[headerSize:], maxDecompressed)
	return scanner{source: source}, err
}

func (s *scanner) close() {
	if s.source != nil {
		s.source.release()
	}
}

// begin reads the length that starts a record.
func (s *scanner) begin() {
	s.left = binary.MaxVarintLen32
	s.size = int64(s.varint32())
	s.left = s.size
}

// record reads the next record. Its offset and timestamp are deltas from the batch's bases.
func (s *scanner) record(mode payloadMode) Record {
	var r Record
	s.begin()
	s.byte() // attributes, which the format leaves unused
	r.Timestamp = types.Timestamp(s.varint(binary.MaxVarintLen64))
	r.Offset = types.Offset(s.varint32())
	r.Key = s.bytes(s.varint32(), mode)
	if mode == keepKeys {
		mode = skipPayload
	}
	r.Value = s.bytes(s.varint32(), mode)
	headers := s.varint32()
	if headers < 0 {
		s.fail("a header count is negative")
	}
	for ; headers > 0 && s.err == nil; headers-- {
		keySize := s.varint32()
		if keySize < 0 {
			s.fail("a header has no key")
		}
		key := s.bytes(keySize, mode)
		value := s.bytes(s.varint32(), mode)
		if mode == keepPayload {
			r.Headers = append(r.Headers, Header{Key: string(key), Value: value})
		}
	}
	if s.left != 0 {
		s.fail("a record is longer than its fields")
	}
	return r
}

// finish checks that nothing follows the last record. Reaching the end of a compressed stream also
// verifies the codec's own checksum.
func (s *scanner) finish() error {
	if s.more() {
		s.fail("bytes follow its last record")
	}
	return s.err
}

// more reports whether there is a byte to read, and if so leaves at least one in s.chunk.
func (s *scanner) more() bool {
	if len(s.chunk) == 0 && s.source != nil && s.err == nil {
		s.chunk, s.err = s.source.next()
	}
	return len(s.chunk) > 0
}

func (s *scanner) fail(reason string) {
	if s.err == nil {
		s.err = fmt.Errorf("%w: %s", ErrInvalid, reason)
	}
	s.chunk = nil
}

// take returns the next bytes of the record: at least one unless it fails, and at most n.
func (s *scanner) take(n int) []byte {
	switch {
	case int64(n) > s.left:
		s.fail("a field runs past the end of its record")
	case !s.more():
		s.fail("it ends before its last record does")
	}
	n = min(n, len(s.chunk))
	taken := s.chunk[:n:n]
	s.chunk, s.left = s.chunk[n:], s.left-int64(n)
	return taken
}

func (s *scanner) byte() byte {
	if len(s.chunk) > 0 && s.left > 0 { // the common case of take(1)
		v := s.chunk[0]
		s.chunk, s.left = s.chunk[1:], s.left-1
		return v
	}
	if v := s.take(1); len(v) == 1 {
		return v[0]
	}
	return 0
}

// varint has a short way for one or two bytes, which nearly all lengths and deltas take.
func (s *scanner) varint(maxBytes int) int64 {
	if b := s.chunk; len(b) >= 2 && s.left >= 2 && b[0]&b[1] < 0x80 {
		v, n := int64(b[0]), 1
		if v >= 0x80 {
			v, n = v&0x7f|int64(b[1])<<7, 2
		}
		s.chunk, s.left = b[n:], s.left-int64(n)
		return v>>1 ^ -(v & 1)
	}
	var v uint64
	for i := range maxBytes {
		b := s.byte()
		if i == binary.MaxVarintLen64-1 && b > 1 {
			break
		}
		v |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			return int64(v>>1) ^ -int64(v&1)
		}
	}
	s.fail("a varint overflows")
	return 0
}

func (s *scanner) varint32() int32 {
	v := s.varint(binary.MaxVarintLen32)
	if v < math.MinInt32 || v > math.MaxInt32 {
		s.fail("a varint overflows")
		return 0
	}
	return int32(v)
}

// bytes reads a field of the given size, where -1 means null.
func (s *scanner) bytes(size int32, mode payloadMode) []byte {
	if size < -1 {
		s.fail("a field has a negative length")
	}
	if size < 0 {
		return nil
	}
	field := []byte{}
	if mode == keepKeys && s.key != nil {
		field = s.key[:0]
	}
	for n := int(size); n > 0 && s.err == nil; {
		part := s.take(n)
		n -= len(part)
		switch {
		case mode == skipPayload:
		case s.source == nil:
			field = part
		default: // the next chunk overwrites this one
			field = append(field, part...)
		}
	}
	if mode == keepKeys && s.source != nil {
		s.key = field
	}
	return field
}
