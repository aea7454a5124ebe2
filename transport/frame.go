package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A frame is a header and a body:
//
//	length  uint32  of the body
//	crc     uint32  CRC-32C of the rest of the header and of the body
//	kind    uint8
//	id      uint64  pairs a reply with its request
const frameHeaderSize = 17

type frameKind uint8

const (
	kindHello      frameKind = 1
	kindReply      frameKind = 2
	kindBeats      frameKind = 3
	kindAppend     frameKind = 4
	kindVote       frameKind = 5
	kindPreVote    frameKind = 6
	kindTimeoutNow frameKind = 7
	kindCall       frameKind = 8
	kindReach      frameKind = 9
	kindRoll       frameKind = 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type frameHeader [frameHeaderSize]byte

func (h *frameHeader) length() int     { return int(binary.BigEndian.Uint32(h[0:])) }
func (h *frameHeader) kind() frameKind { return frameKind(h[8]) }
func (h *frameHeader) id() uint64      { return binary.BigEndian.Uint64(h[9:]) }

func (h *frameHeader) checksum(body ...[]byte) uint32 {
	sum := crc32.Checksum(h[8:], castagnoli)
	for _, part := range body {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}

// encodeFrame returns the header followed by the parts of the body, which it does not copy.
func encodeFrame(kind frameKind, id uint64, body ...[]byte) [][]byte {
	h := new(frameHeader)
	binary.BigEndian.PutUint32(h[0:], uint32(totalSize(body)))
	h[8] = byte(kind)
	binary.BigEndian.PutUint64(h[9:], id)
	binary.BigEndian.PutUint32(h[4:], h.checksum(body...))
	return append([][]byte{h[:]}, body...)
}

func totalSize(parts [][]byte) int {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	return size
}

// readHeader reads a frame's header, and refuses a body above the limit before memory is taken for it.
func readHeader(r io.Reader, limit int) (*frameHeader, error) {
	h := new(frameHeader)
	if _, err := io.ReadFull(r, h[:]); err != nil {
		return nil, err
	}
	if h.length() < 0 || h.length() > limit {
		return nil, fmt.Errorf("frame of %d bytes is above the limit of %d", uint32(h.length()), limit)
	}
	return h, nil
}

func readBody(r io.Reader, h *frameHeader) ([]byte, error) {
	body := make([]byte, h.length())
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	if h.checksum(body) != binary.BigEndian.Uint32(h[4:]) {
		return nil, errors.New("frame fails its checksum")
	}
	return body, nil
}

// readFrame reads a whole frame, which must be of one kind.
func readFrame(r io.Reader, kind frameKind, limit int) (id uint64, body []byte, err error) {
	h, err := readHeader(r, limit)
	if err != nil {
		return 0, nil, err
	}
	if h.kind() != kind {
		return 0, nil, fmt.Errorf("got a frame of kind %d, expected %d", h.kind(), kind)
	}
	body, err = readBody(r, h)
	return h.id(), body, err
}

// lane says what a connection carries. Keeping them apart means that a vote never waits behind
// megabytes of records.
type lane uint8

const (
	laneControl lane = iota // votes and heartbeats
	laneBulk                // log entries
	laneCalls               // calls between the layers above
	laneCount

	laneNone = laneCount // the connection ends after the handshake
)

const (
	// maxCallBytes bounds the body of a call, and of its answer.
	maxCallBytes = 16 << 20
	// maxBulkBytes bounds the answer to a bulk call. It has room for the largest entry of a log.
	maxBulkBytes = 33 << 20
)

// frameLimit bounds the body of a frame on the lane.
func (l lane) frameLimit() int {
	switch l {
	case laneBulk:
		return maxBulkBytes + 1<<10
	case laneCalls:
		return maxCallBytes + 1<<10
	default:
		return 8 << 20 // a heartbeat for every partition that a cluster may have
	}
}
