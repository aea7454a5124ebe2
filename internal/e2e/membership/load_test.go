package membership

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/notify"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestUnderLoadAClusterOutlivesItsFirstNodes(t *testing.T) {
	t.Parallel()
	o := start(t)
	o.CreateTopic("orders", 6, 3)
	l := startLoad(o, "orders")
	step := func(line string, texts ...string) {
		t.Helper()
		began := time.Now()
		o.ok(line+" --timeout 80s", texts...)
		took := time.Since(began)
		l.awaitProgress()
		t.Logf("%s took %v, and the clients %v more", line, took, time.Since(began)-took)
	}

	l.awaitProgress()
	o.Join()
	o.Join()
	step("cluster rebalance")
	for id := types.NodeID(1); id <= 3; id++ {
		if id < 3 {
			step(fmt.Sprint("cluster drain ", id))
		} else {
			step("cluster drain 3", "has 2 of its 3 replicas")
		}
		step(fmt.Sprint("cluster remove ", id))
		o.Node(id).WaitRemoved()
	}
	o.wantReplicas("4:6 5:6")
	o.shows("cluster status", "2 of 2 nodes up", "healthy", "Warning: too few nodes for 6 partitions")

	o.Join()
	testcluster.Eventually(t, "the partitions to regain their third replica", func() error {
		if got := o.replicasByNode(); got != "4:6 5:6 6:6" {
			return fmt.Errorf("the nodes hold %s", got)
		}
		return nil
	})
	o.WaitInSync("orders")
	l.awaitProgress()
	l.finish()
}

// load is an idempotent producer and a group of two that commits, all with franz-go's own retries
// and no others. Any error that reaches them fails the test. Record n has the value n.
type load struct {
	operator
	topic                        string
	producer                     *kgo.Client
	stopProducing, stopConsuming context.CancelFunc
	producing, consuming         sync.WaitGroup

	mu       sync.Mutex // guards what follows
	sent     int
	acked    map[int]place
	consumed map[int]place
}

type place struct {
	partition int32
	offset    int64
}

func startLoad(o operator, topic string) *load {
	l := &load{operator: o, topic: topic, producer: o.Kafka(), acked: map[int]place{}, consumed: map[int]place{}}
	var producing, consuming context.Context
	producing, l.stopProducing = context.WithCancel(o.Context())
	consuming, l.stopConsuming = context.WithCancel(o.Context())
	l.producing.Go(func() { l.produce(producing) })
	for range 2 {
		// Committing before a rebalance may begin makes every repeat the cluster's fault.
		member := o.Kafka(kgo.ConsumerGroup("billing"), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll())
		l.consuming.Go(func() { l.consume(consuming, member) })
	}
	o.Cleanup(l.producing.Wait)
	o.Cleanup(l.consuming.Wait)
	return l
}

func (l *load) produce(ctx context.Context) {
	for n := 0; n%10 != 0 || notify.Sleep(ctx, 10*time.Millisecond); n++ {
		l.mu.Lock()
		l.sent++
		l.mu.Unlock()
		text := []byte(strconv.Itoa(n))
		l.producer.Produce(l.Context(), &kgo.Record{Topic: l.topic, Key: text, Value: text}, func(r *kgo.Record, err error) {
			if err != nil {
				l.report(l.Context(), "producing", err)
				return
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			l.acked[n] = place{r.Partition, r.Offset}
		})
	}
}

func (l *load) consume(ctx context.Context, member *kgo.Client) {
	for ctx.Err() == nil {
		fetches := member.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) { l.report(ctx, "consuming", err) })
		l.mu.Lock()
		for r := range fetches.RecordsAll() {
			n, err := strconv.Atoi(string(r.Value))
			if earlier, repeated := l.consumed[n]; repeated || err != nil {
				l.Errorf("partition %d offset %d gave %q, as did %+v", r.Partition, r.Offset, r.Value, earlier)
			}
			l.consumed[n] = place{r.Partition, r.Offset}
		}
		l.mu.Unlock()
		l.report(l.Context(), "committing", member.CommitUncommittedOffsets(l.Context()))
		member.AllowRebalance()
	}
}

// report fails the test for an error that the end of ctx does not explain.
func (l *load) report(ctx context.Context, doing string, err error) {
	if err != nil && ctx.Err() == nil {
		l.Errorf("%s: %v", doing, err)
	}
}

// awaitProgress waits until all that is sent by now, and some more, is acknowledged and consumed.
func (l *load) awaitProgress() {
	l.Helper()
	l.mu.Lock()
	count := l.sent + 100
	l.mu.Unlock()
	l.await(count)
}

func (l *load) await(count int) {
	l.Helper()
	testcluster.Eventually(l.T, fmt.Sprintf("the first %d records", count), func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for n := range count {
			acked, isAcked := l.acked[n]
			consumed, isConsumed := l.consumed[n]
			if !isAcked || !isConsumed || acked != consumed {
				return fmt.Errorf("record %d: acknowledged %t at %+v, consumed %t at %+v", n, isAcked, acked, isConsumed, consumed)
			}
		}
		return nil
	})
}

// finish checks that the nodes of the end hold each record once, in its place, and the group's offsets.
func (l *load) finish() {
	l.Helper()
	l.stopProducing()
	l.producing.Wait()
	l.await(l.sent)
	l.stopConsuming()
	l.consuming.Wait()

	stored := l.ok("consume " + l.topic + ` --until-end --template %v,%p,%o\n`).Stdout
	count := 0
	for line := range strings.Lines(stored) {
		var n int
		var at place
		if _, err := fmt.Sscanf(line, "%d,%d,%d", &n, &at.partition, &at.offset); err != nil || at != l.acked[n] {
			l.Fatalf("the topic holds %q, but record %d was acknowledged at %+v", line, n, l.acked[n])
		}
		count++
	}
	var groups []struct {
		Partitions []struct {
			Committed int `json:"committed_offset"`
		}
	}
	l.decode("group describe billing", &groups)
	committed := 0
	for _, p := range groups[0].Partitions {
		committed += p.Committed
	}
	if count != l.sent || committed != l.sent {
		l.Fatalf("of %d records, %d are stored and %d committed", l.sent, count, committed)
	}
	l.Logf("%d records", count)
}
