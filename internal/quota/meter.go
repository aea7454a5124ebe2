package quota

import (
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Burst is the time whose worth of bytes an idle user may move at once. It is Kafka's default window.
	Burst = 10 * time.Second
	// MaxThrottle bounds one throttle, which a raised quota cannot shorten. The rest of the debt stays.
	MaxThrottle = 5 * time.Minute

	minSweep = 64
)

// Meter measures one direction of traffic. Its zero value is ready for use.
type Meter struct {
	throttles, throttled atomic.Int64

	mu    sync.Mutex // guards the fields below
	users map[string]usage
	// sweepAt is the number of users at which those who have paid for all their bytes are forgotten.
	sweepAt int
}

// usage is the bytes that a user has moved, and that its rate had not paid for at some time.
type usage struct {
	bytes, rate float64
	at          time.Time
}

func (u usage) unpaid(now time.Time) float64 { return max(u.bytes-u.rate*now.Sub(u.at).Seconds(), 0) }

// Add counts bytes against a user's rate, which is in bytes a second and above 0.
func (m *Meter) Add(user string, rate int64, bytes int) { m.add(user, rate, bytes) }

// Throttle is Add, and returns how long the user must pause, in whole milliseconds.
func (m *Meter) Throttle(user string, rate int64, bytes int) time.Duration {
	seconds := min(m.add(user, rate, bytes)/float64(rate)-Burst.Seconds(), MaxThrottle.Seconds())
	pause := time.Duration(math.Round(seconds*1000)) * time.Millisecond
	if pause <= 0 {
		return 0
	}
	m.throttles.Add(1)
	m.throttled.Add(pause.Milliseconds())
	return pause
}

func (m *Meter) add(user string, rate int64, bytes int) (unpaid float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if m.users == nil {
		m.users = map[string]usage{}
	}
	if len(m.users) >= m.sweepAt {
		maps.DeleteFunc(m.users, func(_ string, u usage) bool { return u.unpaid(now) == 0 })
		m.sweepAt = max(2*len(m.users), minSweep)
	}
	unpaid = m.users[user].unpaid(now) + float64(bytes)
	m.users[user] = usage{unpaid, float64(rate), now}
	return unpaid
}

// Totals returns how many throttles there have been, and their sum in seconds.
func (m *Meter) Totals() (throttles int64, seconds float64) {
	return m.throttles.Load(), float64(m.throttled.Load()) / 1000
}

// BurstBytes returns the most that a user with this rate can move at once without a throttle.
func BurstBytes(rate int64) int {
	return int(min(float64(rate)*Burst.Seconds(), math.MaxInt32))
}
