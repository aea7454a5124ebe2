package quota

import (
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func TestThrottles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		for i, step := range []struct {
			after time.Duration
			user  string
			rate  int64
			bytes int
			want  time.Duration
		}{
			{0, "a", 1000, 10_000, 0},
			{0, "a", 1000, 500, 500 * time.Millisecond},
			{0, "b", 1000, 25_000, 15 * time.Second}, // Kafka: (2500 - 1000) / 1000 of a 10 s window
			{200 * time.Millisecond, "a", 1000, 0, 300 * time.Millisecond},
			{300 * time.Millisecond, "a", 1000, 0, 0},
			{0, "b", 2000, 0, 2250 * time.Millisecond},  // a higher rate pays the same debt sooner
			{time.Hour, "a", 1000, 11_000, time.Second}, // idleness saves up no more than the burst
			{0, "c", 1, 100 << 20, MaxThrottle},
			{MaxThrottle, "c", 1, 0, MaxThrottle},
			{0, "c", math.MaxInt64, 100 << 20, 0},
		} {
			time.Sleep(step.after)
			if got := m.Throttle(step.user, step.rate, step.bytes); got != step.want {
				t.Errorf("step %d: got %v, want %v", i, got, step.want)
			}
		}
		if n, seconds := m.Totals(); n != 7 || seconds != 619.05 {
			t.Errorf("the totals are %d throttles of %v s", n, seconds)
		}
	})
}

func TestAUserWhoPausesAsToldGetsItsRate(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		rate := rapid.IntRange(1000, 1<<30).Draw(r, "rate")
		sizes := rapid.SliceOfN(rapid.IntRange(1, min(rate, 1<<23)*100), 1, 50).Draw(r, "sizes")
		var moved int
		var took time.Duration
		synctest.Test(t, func(*testing.T) {
			var m Meter
			start := time.Now()
			for _, size := range sizes {
				moved += size
				time.Sleep(m.Throttle("u", int64(rate), size))
			}
			took = time.Since(start)
		})
		if want := max(float64(moved)/float64(rate)-Burst.Seconds(), 0); math.Abs(took.Seconds()-want) > 0.001 {
			r.Fatalf("%d bytes took %v, want %v s", moved, took, want)
		}
	})
}

func TestOnlyUsersInDebtAreRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Meter
		m.Add("debtor", 1, 10_020)
		for i := range 10_000 {
			m.Add(fmt.Sprint(i), 1000, 1000)
			time.Sleep(time.Second)
		}
		if got := m.Throttle("debtor", 1, 0); got != 10*time.Second || len(m.users) > minSweep {
			t.Errorf("%d users are remembered, and the debtor is throttled for %v", len(m.users), got)
		}
	})
}
