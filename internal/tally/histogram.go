package tally

import (
	"sync/atomic"
	"time"
)

// bounds reach from the sync of a fast disk to the longest wait of a request.
var bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Histogram counts durations by their size. It is safe for concurrent use.
type Histogram struct {
	counts [len(bounds) + 1]atomic.Uint64 // the last is for what exceeds every bound
	// micros is the sum. In nanoseconds, ten thousand waiting consumers would overflow it in three weeks.
	micros atomic.Uint64
}

// Since counts the time that has passed since start.
func (h *Histogram) Since(start time.Time) { h.observe(time.Since(start)) }

// observe counts one duration.
func (h *Histogram) observe(d time.Duration) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	h.counts[i].Add(1)
	h.micros.Add(uint64((max(d, 0) + time.Microsecond/2) / time.Microsecond))
}

// Distribution is a Histogram as it was read, in seconds.
type Distribution struct {
	Count uint64
	Sum   float64
	// AtMost holds, for each bound, how many durations did not exceed it.
	AtMost map[float64]uint64
}

// Read holds up no observer, so Sum may be off by those that are at work. The counts always agree.
func (h *Histogram) Read() Distribution {
	d := Distribution{Sum: float64(h.micros.Load()) / 1e6, AtMost: make(map[float64]uint64, len(bounds))}
	for i := range h.counts {
		if d.Count += h.counts[i].Load(); i < len(bounds) {
			d.AtMost[bounds[i].Seconds()] = d.Count
		}
	}
	return d
}
