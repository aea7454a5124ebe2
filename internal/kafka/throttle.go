package kafka

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/quota"
)

// Kafka's names for the two rates of a quota.
const (
	producerByteRate = "producer_byte_rate"
	consumerByteRate = "consumer_byte_rate"
)

// anonymousUser is all clients of a node without --auth, as in Kafka.
const anonymousUser = "ANONYMOUS"

// meters hold users to their quotas. As in KIP-219, a reply is never delayed: it tells the client
// how long to pause, and in case it does not, its connection is not read for that long.
type meters struct {
	policy            func() *access.Policy
	produced, fetched quota.Meter
}

func (m *meters) quotaOf(p access.Principal) access.Quota {
	return m.policy().Quota(cmp.Or(p.Name, anonymousUser))
}

// produce counts a Produce request, which is served whatever its throttle.
func (m *meters) produce(c call) time.Duration {
	q := m.quotaOf(c.principal)
	if q.ProduceRate == 0 {
		return 0
	}
	return m.produced.Throttle(q.User, q.ProduceRate, c.size)
}

type fetchHandler = func(context.Context, call, *kmsg.FetchRequest) kmsg.Response

// metered gives a user who is in debt an empty reply. Kafka also withholds the reply that would
// cause a debt, and so never sends a batch above the burst.
func (m *meters) metered(fetch fetchHandler) fetchHandler {
	return func(ctx context.Context, c call, req *kmsg.FetchRequest) kmsg.Response {
		q := m.quotaOf(c.principal)
		if q.FetchRate == 0 {
			return fetch(ctx, c, req)
		}
		if pause := m.fetched.Throttle(q.User, q.FetchRate, 0); pause > 0 {
			return withThrottle(req.ResponseKind(), pause)
		}
		req.MaxBytes = min(req.MaxBytes, int32(quota.BurstBytes(q.FetchRate)))
		req.MinBytes = min(req.MinBytes, req.MaxBytes)
		resp := fetch(ctx, c, req)
		// What the reply holds of this budget is its batches.
		m.fetched.Add(q.User, q.FetchRate, int(c.records.held.Load()))
		return resp
	}
}

func withThrottle(resp kmsg.Response, pause time.Duration) kmsg.Response {
	if r, ok := resp.(kmsg.SetThrottleResponse); ok && pause > 0 {
		r.SetThrottle(int32(pause.Milliseconds()))
	}
	return resp
}

func throttleOf(resp kmsg.Response) time.Duration {
	r, ok := resp.(kmsg.ThrottleResponse)
	if !ok {
		return 0
	}
	millis, _ := r.Throttle()
	return time.Duration(millis) * time.Millisecond
}

// mute takes no request during the last one's throttle. Replies still leave.
func (c *conn) mute() {
	if c.pause <= 0 {
		return
	}
	defer func() { c.pause = 0 }()
	c.watchClient(func() {}, func() {
		select {
		case <-time.After(c.pause):
		case <-c.reading.Done():
		case <-c.replying.Done(): // it has hung up, and all that it sent is in the read buffer
		}
	})
}

// Meters yields the meter of each rate, by Kafka's name for it.
func (s *Server) Meters() iter.Seq2[string, *quota.Meter] {
	return func(yield func(string, *quota.Meter) bool) {
		_ = yield(consumerByteRate, &s.meters.fetched) && yield(producerByteRate, &s.meters.produced)
	}
}
