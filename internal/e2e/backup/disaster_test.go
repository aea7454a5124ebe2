package backup

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/e2e/runbook"
	"highwater/internal/testcluster"
)

// numbered produces idempotently, with each record's offset as its value.
type numbered struct {
	client *kgo.Client
	next   int64
}

func (n *numbered) produce(ctx context.Context, count int) error {
	all := make([]*kgo.Record, count)
	for i := range all {
		all[i] = &kgo.Record{Topic: "orders", Value: strconv.AppendInt(nil, n.next+int64(i), 10)}
	}
	if err := n.client.ProduceSync(ctx, all...).FirstErr(); err != nil {
		return err
	}
	if all[0].Offset != n.next {
		return fmt.Errorf("record %d is at offset %d", n.next, all[0].Offset)
	}
	n.next += int64(count)
	return nil
}

// consume has the group read and commit exactly the records from one offset up to another.
func consume(t *testing.T, c *testcluster.Cluster, from, to int64, opts ...kgo.Opt) (last *kgo.Record) {
	t.Helper()
	consumer := member(c, "billing", append(opts, kgo.ConsumeTopics("orders"))...)
	defer consumer.Close()
	for i, r := range poll(t, consumer, int(to-from)) {
		if want := from + int64(i); r.Offset != want || string(r.Value) != fmt.Sprint(want) {
			t.Fatalf("got %q at offset %d, want offset %d", r.Value, r.Offset, want)
		}
		last = r
	}
	testcluster.Must(t, consumer.CommitRecords(t.Context(), last))
	return last
}

// raiseEpoch makes a partition's terms higher than those with which a new cluster begins.
func raiseEpoch(c *testcluster.Cluster) {
	leader := c.Leader("orders", 0)
	leader.Stop()
	leader.Start()
	leader.WaitReady()
	c.WaitInSync("orders")
}

func TestAGroupGoesOnAtItsOffsetAfterItsClusterIsLost(t *testing.T) {
	old, dir := testcluster.Start(t), t.TempDir()
	old.CreateTopic("orders", 1, 3)
	producer := &numbered{client: old.Kafka(prompt)}
	testcluster.Must(t, producer.produce(t.Context(), 100))
	raiseEpoch(old)

	live, stop := context.WithCancel(t.Context())
	var producing sync.WaitGroup
	defer producing.Wait()
	defer stop()
	producing.Go(func() {
		for live.Err() == nil {
			if err := producer.produce(t.Context(), 10); err != nil {
				t.Error(err)
				return
			}
		}
	})
	consume(t, old, 0, 57, kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	first := summarize(t, old, "backup", dir)
	raiseEpoch(old)
	position := int64(*old.Describe("orders").Partitions[0].HighWatermark) + 13
	oldEpoch := consume(t, old, 57, position).LeaderEpoch
	second := summarize(t, old, "backup", dir)
	stop()
	producing.Wait()
	if second.CopiedBytes != second.Topics[0].Bytes-first.Topics[0].Bytes {
		t.Fatalf("after %+v came %+v", first, second)
	}
	destroy(old)

	c := testcluster.Start(t)
	ends(t, c.Run("", "restore", dir), 0, "Verifying: 100%", "Restoring: 100%", "Restored 1 topic")
	producer = &numbered{client: c.Kafka(prompt), next: second.Topics[0].Records}
	testcluster.Must(t, producer.produce(t.Context(), 20))
	if last := consume(t, c, position, producer.next-5); last.LeaderEpoch <= oldEpoch {
		t.Fatalf("the leader epoch has gone from %d to %d", oldEpoch, last.LeaderEpoch)
	}
	position = producer.next - 5

	c.KillAll()
	c.StartAll()
	testcluster.Must(t, producer.produce(t.Context(), 20))
	consume(t, c, position, producer.next)
	if got := len(records(t, c, "orders")); got != int(producer.next) {
		t.Fatalf("the topic has %d records, not %d", got, producer.next)
	}
}

func TestAConsumerThatStartsBeforeTheRestoreFindsItsPosition(t *testing.T) {
	c, dir := testcluster.Start(t, testcluster.Nodes(1)), t.TempDir()
	c.CreateTopic("orders", 1, 1)
	testcluster.Must(t, (&numbered{client: c.Kafka()}).produce(t.Context(), 10))
	consume(t, c, 0, 6, kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	ok(t, c, "backup", dir)
	ok(t, c, "topic", "delete", "orders")

	c.CreateTopic("other", 1, 1)
	ends(t, c.Run("x\n", "produce", "other"), 0)
	early := member(c, "billing", kgo.ConsumeTopics("orders", "other"), kgo.MetadataMaxAge(100*time.Millisecond), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	poll(t, early, 1) // so the group has a member
	ok(t, c, "restore", dir)
	if r := poll(t, early, 1)[0]; r.Topic != "orders" || r.Offset != 6 {
		t.Fatalf("the consumer goes on at offset %d of %q", r.Offset, r.Topic)
	}
}

func TestRunbook(t *testing.T) {
	old := testcluster.Start(t, testcluster.Nodes(1))
	page := runbook.Open(t, old, "backup")
	page.Replace("/mnt/backup", t.TempDir()+"/backup")
	old.CreateTopic("orders", 1, 1)
	producer := &numbered{client: old.Kafka()}
	testcluster.Must(t, producer.produce(t.Context(), 10))
	page.Run("highwater backup")
	testcluster.Must(t, producer.produce(t.Context(), 10))
	consume(t, old, 0, 15, kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	page.Run("highwater backup")
	page.Run("highwater restore")
	want := records(t, old, "orders")
	destroy(old)

	c := testcluster.Start(t, testcluster.Nodes(1))
	page.Use(c)
	page.Run("highwater cluster status")
	page.Run("highwater restore")
	page.Until("highwater group describe", "billing orders 0 15 20")
	page.Run("highwater backup")

	mistake := time.Now().Add(time.Hour)
	page.Replace("2026-01-31T09:00:00Z", mistake.Format(time.RFC3339))
	testcluster.Must(t, c.Kafka().ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte("mistake"), Timestamp: mistake}).FirstErr())
	page.Run("highwater backup")
	page.Run("highwater restore")
	page.Run("highwater topic delete")
	page.Run("highwater restore")
	same(t, "the records", records(t, c, "orders"), want)
}
