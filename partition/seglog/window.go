package seglog

import (
	"highwater/internal/types"
)

// A window stops growing at whichever of these it reaches first.
const (
	windowFrames = 256
	windowReads  = 32
	windowBytes  = 64 << 10

	// windowFrameCost is the size of a windowFrame, rounded up.
	windowFrameCost = 96
)

// window is a run of frames, read ahead for Raft, which asks for one entry at a time and for the
// same ones again. Its frames never change.
type window struct {
	charge
	owner   *logCache
	segment *segment
	frames  []windowFrame
	end     cursor
}

type windowFrame struct {
	frame
	// data is the verified payload, if it is small and came with the headers.
	data []byte
}

func (w *window) holds(i types.Index) bool { return w.frames[0].Index <= i && i < w.end.index }

// Header returns the header of entry i without reading a large payload. At the floor it returns
// Floor, which only stands for the entry. Below that, and beyond the last entry, it is ErrNotFound.
func (l *Log) Header(i types.Index) (Header, error) {
	if e, ok := l.cache.entry(i); ok {
		return e.Header, nil
	}
	return consistently(l, func(cuts uint64) (Header, error) {
		if floor := l.Floor(); i == floor.Index && i > 0 {
			return floor, nil
		}
		f, err := l.locate(i, cuts)
		return f.Header, err
	})
}

// Entry returns entry i if it is above the floor, or ErrNotFound. What comes from disk has passed its checksum.
func (l *Log) Entry(i types.Index) (Entry, error) {
	if e, ok := l.cache.entry(i); ok {
		return e, nil
	}
	return consistently(l, func(cuts uint64) (e Entry, err error) {
		f, err := l.locate(i, cuts)
		if err != nil || len(f.data) == f.Size {
			return Entry{Header: f.Header, Data: f.data}, err
		}
		v, err := l.viewOf(i)
		if err != nil {
			return Entry{}, err
		}
		err = l.walk(v, forHeaders, func(w *walker) (err error) {
			e, err = w.entry(f.frame)
			return err
		})
		return e, err
	})
}

// locate finds the frame of entry i in a window, which it reads if there is none.
func (l *Log) locate(i types.Index, cuts uint64) (windowFrame, error) {
	if i <= l.Floor().Index {
		return windowFrame{}, ErrNotFound
	}
	near := l.cache.windowFor(i)
	if near != nil && near.holds(i) {
		return near.frames[i-near.frames[0].Index], nil
	}
	v, err := l.viewOf(i)
	if err != nil {
		return windowFrame{}, err
	}
	var read *window
	err = l.walk(v, forHeaders, func(w *walker) (err error) {
		if err := v.segment.checkDense(); err != nil {
			return err
		}
		if near != nil && near.segment == v.segment {
			w.at = near.end
		} else {
			w.at = l.seek(v, atOrBefore(i))
		}
		if err = w.skipTo(i); err == nil {
			read, err = readWindow(w, v)
		}
		return err
	})
	if err != nil {
		return windowFrame{}, err
	}

	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.cuts == cuts && !l.closed {
		l.cache.addWindow(read)
	}
	return read.frames[0], nil
}

// readWindow reads at least one frame. A bad one further on only ends the window: the error is for
// whoever asks for that entry.
func readWindow(w *walker, v view) (*window, error) {
	result := &window{segment: v.segment}
	for reads, held := w.reads, 0; len(result.frames) < windowFrames && w.reads-reads < windowReads && held < windowBytes; {
		f, err := w.next()
		if err != nil && len(result.frames) == 0 {
			return nil, err
		}
		if err != nil {
			break
		}
		found := windowFrame{frame: f}
		if data, ok := w.buffered(f.payloadPosition(), f.Size); ok && f.Size < w.ahead.large && checksum(data) == f.payloadSum {
			found.data = append([]byte(nil), data...) // A copy, so that the window costs what it is charged.
		}
		result.frames = append(result.frames, found)
		held += cap(found.data)
		result.cost = int64(held + (cap(result.frames)+1)*windowFrameCost)
		if w.at.index >= v.next {
			break
		}
	}
	result.end = w.at
	return result, nil
}
