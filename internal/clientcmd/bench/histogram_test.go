package bench

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestQuantilesAreNeverLowAndAtMostOnePercentHigh(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Int64Range(0, math.MaxInt64), 1, 300).Draw(t, "values")
		var halves [2]Histogram
		for i, v := range values {
			halves[i%2].Add(time.Duration(v))
		}
		halves[1].merge(&halves[0])
		slices.Sort(values)
		for _, thousandths := range []int{1, 500, 900, 990, 999, 1000} {
			exact := values[(len(values)*thousandths+999)/1000-1]
			got := int64(halves[1].quantile(int64(thousandths)))
			if got < exact || got-exact > exact>>precision || got > values[len(values)-1] {
				t.Fatalf("%d thousandths: got %d, and exactly it is %d", thousandths, got, exact)
			}
		}
	})
}

func TestLatencyIsInMilliseconds(t *testing.T) {
	var h Histogram
	if got := h.Latency(); got != (Latency{}) {
		t.Errorf("with no samples: %+v", got)
	}
	for range 99 {
		h.Add(-time.Second)
	}
	h.Add(1500 * time.Microsecond)
	if got, want := h.Latency(), (Latency{Samples: 100, P999: 1.5, Max: 1.5}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
