package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is the compression of a batch's records, numbered as on the wire.
type Codec int8

// Kafka's codecs.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// String returns the codec's name in Kafka's compression.type.
func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

const (
	chunkSize = 64 << 10
	// maxPooledBuffer keeps one large snappy block from pinning its buffer in the pool.
	maxPooledBuffer = 2 << 20
	// maxZstdWindow bounds the history that a frame can make the decoder allocate.
	// Compression levels up to 19 ask for 8 MiB at most.
	maxZstdWindow = 16 << 20
	// maxSnappyRatio follows from the format, whose densest element makes 64 bytes out of 3.
	maxSnappyRatio = 22
	// xerialHeaderSize covers xerialMagic and two version numbers.
	xerialHeaderSize = 16
)

var (
	// xerialMagic starts the framing in which Java clients send snappy. Others send one raw block.
	xerialMagic = []byte("\x82SNAPPY\x00")
	// lz4Magic starts an LZ4 frame. Our decoder also takes the legacy format, and clients' do not.
	lz4Magic = []byte("\x04\x22\x4d\x18")
)

// decompressor gives a compressed batch's records in chunks. It is pooled with its decoders,
// which are costly to make. None of them starts a goroutine.
type decompressor struct {
	codec    Codec
	limit    int64
	produced int64
	buffer   []byte

	input  bytes.Reader
	stream io.Reader // one of the three decoders, reading input; nil at its end
	gzip   gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder

	blocks []byte // the snappy input that is still to decode
	framed bool   // whether each of those blocks has a length before it
}

var decompressors = sync.Pool{New: func() any { return new(decompressor) }}

// newDecompressor starts on input, which may decompress to limit bytes (0: any number).
func newDecompressor(codec Codec, input []byte, limit int64) (*decompressor, error) {
	if codec > Zstd {
		return nil, fmt.Errorf("%w: %s; use gzip, snappy, lz4 or zstd", ErrUnknownCodec, codec)
	}
	if limit <= 0 {
		limit = math.MaxInt64
	}
	d := decompressors.Get().(*decompressor)
	d.codec, d.limit, d.produced = codec, limit, 0
	if err := d.start(input); err != nil {
		err = d.explain(err)
		d.release()
		return nil, err
	}
	return d, nil
}

func (d *decompressor) start(input []byte) (err error) {
	d.input.Reset(input)
	switch d.codec {
	case Gzip:
		d.stream = &d.gzip
		return d.gzip.Reset(&d.input)
	case LZ4:
		if !bytes.HasPrefix(input, lz4Magic) {
			return errors.New("not an LZ4 frame")
		}
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.stream = d.lz4
		d.lz4.Reset(&d.input)
	case Zstd:
		if d.zstd == nil {
			d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1),
				zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderMaxMemory(maxZstdWindow), zstd.WithDecodeBuffersBelow(0))
			if err != nil {
				return err
			}
		}
		d.stream = d.zstd
		return d.zstd.Reset(&d.input)
	default:
		d.blocks, d.framed = input, len(input) >= xerialHeaderSize && bytes.HasPrefix(input, xerialMagic)
		if d.framed {
			d.blocks = input[xerialHeaderSize:]
		}
	}
	return nil
}

// release returns d to the pool, and lets go of the batch.
func (d *decompressor) release() {
	d.input.Reset(nil)
	d.stream, d.blocks = nil, nil
	if cap(d.buffer) > maxPooledBuffer {
		d.buffer = nil
	}
	decompressors.Put(d)
}

// next returns more bytes, valid until the next call, or none at the end.
func (d *decompressor) next() (chunk []byte, err error) {
	for len(chunk) == 0 && (d.stream != nil || len(d.blocks) > 0) {
		if d.stream != nil {
			chunk, err = d.readStream()
		} else {
			chunk, err = d.readSnappyBlock()
		}
		if err != nil {
			return nil, d.explain(err)
		}
	}
	return chunk, nil
}

func (d *decompressor) readStream() ([]byte, error) {
	n, err := d.stream.Read(d.room(chunkSize))
	if errors.Is(err, io.EOF) {
		d.stream = nil
	} else if err != nil {
		return nil, err
	}
	return d.buffer[:n], d.count(n)
}

func (d *decompressor) readSnappyBlock() ([]byte, error) {
	block, rest := d.blocks, []byte(nil)
	if d.framed {
		if len(block) < 4 || int64(binary.BigEndian.Uint32(block)) > int64(len(block)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(block))
		block, rest = block[4:end], block[end:]
	}
	d.blocks = rest
	size, err := snappy.DecodedLen(block)
	if err != nil || size/maxSnappyRatio > len(block) {
		return nil, snappy.ErrCorrupt
	}
	if err := d.count(size); err != nil {
		return nil, err
	}
	// Decode would accept the S2 extensions too, which consumers cannot read.
	return snappy.DecodeStrict(d.room(size), block)
}

func (d *decompressor) room(size int) []byte {
	if cap(d.buffer) < size {
		d.buffer = make([]byte, max(size, chunkSize))
	}
	return d.buffer[:size]
}

func (d *decompressor) count(n int) error {
	if d.produced += int64(n); d.produced > d.limit {
		return fmt.Errorf("%w: it decompresses to more than %d bytes, the node's message.max.decompressed.bytes", ErrTooLarge, d.limit)
	}
	return nil
}

// explain turns a decoder's error into one of this package's.
func (d *decompressor) explain(err error) error {
	switch {
	case errors.Is(err, ErrTooLarge):
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("%w: its zstd window is above %d bytes; use compression level 19 or lower", ErrInvalid, maxZstdWindow)
	}
	return fmt.Errorf("%w: %s: %w", ErrInvalid, d.codec, err)
}
