package seglog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Every file starts with a preamble: four bytes of magic, the format version, and a checksum of
// those two alone. Its layout never changes, so a newer format is never confused with a flipped bit.
const (
	formatVersion = 1
	preambleSize  = 12
	checksumSize  = 4

	segmentMagic    = "HWSG"
	indexMagic      = "HWIX"
	checkpointMagic = "HWCP"
	markMagic       = "HWSY"
	manifestMagic   = "HWMF"
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errChecksum = errors.New("checksum mismatch")
	errShort    = errors.New("the file ends early")
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// placedChecksum holds only for these bytes at this position of a file with this salt.
// So a frame inside a record does not pass for one, even if it was copied from the same segment.
func placedChecksum(salt uint32, position int64, b []byte) uint32 {
	return crc32.Update(salt^uint32(position)^uint32(position>>32), castagnoli, b)
}

func appendChecksum(b []byte) []byte { return le.AppendUint32(b, checksum(b)) }

func endsWithChecksum(b []byte) bool {
	n := len(b) - checksumSize
	return le.Uint32(b[n:]) == checksum(b[:n])
}

func preamble(magic string) []byte {
	return appendChecksum(le.AppendUint32([]byte(magic), formatVersion))
}

func checkPreamble(magic string, b []byte) error {
	switch {
	case len(b) < preambleSize:
		return errShort
	case string(b[:len(magic)]) != magic:
		return fmt.Errorf("it does not start with %q", magic)
	case !endsWithChecksum(b[:preambleSize]):
		return errChecksum
	case le.Uint32(b[len(magic):]) != formatVersion:
		return fmt.Errorf("format %d: %w", le.Uint32(b[len(magic):]), errNewerFormat)
	}
	return nil
}

// unwrap returns what lies between a preamble and a final checksum of everything before it.
func unwrap(magic string, b []byte, minBody int) (fields, error) {
	if err := checkPreamble(magic, b); err != nil {
		return nil, err
	}
	if len(b) < preambleSize+minBody+checksumSize {
		return nil, errShort
	}
	if !endsWithChecksum(b) {
		return nil, errChecksum
	}
	return b[preambleSize : len(b)-checksumSize], nil
}

// blame turns the failure to decode the start of a file into an error that names the file.
func blame(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNewerFormat):
		return fmt.Errorf("%s: %w", path, err)
	}
	return corrupt(path, 0, "%v", err)
}

// fields consumes fixed-width integers from bytes whose length has been checked.
type fields []byte

func (f *fields) take(n int) []byte {
	b := (*f)[:n]
	*f = (*f)[n:]
	return b
}

func (f *fields) uint32() uint32 { return le.Uint32(f.take(4)) }
func (f *fields) uint64() uint64 { return le.Uint64(f.take(8)) }

func appendUint64s(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = le.AppendUint64(b, v)
	}
	return b
}
