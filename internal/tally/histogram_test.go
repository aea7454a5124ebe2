package tally

import (
	"testing"
	"time"
)

func TestADurationCountsTowardEveryBoundThatItDoesNotExceed(t *testing.T) {
	var h Histogram
	for _, d := range []time.Duration{-time.Second, time.Millisecond, time.Millisecond + 1, time.Hour} {
		h.observe(d)
	}
	got := h.Read()
	if got.Count != 4 || got.Sum != 3600.002 {
		t.Errorf("count %d and sum %v, want 4 and 3600.002", got.Count, got.Sum)
	}
	for bound, want := range map[float64]uint64{0.0001: 1, 0.0005: 1, 0.001: 2, 0.0025: 3, 30: 3} {
		if got.AtMost[bound] != want {
			t.Errorf("%d took at most %v s, want %d", got.AtMost[bound], bound, want)
		}
	}
}

func TestTheSumHoldsMoreThanADuration(t *testing.T) {
	const century = 100 * 365 * 24 * time.Hour
	var h Histogram
	for range 10 {
		h.observe(century)
	}
	if got := h.Read().Sum; got != 10*century.Seconds() {
		t.Errorf("the sum of ten centuries is %v s", got)
	}
}

func TestObservingTakesNoMemory(t *testing.T) {
	var h Histogram
	if n := testing.AllocsPerRun(100, func() { h.Since(time.Now()) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkSince(b *testing.B) {
	var h Histogram
	for b.Loop() {
		h.Since(time.Now())
	}
}
