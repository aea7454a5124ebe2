package seglog

import (
	"fmt"
	"os"
	"time"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// copyLimit is the largest payload that is copied next to its header. A larger one is handed to
// the kernel where it lies.
const copyLimit = 2 << 10

// Append writes entries behind the last one, and shows them to readers. They are durable after
// Sync. It keeps their Data. If one of them is invalid, it writes none.
func (l *Log) Append(entries []Entry) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.stopped != nil {
		return l.stopped
	}
	if err := l.prepare(entries); err != nil {
		return fmt.Errorf("append to %s: %w", l.dir, err)
	}
	for len(entries) > 0 {
		n := l.fitting(entries)
		var err error
		if n == 0 {
			if err = l.roll(); err != nil && l.stopped == nil {
				err = l.poison(err) // The caller cannot tell how many of its entries were written.
			}
		} else {
			err = l.write(entries[:n])
		}
		if err != nil {
			return err
		}
		entries = entries[n:]
	}
	return nil
}

// prepare completes the entries' headers, and checks that they continue the log.
func (l *Log) prepare(entries []Entry) error {
	at, term := l.written.end, l.written.last.Term
	for i := range entries {
		e := &entries[i]
		if err := e.complete(); err != nil {
			return err
		}
		if err := at.admits(e.Header, term, false); err != nil {
			return err
		}
		at, term = at.after(e.Header), e.Term
	}
	return nil
}

// fitting returns how many of the entries belong in the active segment. An empty one takes any entry.
func (l *Log) fitting(entries []Entry) int {
	l.mu.RLock()
	limits := l.limits
	l.mu.RUnlock()
	s, at := l.activeSegment(), l.written.end
	created := time.UnixMilli(int64(s.header.Load().created))
	if at.index > s.first && limits.SegmentAge > 0 && l.now().Sub(created) >= limits.SegmentAge {
		return 0
	}
	for n, e := range entries {
		at = at.after(e.Header)
		if e.Index > s.first && limits.SegmentBytes > 0 && at.position > limits.SegmentBytes {
			return n
		}
	}
	return len(entries)
}

// write puts entries into the active segment with one call, and then publishes them.
func (l *Log) write(entries []Entry) error {
	s, at := l.activeSegment(), l.written.end
	buffers := encodeFrames(entries, s.header.Load().salt, at.position, l.durable())
	if err := l.active.WriteAt(at.position, buffers...); err != nil {
		return l.poison(err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.cache.append(entries, at.offset)
	l.backlog = append(l.backlog, buffers...)
	for _, e := range entries {
		s.index.note(at, l.indexInterval)
		at = at.after(e.Header)
	}
	if l.stream == nil || at.position-l.synced.end.position > journalLimit {
		l.backlog = nil
	}
	l.size += at.position - s.size
	s.size = at.position
	l.written = tip{last: entries[len(entries)-1].Header, end: at}
	return nil
}

func encodeFrames(entries []Entry, salt uint32, position int64, synced types.Index) [][]byte {
	size := 0
	for _, e := range entries {
		if size += frameHeaderSize; e.Size <= copyLimit {
			size += e.Size
		}
	}
	var buffers [][]byte
	b := make([]byte, 0, size)
	for _, e := range entries {
		f := frame{Header: e.Header, position: position, payloadSum: checksum(e.Data), synced: synced}
		b, position = f.appendTo(b, salt), f.end()
		if e.Size <= copyLimit {
			b = append(b, e.Data...)
		} else {
			buffers, b = append(buffers, b, e.Data), b[len(b):]
		}
	}
	if len(b) > 0 {
		buffers = append(buffers, b)
	}
	return buffers
}

// Roll seals the active segment, unless it is empty. If there is no room for the next, it fails
// without poisoning the log.
func (l *Log) Roll() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.stopped != nil || l.written.end.index == l.activeSegment().first {
		return l.stopped
	}
	return l.roll()
}

// roll seals the active segment and starts the next. The sync comes first, so that the mere
// existence of a segment proves that all before it are whole.
func (l *Log) roll() error {
	if err := l.sync(); err != nil {
		return err
	}
	old, end := l.activeSegment(), l.written.end
	s, err := l.stageSegment(segmentHeader{
		segmentName: segmentName{base: end.offset, first: end.index},
		ordinal:     old.header.Load().nextOrdinal(),
		prevTerm:    l.written.last.Term,
	})
	if err != nil {
		return err
	}
	if err = vfs.Publish(l.fs, s.path(segmentSuffix)); err == nil {
		err = l.activate(s)
	}
	if err != nil {
		return l.poison(err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	old.index.seal(end)
	l.segments = append(l.segments, s)
	l.size += s.size
	l.written.end, l.synced.end = s.start(), s.start()
	return nil
}

// stageSegment writes an empty segment for vfs.Publish, so that it appears with its whole header or not at all.
func (l *Log) stageSegment(h segmentHeader) (*segment, error) {
	h.span, h.salt, h.created = 1, newSalt(), types.Timestamp(l.now().UnixMilli())
	s := newSegment(l.dir, h)
	return s, vfs.WriteSynced(l.fs, s.path(segmentSuffix)+vfs.TempSuffix, h.encode())
}

// activate opens a segment for writing, in place of one that is synced.
func (l *Log) activate(s *segment) error {
	f, err := l.fs.OpenFile(s.path(segmentSuffix), os.O_RDWR)
	if err != nil {
		return err
	}
	if l.active != nil {
		_ = l.active.Close() // Its sync has reported all that could go wrong.
	}
	l.active = f
	return nil
}
