package kafka

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/settings"
)

// connectInMemory serves one connection without a socket, so that synctest's clock can run.
func connectInMemory(t *testing.T, s *Server) net.Conn {
	near, far := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { s.serveConn(context.Background(), far) })
	t.Cleanup(func() {
		start := time.Now()
		near.Close()
		if serving.Wait(); time.Since(start) > tick {
			t.Errorf("the connection outlived its client by %v", time.Since(start))
		}
	})
	return near
}

// exchange returns a request's throttle, and how long it took until the reply was there.
func exchange(t *testing.T, c net.Conn, req kmsg.Request) (throttle, took time.Duration) {
	t.Helper()
	start := time.Now()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { _, _ = c.Write(encodeRequest(req, 1)) }) // a failure shows as a missing reply
	var size int32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		t.Fatal(err)
	}
	body, resp := make([]byte, size), req.ResponseKind()
	if _, err := io.ReadFull(c, body); err != nil || resp.ReadFrom(body[4:]) != nil {
		t.Fatalf("the reply is malformed: %v", err)
	}
	return throttleOf(resp), time.Since(start)
}

func wantExchange(t *testing.T, c net.Conn, req kmsg.Request, throttle, took time.Duration) {
	t.Helper()
	if gotThrottle, gotTook := exchange(t, c, req); gotThrottle != throttle || gotTook != took {
		t.Fatalf("got a throttle of %v after %v, want %v after %v", gotThrottle, gotTook, throttle, took)
	}
}

func serverWithQuotas(quotas ...access.Quota) *Server {
	s, policy := newTestServer(settings.DefaultNode()), access.NewPolicy(access.Records{Quotas: quotas})
	s.meters.policy = func() *access.Policy { return policy }
	s.findAPI(kmsg.Produce.Int16()).start = func(_ context.Context, _ call, req kmsg.Request) completion {
		return func(context.Context) (kmsg.Response, error) { return req.ResponseKind(), nil }
	}
	return s
}

// frameOfSize is a Produce request with exactly that length.
func frameOfSize(n int) *kmsg.ProduceRequest {
	return at(7, produceOfSize(n+5-len(encodeRequest(at(7, produceOfSize(1)), 1))))
}

func TestAProducerOverItsQuotaIsAnsweredAtOnceAndThenMuted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serverWithQuotas(access.Quota{User: access.DefaultUser, ProduceRate: 1000})
		first, second := connectInMemory(t, s), connectInMemory(t, s)
		wantExchange(t, first, frameOfSize(10_000), 0, 0)
		wantExchange(t, first, frameOfSize(3000), 3*time.Second, 0)
		wantExchange(t, second, frameOfSize(1000), 4*time.Second, 0)
		wantExchange(t, first, kmsg.NewPtrApiVersionsRequest(), 0, 3*time.Second)
		wantExchange(t, first, kmsg.NewPtrApiVersionsRequest(), 0, 0)
		wantExchange(t, second, frameOfSize(500), 500*time.Millisecond, time.Second)
	})
}

func TestAConsumerOverItsQuotaGetsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serverWithQuotas(access.Quota{User: anonymousUser, FetchRate: 1000})
		reads := 0
		fetch := s.meters.metered(func(ctx context.Context, c call, req *kmsg.FetchRequest) kmsg.Response {
			if reads++; req.MaxBytes != 10_000 || req.MinBytes != 10_000 {
				t.Errorf("the fetch is for %d to %d bytes, and the burst is 10000", req.MinBytes, req.MaxBytes)
			}
			if err := c.records.take(ctx, 12_000); err != nil { // a first batch is sent whole
				t.Error(err)
			}
			return req.ResponseKind()
		})
		s.findAPI(kmsg.Fetch.Int16()).handle = func(ctx context.Context, c call, req kmsg.Request) kmsg.Response {
			return fetch(ctx, c, req.(*kmsg.FetchRequest))
		}
		c, req := connectInMemory(t, s), at(11, &kmsg.FetchRequest{MinBytes: 1 << 20, MaxBytes: 1 << 20})
		wantExchange(t, c, req, 0, 0)
		wantExchange(t, c, req, 2*time.Second, 0)
		wantExchange(t, c, req, 0, 2*time.Second)
		wantExchange(t, c, req, 12*time.Second, 0)
		wantExchange(t, c, frameOfSize(1<<20), 0, 12*time.Second)
		if reads != 2 {
			t.Errorf("%d fetches read the log, want 2", reads)
		}
	})
}

func TestWithoutAQuotaNothingIsAllocated(t *testing.T) {
	s := serverWithQuotas()
	fetch := s.meters.metered(func(context.Context, call, *kmsg.FetchRequest) kmsg.Response { return nil })
	if n := testing.AllocsPerRun(10, func() {
		if s.meters.produce(call{size: 1 << 30}) != 0 || fetch(t.Context(), call{}, nil) != nil {
			t.Error("a request was throttled")
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestTalkingDoesNotPutOffTheLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := guardedServer(t)
		start, c := time.Now(), connectInMemory(t, s)
		time.Sleep(s.settings.HandshakeTimeout - time.Second)
		wantExchange(t, c, kmsg.NewPtrApiVersionsRequest(), 0, 0)
		if _, err := c.Read(make([]byte, 1)); err == nil || time.Since(start) != s.settings.HandshakeTimeout {
			t.Errorf("got %v after %v", err, time.Since(start))
		}

		open := connectInMemory(t, serverWithQuotas())
		time.Sleep(2 * s.settings.HandshakeTimeout)
		wantExchange(t, open, kmsg.NewPtrApiVersionsRequest(), 0, 0)
	})
}

func TestAStrangerGetsNoMemoryForElements(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req := at(3, kmsg.NewPtrApiVersionsRequest())
		for tag := range uint32(freeElements) {
			req.UnknownTags.Set(tag, nil)
		}
		c := connectInMemory(t, guardedServer(t))
		if _, err := c.Write(encodeRequest(req, 1)); err != nil {
			t.Fatal(err)
		}
		if n, _ := c.Read(make([]byte, 1)); n > 0 {
			t.Error("the request was served")
		}
	})
}

func guardedServer(t *testing.T) *Server {
	s := serverWithQuotas()
	var err error
	if s.guard, err = access.NewGuard(access.Config{Enforce: true, Policy: s.meters.policy, Logger: hclog.NewNullLogger()}); err != nil {
		t.Fatal(err)
	}
	return s
}
