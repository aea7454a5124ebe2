package journal

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"highwater/internal/notify"
	"highwater/internal/vfs"
)

const (
	// The ring doubles, in steps between these. It costs an idle node nothing, and no step holds
	// commits up for long.
	minGrowth = 256 << 10
	maxGrowth = 2 << 20

	retryPause = time.Second
	endless    = place(math.MaxInt64)
)

// Run calls Tidy whenever there is need, until ctx ends. It tells report when that starts to fail.
func (j *Journal) Run(ctx context.Context, report func(error)) {
	for failing := false; ; {
		select {
		case <-j.untidy:
		case <-ctx.Done():
			return
		}
		fault := errors.Join(j.fault(), j.Tidy())
		if fault != nil {
			if !failing {
				report(fault)
			}
			notify.Sleep(ctx, retryPause)
		}
		if failing = fault != nil; j.fault() != nil {
			j.askToTidy() // No commit will, as none is taken.
		}
	}
}

func (j *Journal) fault() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.broken
}

func (j *Journal) askToTidy() { notify.Poke(j.untidy) }

func (j *Journal) growth() place {
	return min(max(j.head.size, minGrowth), maxGrowth, j.limit-j.head.size)
}

func (j *Journal) wantsGrowth() bool { return j.growth() > 0 && j.head.size-j.end < j.growth() }

func (j *Journal) wantsRetirement() bool {
	return j.durable > j.head.start && j.durable+j.reserved-j.head.start.floor() > j.limit/2
}

// wantsRoom needs mu, as do the three above.
func (j *Journal) wantsRoom() bool { return j.wantsGrowth() || j.wantsRetirement() }

// Tidy makes room: it lets the ring grow, frees it once it is half full, and empties a journal that
// has failed. Commits go on meanwhile. After an error it may be tried again.
func (j *Journal) Tidy() error {
	j.tidyMu.Lock()
	defer j.tidyMu.Unlock()
	j.mu.Lock()
	h, cut, broken := j.head, j.durable, j.broken
	grows, growth, retires := j.wantsGrowth(), j.growth(), j.wantsRetirement()
	j.mu.Unlock()
	switch {
	case j.file == nil:
		return errClosed
	case broken != nil:
		if err := j.settle(j.streamsBefore(endless)); err != nil {
			return err
		}
		return j.restart(h.size)
	case grows:
		return j.grow(h, growth)
	case retires:
		return j.retire(h, cut)
	}
	return nil
}

// grow writes the new blocks, since a sync of blocks that were merely allocated writes metadata too.
func (j *Journal) grow(h head, by place) error {
	zeros := vfs.AlignedBuffer(int(by))
	j.fileMu.Lock()
	defer j.fileMu.Unlock()
	err := j.file.WriteAt(int64(ringStart+h.size), zeros)
	if err = errors.Join(err, j.file.Sync()); err != nil {
		_ = j.file.Truncate(int64(ringStart + h.size)) // Only frees the space.
		return err
	}
	h.size += by
	return j.moveHead(h)
}

// retire frees the ring up to the end of a commit.
func (j *Journal) retire(h head, cut place) error {
	streams := j.streamsBefore(cut)
	if err := j.settle(streams); err != nil {
		return err
	}
	j.fileMu.Lock()
	defer j.fileMu.Unlock()
	h.start = cut
	if err := j.moveHead(h); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range streams {
		if s.taken <= cut {
			j.forget(s)
		}
	}
	return nil
}

// moveHead needs fileMu.
func (j *Journal) moveHead(h head) error {
	if err := j.writeHead(h); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.head = h
	return nil
}

// streamsBefore returns the streams that may have a record before a place.
func (j *Journal) streamsBefore(p place) map[string]*Stream {
	j.mu.Lock()
	defer j.mu.Unlock()
	streams := maps.Clone(j.live)
	maps.DeleteFunc(streams, func(_ string, s *Stream) bool { return s.first >= p })
	return streams
}

func (j *Journal) settle(streams map[string]*Stream) error {
	return j.forEach(slices.Sorted(maps.Keys(streams)), func(name string) error { return streams[name].settle() })
}
