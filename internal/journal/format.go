package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// The file is two blocks, each with a copy of the head, and then the ring.
const (
	magic         = "HWJN"
	formatVersion = 1
	preambleSize  = 12
	headSize      = 32
	blockSize     = 4096
	ringStart     = 2 * blockSize

	recordHeaderSize = 32
	maxLabel         = math.MaxUint8
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// ErrDamaged means that the journal cannot tell which logs have lost writes.
	ErrDamaged = errors.New("the journal is damaged")
	// errNewerFormat means that a later release has written the journal.
	errNewerFormat = errors.New("the journal was written by a newer release")
)

func checksum(b []byte) uint32       { return crc32.Checksum(b, castagnoli) }
func appendChecksum(b []byte) []byte { return le.AppendUint32(b, checksum(b)) }

func endsWithChecksum(b []byte) bool {
	return le.Uint32(b[len(b)-4:]) == checksum(b[:len(b)-4])
}

// place counts the bytes of records since the journal was last emptied. It does not wrap.
type place int64

func (p place) floor() place { return p &^ (blockSize - 1) }
func (p place) ceil() place  { return (p + blockSize - 1).floor() }

// head says which records count.
type head struct {
	salt  uint32 // changes whenever places start again from 0
	start place  // of the oldest record
	size  place  // of the ring, in whole blocks. It grows only before the ring first wraps.
}

func (h head) encode() []byte {
	b := appendChecksum(le.AppendUint32([]byte(magic), formatVersion))
	b = le.AppendUint64(le.AppendUint32(b, h.salt), uint64(h.start))
	return appendChecksum(le.AppendUint32(b, uint32(h.size/blockSize)))
}

func decodeHead(b []byte) (head, error) {
	if len(b) < headSize || string(b[:len(magic)]) != magic || !endsWithChecksum(b[:preambleSize]) {
		return head{}, ErrDamaged
	}
	if version := le.Uint32(b[len(magic):]); version != formatVersion {
		return head{}, fmt.Errorf("%w (format %d)", errNewerFormat, version)
	}
	h := head{salt: le.Uint32(b[12:]), start: place(le.Uint64(b[16:])), size: place(le.Uint32(b[24:])) * blockSize}
	if !endsWithChecksum(b[:headSize]) || h.start < 0 || h.start > math.MaxInt64/2 {
		return head{}, ErrDamaged
	}
	return h, nil
}

// eachPart calls f with the one or two parts of the file that hold b, which starts at p.
func (h head) eachPart(p place, b []byte, f func(position int64, part []byte) error) error {
	for len(b) > 0 {
		n := min(place(len(b)), h.size-p%h.size)
		if err := f(int64(ringStart+p%h.size), b[:n]); err != nil {
			return err
		}
		p, b = p+n, b[n:]
	}
	return nil
}

// Record is one write of a stream.
type Record struct {
	// Note says what the data is. It is intact even if the data is not.
	Note []byte
	// Data is nil if it has been damaged since it was committed.
	Data []byte
}

// header precedes a record's label, which is its stream's name and its note, and its data. A record
// without a note makes the earlier ones of its stream void.
type header struct {
	at                 place
	batch              place // where its commit starts. All before that was durable when it was written.
	nameSize, noteSize int
	dataSize           int
	labelSum, dataSum  uint32
}

func (h header) end() place { return h.at + place(recordHeaderSize+h.nameSize+h.noteSize+h.dataSize) }

func (h header) appendTo(b []byte, salt uint32) []byte {
	start := len(b)
	b = le.AppendUint32(le.AppendUint64(b, uint64(h.at)), uint32(h.at-h.batch))
	b = le.AppendUint32(append(b, byte(h.nameSize), byte(h.noteSize), 0, 0), uint32(h.dataSize))
	b = le.AppendUint32(le.AppendUint32(b, h.labelSum), h.dataSum)
	return le.AppendUint32(b, crc32.Update(salt, castagnoli, b[start:]))
}

// decodeHeader accepts only a header that was written at this place, under this salt.
func decodeHeader(b []byte, salt uint32, at place) (header, bool) {
	if place(le.Uint64(b)) != at || b[12] == 0 || le.Uint32(b[28:]) != crc32.Update(salt, castagnoli, b[:28]) {
		return header{}, false
	}
	return header{
		at: at, batch: at - place(le.Uint32(b[8:])), nameSize: int(b[12]), noteSize: int(b[13]),
		dataSize: int(le.Uint32(b[16:])), labelSum: le.Uint32(b[20:]), dataSum: le.Uint32(b[24:]),
	}, true
}

// mendBit reports whether b is valid, if need be after it has flipped one bit back. In so few
// bytes, no two texts with the same checksum are as close as two bits.
func mendBit(b []byte, valid func() bool) (ok, mended bool) {
	if valid() {
		return true, false
	}
	for bit := range 8 * len(b) {
		if b[bit/8] ^= 1 << (bit % 8); valid() {
			return true, true
		}
		b[bit/8] ^= 1 << (bit % 8)
	}
	return false, false
}
