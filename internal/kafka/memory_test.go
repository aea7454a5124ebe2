package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
)

func smallBudget(n *settings.Node) { n.MaxRequestBytes, n.QueuedRequestBytes = 100_000, 100_000 }

func TestTheBudgetSlowsOnlyProducers(t *testing.T) {
	r := newRig(t, smallBudget)
	first, second := r.dial(), r.dial()
	first.send(produceOfSize(60_000))
	holder := r.next()
	id := second.send(produceOfSize(60_000))
	r.waitForWaiter(forProduce)
	r.dial().wantOpen()
	if len(r.started) > 0 {
		t.Fatal("a request started beyond the budget")
	}
	holder.finish()
	r.next().finish()
	second.receive(id, produceReply())
}

// produce sends a request of that size, and has it answered.
func (r *rig) produce(c *client, size int) {
	r.t.Helper()
	id := c.send(produceOfSize(size))
	r.next().finish()
	c.receive(id, produceReply())
}

// waitForArrivals waits for a state of the lane of usual Produce frames.
func (r *rig) waitForArrivals(holds func(*arrivals) bool) {
	testcluster.Eventually(r.t, "frames to arrive", func() error {
		a := r.lanes.produce.parts
		a.mu.Lock()
		defer a.mu.Unlock()
		if !holds(a) {
			return errors.New("they have not")
		}
		return nil
	})
}

// announce sends the first bytes of a Produce request of that size.
func (c *client) announce(size, sent int) {
	c.t.Helper()
	start := encodeRequest(produceOfSize(sent), 1)[:sent]
	binary.BigEndian.PutUint32(start, uint32(size))
	c.write(start)
}

func TestAStalledSenderLosesMemoryThatOthersNeed(t *testing.T) {
	t.Parallel()
	r := newRig(t, smallBudget)
	staller, producer := r.dial(), r.dial()
	r.produce(staller, 30_000)
	staller.announce(49_000, 20_000)
	r.waitUntilTaken(forProduceCredit, 49_000)
	r.produce(producer, 60_000)
	staller.wantClosed()
}

func TestAStalledSenderLosesTheOverdraft(t *testing.T) {
	t.Parallel()
	r := newRig(t, smallBudget)
	staller, producer := r.dial(), r.dial()
	staller.announce(90_000, 80_000)
	r.waitForArrivals(func(a *arrivals) bool { return a.overdraft != nil })
	r.produce(producer, 90_000)
	staller.wantClosed()
}

// A staller is closed as soon as anyone has waited for it, so those that are left have delayed nobody.
func TestAnnouncedFramesDelayNoProducer(t *testing.T) {
	r := newRig(t, nil)
	const stallers = 300
	for i := range stallers {
		c := r.dial()
		if i < 20 { // enough to use up the credit
			r.produce(c, 1<<20)
			c.announce(2<<20-4, readBufferBytes)
		} else {
			c.announce([]int{2 << 20, 100 << 20}[i%2], readBufferBytes)
		}
	}
	r.waitUntilTaken(forProduceCredit, 32<<20)
	r.waitForArrivals(func(a *arrivals) bool { return a.claims >= stallers/2 })
	producer := r.dial()
	for range 5 {
		r.produce(producer, 1<<20)
		r.produce(producer, 4<<20)
	}
	if open := r.Connections(); open != stallers+1 {
		t.Errorf("%d of %d connections are left", open, stallers+1)
	}
}

func TestFramesThatTogetherExceedThePartsAllArriveWhole(t *testing.T) {
	const clients, size = 16, 300_000
	records := make([]byte, size)
	for i := range records {
		records[i] = byte(i % 251)
	}
	r := newRig(t, func(n *settings.Node) { n.QueuedRequestBytes = 400_000 })
	r.findAPI(kmsg.Produce.Int16()).start = func(_ context.Context, _ call, req kmsg.Request) completion {
		if got := req.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records; !bytes.Equal(got, records[:len(got)]) {
			t.Error("a frame has changed on its way")
		}
		return func(context.Context) (kmsg.Response, error) { return req.ResponseKind(), nil }
	}
	var all []*client
	var sending sync.WaitGroup
	defer sending.Wait()
	for i := range clients {
		c, frame := r.dial(), encodeRequest(produceRequest("t", 0, records[:size/(1+i%4)]), 1)
		all = append(all, c)
		sending.Go(func() {
			for piece := range slices.Chunk(frame, 5000) {
				_, _ = c.Write(piece) // a failure shows as a missing reply
			}
		})
	}
	for _, c := range all {
		c.receive(1, produceReply())
	}
}

