package bench

import (
	"math/bits"
	"time"
)

// Each doubling of a duration is cut into 2^precision buckets, so a quantile is at most 0.8% high.
const precision = 7

// Histogram counts durations, in memory that does not grow with their number. Its zero value is empty.
type Histogram struct {
	counts []int64
	total  int64
	most   time.Duration
}

// Add counts one duration. A negative one counts as zero.
func (h *Histogram) Add(d time.Duration) {
	d = max(d, 0)
	shift := max(bits.Len64(uint64(d))-precision-1, 0)
	bucket := shift<<precision + int(d>>shift)
	h.grow(bucket + 1)
	h.counts[bucket]++
	h.total++
	h.most = max(h.most, d)
}

func (h *Histogram) grow(buckets int) {
	if missing := buckets - len(h.counts); missing > 0 {
		h.counts = append(h.counts, make([]int64, missing)...)
	}
}

func (h *Histogram) merge(other *Histogram) {
	h.grow(len(other.counts))
	for bucket, n := range other.counts {
		h.counts[bucket] += n
	}
	h.total += other.total
	h.most = max(h.most, other.most)
}

// quantile returns a duration that at least so many thousandths of the durations do not exceed.
func (h *Histogram) quantile(thousandths int64) time.Duration {
	rank := (h.total*thousandths + 999) / 1000
	for bucket, n := range h.counts {
		if rank -= n; rank <= 0 {
			shift := max(bucket>>precision-1, 0)
			top := time.Duration(bucket-shift<<precision+1)<<shift - 1
			return min(top, h.most)
		}
	}
	return h.most
}

// Latency sums up durations, in milliseconds.
type Latency struct {
	Samples int64   `json:"samples"`
	P50     float64 `json:"p50_ms"`
	P90     float64 `json:"p90_ms"`
	P99     float64 `json:"p99_ms"`
	P999    float64 `json:"p999_ms"`
	Max     float64 `json:"max_ms"`
}

// Latency returns the usual quantiles.
func (h *Histogram) Latency() Latency {
	ms := func(thousandths int64) float64 { return float64(h.quantile(thousandths)) / float64(time.Millisecond) }
	return Latency{Samples: h.total, P50: ms(500), P90: ms(900), P99: ms(990), P999: ms(999), Max: ms(1000)}
}
