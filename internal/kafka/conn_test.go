package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/settings"
	"highwater/internal/testcluster"
)

// rig is a server without a cluster, whose Produce and Metadata requests end when the test says so.
type rig struct {
	*Server
	t       *testing.T
	address string
	stop    func()
	// started gets each such request as its handler begins.
	started chan *step
}

// step is a request in the hands of a rig's handler.
type step struct {
	call
	// outcome ends the request: it runs on the handler's goroutine.
	outcome chan func()
	// cancelled is closed if the handler's context ends first.
	cancelled chan struct{}
}

func (s *step) finish() { s.outcome <- func() {} }

func (s *step) wait(ctx context.Context) {
	select {
	case outcome := <-s.outcome:
		outcome()
	case <-ctx.Done():
		close(s.cancelled)
	}
}

// newRig starts a server with the default settings but for change. Each of apis replaces a row of its table.
func newRig(t *testing.T, change func(*settings.Node), apis ...api) *rig {
	node := settings.DefaultNode()
	if change != nil {
		change(&node)
	}
	r := &rig{Server: newTestServer(node), t: t, started: make(chan *step, 2*maxPipelined)}
	begin := func(c call) *step {
		s := &step{call: c, outcome: make(chan func(), 1), cancelled: make(chan struct{})}
		r.started <- s
		return s
	}
	r.findAPI(kmsg.Produce.Int16()).start = func(_ context.Context, c call, req kmsg.Request) completion {
		s := begin(c)
		return func(ctx context.Context) (kmsg.Response, error) {
			s.wait(ctx)
			return req.ResponseKind(), nil
		}
	}
	r.findAPI(kmsg.Metadata.Int16()).handle = func(ctx context.Context, c call, req kmsg.Request) kmsg.Response {
		begin(c).wait(ctx)
		return req.ResponseKind()
	}
	for _, a := range apis {
		*r.findAPI(a.key) = a
	}

	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- r.Serve(ctx, l) }()
	r.address = l.Addr().String()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := await(t, served); err != nil {
			t.Errorf("Serve: %v", err)
		}
		whole := newLanes(node)
		for l, want := range map[lane]lane{r.lanes.produce: whole.produce, r.lanes.largeProduce: whole.largeProduce, r.lanes.other: whole.other} {
			if l.parts.free != want.parts.free || l.parts.overdraft != nil || l.parts.contended() {
				t.Errorf("a lane has %d of its %d bytes back", l.parts.free, want.parts.free)
			}
		}
		for p := range purposes {
			if size := budgetSizes(node)[p]; !r.memory[p].free.TryAcquire(size) {
				t.Errorf("budget %d was not paid back", p)
			}
		}
	})
	t.Cleanup(r.stop)
	return r
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(testcluster.Patience):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

func (r *rig) dial() *client { return dial(r.t, r.address) }
func (r *rig) next() *step   { r.t.Helper(); return await(r.t, r.started) }

func (r *rig) waitForWaiter(p purpose) {
	testcluster.Eventually(r.t, "a request to wait for memory", func() error {
		if r.memory[p].waiters.Load() == 0 {
			return errors.New("none does")
		}
		return nil
	})
}

func (r *rig) waitUntilTaken(p purpose, n int) {
	testcluster.Eventually(r.t, "memory to be taken", func() error {
		if rest := budgetSizes(r.settings)[p] - int64(n) + 1; r.memory[p].free.TryAcquire(rest) {
			r.memory[p].free.Release(rest)
			return errors.New("it is free")
		}
		return nil
	})
}

func produceOfSize(n int) *kmsg.ProduceRequest { return produceRequest("t", 0, make([]byte, n)) }

func produceReply() kmsg.Response { return produceOfSize(0).ResponseKind() }

func TestPipelinedRequestsOverlapAndAreAnsweredInOrder(t *testing.T) {
	r := newRig(t, nil)
	c := r.dial()
	ids := []int32{c.send(produceOfSize(1)), c.send(produceOfSize(2)), c.send(produceOfSize(3))}
	serial := c.send(kmsg.NewPtrMetadataRequest())
	first, second, third := r.next(), r.next(), r.next()
	if second.size != first.size+1 || third.size != first.size+2 {
		t.Fatalf("requests of %d, %d and %d bytes started in that order", first.size, second.size, third.size)
	}
	third.outcome <- func() {
		if len(r.started) > 0 {
			t.Error("the serial request started before the pipeline was empty")
		}
	}
	second.finish()
	first.finish()
	for _, id := range ids {
		c.receive(id, produceReply())
	}
	last := r.next()
	if last.clientID != "tester" || last.host != "127.0.0.1" {
		t.Errorf("the handler was told of client %q at %q", last.clientID, last.host)
	}
	last.finish()
	c.receive(serial, kmsg.NewPtrMetadataResponse())
}

func TestThePipelineIsBounded(t *testing.T) {
	r := newRig(t, nil)
	c := r.dial()
	const requests = 2 * maxPipelined
	for range requests {
		c.send(produceOfSize(1))
	}
	// One step runs, the queue is full, and the reader holds one more.
	const most = maxPipelined + 2
	var steps []*step
	for answered := range requests {
		for len(steps) < min(answered+most, requests) {
			steps = append(steps, r.next())
		}
		if extra := len(r.started); extra > 0 {
			t.Fatalf("%d requests are in progress", most+extra)
		}
		steps[answered].finish()
		c.receive(int32(answered+1), produceReply())
	}
}

