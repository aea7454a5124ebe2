package batch

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// zstdWindow is the most that the format asks every decoder to support.
const zstdWindow = 8 << 20

// compressor is pooled with its encoders, which are costly to make. None of them starts a goroutine.
type compressor struct {
	input  *bufio.Writer // gathers small records into chunks
	gzip   *gzip.Writer
	snappy xerialWriter
	lz4    *lz4.Writer
	zstd   *zstd.Encoder
	output bytes.Buffer
}

var compressors = sync.Pool{New: func() any { return &compressor{input: bufio.NewWriterSize(nil, chunkSize)} }}

// compress appends to out what fill writes, which is size bytes, in a form that every client reads.
func compress(codec Codec, out *bytes.Buffer, size int64, fill func(io.Writer) error) error {
	if codec == None {
		return fill(out)
	}
	c := compressors.Get().(*compressor)
	defer c.release()
	encoder, err := c.start(codec, size)
	if err != nil {
		return err
	}
	c.input.Reset(encoder)
	if err := fill(c.input); err != nil {
		return err
	}
	if err := c.input.Flush(); err != nil {
		return err
	}
	if err := encoder.Close(); err != nil {
		return err
	}
	out.Write(c.output.Bytes())
	return nil
}

func (c *compressor) start(codec Codec, size int64) (encoder io.WriteCloser, err error) {
	switch codec {
	case Gzip:
		if c.gzip == nil {
			c.gzip = gzip.NewWriter(nil)
		}
		c.gzip.Reset(&c.output)
		return c.gzip, nil
	case LZ4:
		if c.lz4 == nil {
			c.lz4 = lz4.NewWriter(nil)
		}
		c.lz4.Reset(&c.output)
		return c.lz4, c.lz4.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)) // as Kafka writes it
	case Zstd:
		if c.zstd == nil {
			c.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindow), zstd.WithLowerEncoderMem(true))
			if err != nil {
				return nil, err
			}
		}
		c.zstd.ResetContentSize(&c.output, size) // Without the size, kafka-python stops at 1 MiB.
		return c.zstd, nil
	default:
		c.snappy.start(&c.output)
		return &c.snappy, nil
	}
}

func (c *compressor) release() {
	if c.output.Reset(); c.output.Cap() > maxPooledBuffer {
		c.output = bytes.Buffer{}
	}
	compressors.Put(c)
}

// xerialWriter frames snappy as Java clients do. One raw block would need all its input at once.
type xerialWriter struct {
	out   *bytes.Buffer
	block []byte
}

func (x *xerialWriter) start(out *bytes.Buffer) {
	x.out = out
	out.Write(xerialMagic)
	out.WriteString("\x00\x00\x00\x01\x00\x00\x00\x01") // the version, and the oldest that can read it
}

func (x *xerialWriter) Write(p []byte) (int, error) {
	for at := 0; at < len(p); at += chunkSize {
		x.block = snappy.Encode(x.block[:cap(x.block)], p[at:min(at+chunkSize, len(p))])
		x.out.Write(binary.BigEndian.AppendUint32(x.out.AvailableBuffer(), uint32(len(x.block))))
		x.out.Write(x.block)
	}
	return len(p), nil
}

func (*xerialWriter) Close() error { return nil }
