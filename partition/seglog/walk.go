package seglog

import (
	"errors"
	"fmt"
	"io"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// readAhead says how a walker trades system calls against bytes that it may not need.
type readAhead struct {
	// A frame of at least this size is read by itself, and only as far as it is asked for.
	large int
	// Across smaller frames, each read is longer than the last, up to this size.
	limit int
}

var (
	forHeaders  = readAhead{large: 2 << 10, limit: 64 << 10}
	forPayloads = readAhead{large: 64 << 10, limit: 256 << 10}
)

// walker reads the frames of one segment in order, and checks each against the one before.
type walker struct {
	file   vfs.File
	path   string
	salt   uint32
	sparse bool
	size   int64 // of the segment; nothing beyond is read
	ahead  readAhead
	// applied is the entry up to which replay passes over payloads, as a checkpoint stands for them.
	applied types.Index

	at   cursor
	term types.Term // no later entry has a lower one

	// buffer holds the bytes from bufferAt on. It is replaced and never reused, so payloads can point into it.
	buffer   []byte
	bufferAt int64
	run      int // bytes of small frames since the last large one
	reads    int
}

// walk opens the first size bytes of the segment, at its first frame.
func (s *segment) walk(fs vfs.FS, size int64, ahead readAhead) (*walker, error) {
	file, err := s.open(fs)
	if err != nil {
		return nil, err
	}
	h, err := s.loadHeader(file)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return h.walk(file, s.path(segmentSuffix), size, ahead), nil
}

func (h segmentHeader) walk(file vfs.File, path string, size int64, ahead readAhead) *walker {
	return &walker{file: file, path: path, salt: h.salt, sparse: h.sparse, size: size, ahead: ahead, at: h.start(), term: h.prevTerm}
}

func (w *walker) close() { _ = w.file.Close() } // It was only read.

// next returns the frame at w.at and steps over it.
func (w *walker) next() (frame, error) {
	position := w.at.position
	b, err := w.read(position, frameHeaderSize, 0)
	if err != nil {
		return frame{}, w.unreadable(position, w.at.index, "header", err)
	}
	f, err := decodeFrame(b, w.salt, position)
	if err != nil {
		return frame{}, w.unreadable(position, w.at.index, "header", err)
	}
	if err := w.at.admits(f.Header, w.term, w.sparse); err != nil {
		return frame{}, corrupt(w.path, position, "%v", err)
	}
	w.at, w.term = w.at.after(f.Header), f.Term
	if w.run += frameHeaderSize + f.Size; f.Size >= w.ahead.large {
		w.run = 0
	}
	return f, nil
}

// skipTo steps over frames until w.at is the place before entry i.
func (w *walker) skipTo(i types.Index) error {
	for w.at.index < i {
		if _, err := w.next(); err != nil {
			return err
		}
	}
	return nil
}

// entry returns the frame with its payload, whose checksum it verifies.
func (w *walker) entry(f frame) (Entry, error) {
	data, err := w.read(f.payloadPosition(), f.Size, frameHeaderSize)
	if err == nil && checksum(data) != f.payloadSum {
		err = errChecksum
	}
	if err != nil {
		return Entry{}, w.unreadable(f.position, f.Index, "payload", err)
	}
	return Entry{Header: f.Header, Data: data}, nil
}

func (w *walker) unreadable(position int64, i types.Index, part string, err error) error {
	if !errors.Is(err, errChecksum) && !errors.Is(err, errShort) {
		return fmt.Errorf("%s, byte %d: %w", w.path, position, err)
	}
	bad := corrupt(w.path, position, "%s of entry %d: %v", part, i, err)
	bad.mayBeTorn = true
	return bad
}

// buffered returns the n bytes at a position, if they need no read.
func (w *walker) buffered(position int64, n int) ([]byte, bool) {
	if n == 0 {
		return nil, true
	}
	from, to := position-w.bufferAt, position-w.bufferAt+int64(n)
	if from < 0 || to > int64(len(w.buffer)) {
		return nil, false
	}
	return w.buffer[from:to:to], true
}

// read returns the n bytes at a position. If it must read them, it reads at least extra more.
func (w *walker) read(position int64, n, extra int) ([]byte, error) {
	if b, ok := w.buffered(position, n); ok {
		return b, nil
	}
	if position+int64(n) > w.size {
		return nil, errShort
	}
	const growth = 8
	extra = max(extra, min(w.run*growth, w.ahead.limit))
	buffer := make([]byte, min(int64(n+extra), w.size-position))
	got, err := w.file.ReadAt(buffer, position)
	if got < n {
		if errors.Is(err, io.EOF) {
			err = errShort
		}
		return nil, err
	}
	w.buffer, w.bufferAt = buffer[:got], position
	w.reads++
	return buffer[:n:n], nil
}