func TestBadRequestsCostTheirConnectionOnly(t *testing.T) {
	r := newRig(t, nil)
	bystander := r.dial()
	resized := func(req kmsg.Request, size uint32) []byte {
		frame := encodeRequest(req, 1)
		binary.BigEndian.PutUint32(frame, size)
		return frame
	}
	for name, input := range map[string][]byte{
		"HTTP":                  []byte("GET "),
		"TLS":                   {0x16, 0x03, 0x01, 0x02},
		"negative length":       {0xff, 0xff, 0xff, 0xff},
		"length zero":           {0, 0, 0, 0},
		"above the node's size": resized(produceOfSize(1), 100<<20+1),
		"above the API's size":  resized(kmsg.NewPtrMetadataRequest(), 3<<20),
		"unknown API":           encodeRequest(kmsg.NewPtrLeaderAndISRRequest(), 1),
		"version too old":       encodeRequest(at(3, kmsg.NewPtrFetchRequest()), 1),
		"version too new":       encodeRequest(at(13, kmsg.NewPtrMetadataRequest()), 1),
		"negative version":      encodeRequest(at(-1, kmsg.NewPtrApiVersionsRequest()), 1),
		"body cut short":        resized(produceOfSize(100), 60),
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, r.address)
			c.write(input)
			c.wantClosed()
		})
	}
	bystander.wantOpen()
}

func TestAPanicCostsItsConnectionOnly(t *testing.T) {
	r := newRig(t, nil)
	bystander := r.dial()
	for _, req := range []kmsg.Request{kmsg.NewPtrMetadataRequest(), produceOfSize(100_000)} {
		c := r.dial()
		c.send(req)
		c.send(produceOfSize(1))
		r.next().outcome <- func() { concurrently([]func(){func() {}, func() { panic("a bug") }}) }
		c.wantClosed()
	}
	bystander.wantOpen()
}

func TestANewerAPIVersionsGetsOurRange(t *testing.T) {
	c := newRig(t, nil).dial()
	resp := kmsg.NewPtrApiVersionsResponse()
	c.receive(c.send(at(99, kmsg.NewPtrApiVersionsRequest())), resp)
	wantCode(t, "version 99", resp.ErrorCode, kerr.UnsupportedVersion)
	if k := resp.ApiKeys; len(k) != 1 || k[0].ApiKey != kmsg.ApiVersions.Int16() || k[0].MinVersion != 0 || k[0].MaxVersion != 4 {
		t.Errorf("got the ranges %+v", k)
	}
	c.wantOpen()
}

func TestHangingUpCancelsWaitingRequests(t *testing.T) {
	r := newRig(t, nil)
	metadata := kmsg.NewPtrMetadataRequest()
	for _, requests := range [][]kmsg.Request{{metadata}, {metadata, at(0, kmsg.NewPtrApiVersionsRequest())}, {produceOfSize(1)}} {
		c := r.dial()
		for _, req := range requests {
			c.send(req)
		}
		waiting := r.next()
		c.Close()
		await(t, waiting.cancelled)
	}
}

func TestShutdownSendsWhatIsReady(t *testing.T) {
	r := newRig(t, nil)
	producer, waiter, idle := r.dial(), r.dial(), r.dial()
	idle.wantOpen()
	ready, stuck := producer.send(produceOfSize(1)), producer.send(produceOfSize(1))
	first, second := r.next(), r.next()
	waited := waiter.send(kmsg.NewPtrMetadataRequest())
	r.next()

	first.finish()
	r.stop()
	await(t, second.cancelled)
	producer.receive(ready, produceReply())
	producer.receive(stuck, produceReply())
	waiter.receive(waited, kmsg.NewPtrMetadataResponse())
	for _, c := range []*client{producer, waiter, idle} {
		c.wantClosed()
	}
}

func TestConnectionLimit(t *testing.T) {
	testConnectionLimit(t, newRig(t, func(n *settings.Node) { n.MaxConnections = 2 }))
	testConnectionLimit(t, newRig(t, func(n *settings.Node) { n.MaxConnectionsPerIP = 2 }))
}

func testConnectionLimit(t *testing.T, r *rig) {
	first, second := r.dial(), r.dial()
	first.wantOpen()
	second.wantOpen()
	r.dial().wantClosed()
	first.Close()
	testcluster.Eventually(t, "room for a connection", func() error {
		c := r.dial()
		defer c.Close()
		c.send(kmsg.NewPtrApiVersionsRequest())
		_, err := c.Read(make([]byte, 1))
		return err
	})
}

func TestOnlyIdleConnectionsTimeOut(t *testing.T) {
	r := newRig(t, func(n *settings.Node) { n.ConnectionsMaxIdle = 500 * time.Millisecond })
	busy := r.dial()
	id := busy.send(produceOfSize(1))
	waiting := r.next()
	idle, partial, stalled := r.dial(), r.dial(), r.dial()
	partial.write([]byte{0, 0})
	stalled.write(encodeRequest(produceOfSize(100_000), 1)[:50_000])
	for _, c := range []*client{idle, partial, stalled} {
		c.wantClosed()
	}
	waiting.finish()
	busy.receive(id, produceReply())
	busy.wantClosed()
}