func TestRepliesThatNobodyReadsHaveABudget(t *testing.T) {
	t.Parallel()
	huge := make([]kmsg.MetadataResponseTopic, 800)
	for i := range huge {
		huge[i].Topic = new(strings.Repeat("x", 30_000))
	}
	r := newRig(t, nil, serial(0, 12, 1024, metadataLayout, func(_ context.Context, _ call, _ *kmsg.MetadataRequest) kmsg.Response {
		return &kmsg.MetadataResponse{Topics: huge}
	}, anyUser))
	r.dial().send(kmsg.NewPtrMetadataRequest())
	r.waitUntilTaken(forUnreadReplies, 24_000_000)
	r.dial().send(kmsg.NewPtrMetadataRequest())
	r.waitForWaiter(forUnreadReplies)
	testcluster.Eventually(t, "one of the two to be closed", func() error {
		if r.Connections() > 1 {
			return errors.New("neither is")
		}
		return nil
	})
}

func TestARequestAboveTheBudgetRunsAlone(t *testing.T) {
	r := newRig(t, func(n *settings.Node) { n.QueuedRequestBytes = 4 << 20 })
	small, huge := r.dial(), r.dial()
	small.send(produceOfSize(100_000))
	before := r.next()
	id := huge.send(produceOfSize(5 << 20))
	r.waitForWaiter(forProduce)
	before.finish()
	alone := r.next()

	small.send(produceOfSize(100_000))
	r.waitForWaiter(forProduce)
	alone.finish()
	huge.receive(id, produceReply())
	r.next().finish()
}

func TestAClientThatDoesNotReadLosesMemoryThatOthersNeed(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil, serial(4, 11, 1024, fetchLayout, func(ctx context.Context, c call, req *kmsg.FetchRequest) kmsg.Response {
		if err := c.records.take(ctx, 20<<20); err != nil {
			t.Error(err)
		}
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: make([]byte, req.MaxBytes)}}}}
		return resp
	}, anyUser))
	r.dial().send(at(4, &kmsg.FetchRequest{MaxBytes: 20 << 20})) // more than the sockets can buffer
	r.waitUntilTaken(forRecords, 20<<20)
	ask[*kmsg.FetchResponse](r.dial(), at(4, &kmsg.FetchRequest{MaxBytes: 1}))
}

func TestALongWaitGivesUpMemoryThatOthersNeed(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	large := metadataRequest(1, make([]string, maxElements)...)
	for range 2 {
		r.dial().send(large)
	}
	first, second := r.next(), r.next()
	r.dial().send(large)
	r.next()
	select {
	case <-first.cancelled:
	case <-second.cancelled:
	default:
		t.Fatal("a third request started beyond the budget")
	}
}

func TestOnlyAWriterMaySendALargeAdministrativeFrame(t *testing.T) {
	s := newTestServer(settings.DefaultNode())
	var err error
	s.guard, err = access.NewGuard(access.Config{Enforce: true, Policy: s.meters.policy, SuperUsers: []string{"root"}, Logger: s.logger})
	testcluster.Must(t, err)
	for _, c := range []struct {
		user string
		size int
		want error
	}{{"guest", maxAdminBytes, nil}, {"guest", maxAdminBytes + 1, errBadRequest}, {"root", 17 << 20, nil}} {
		sender := conn{server: s, session: session{principal: access.Principal{Name: c.user}}}
		if err := sender.checkAdminSize(prefix{api: s.findAPI(admin.Key), size: c.size}); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
