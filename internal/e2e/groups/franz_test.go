package groups

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/testcluster"
)

// TestRealConsumersDoNotRebalanceWhenTheirCoordinatorIsKilled uses franz-go, whose assignment is cooperative.
func TestRealConsumersDoNotRebalanceWhenTheirCoordinatorIsKilled(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, steady)
	g := newClient(t, c, 2)

	ctx, stop := context.WithCancel(t.Context())
	var polling sync.WaitGroup
	defer polling.Wait()
	defer stop()
	var read, owned [2]atomic.Int64
	var consumers [2]*kgo.Client
	for i := range consumers {
		count := func(sign int64) func(context.Context, *kgo.Client, map[string][]int32) {
			return func(_ context.Context, _ *kgo.Client, moved map[string][]int32) {
				owned[i].Add(sign * int64(len(moved[g.topic])))
			}
		}
		consumers[i] = c.Kafka(kgo.ConsumerGroup(g.group), kgo.ConsumeTopics(g.topic),
			kgo.HeartbeatInterval(100*time.Millisecond), kgo.AutoCommitInterval(100*time.Millisecond), kgo.MetadataMinAge(100*time.Millisecond),
			kgo.OnPartitionsAssigned(count(1)), kgo.OnPartitionsRevoked(count(-1)), kgo.OnPartitionsLost(count(-1)))
		polling.Go(func() {
			for ctx.Err() == nil {
				read[i].Add(int64(consumers[i].PollFetches(ctx).NumRecords()))
			}
		})
	}
	testcluster.Eventually(t, "a partition for each consumer", func() error {
		if a, b := owned[0].Load(), owned[1].Load(); a != 1 || b != 1 {
			return fmt.Errorf("they have %d and %d", a, b)
		}
		return nil
	})
	_, generation := consumers[0].GroupMetadata()

	producer := c.Kafka(kgo.DefaultProduceTopic(g.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond))
	passOneEach := func(total int64) {
		t.Helper()
		if err := producer.ProduceSync(ctx, &kgo.Record{Partition: 0}, &kgo.Record{Partition: 1}).FirstErr(); err != nil {
			t.Fatal(err)
		}
		testcluster.Eventually(t, "the records to be committed", func() error {
			if got := g.fetchWith(g.fetchRequest(2)); got[0].Offset != total || got[1].Offset != total {
				return fmt.Errorf("the offsets are %d and %d", got[0].Offset, got[1].Offset)
			}
			return nil
		})
	}
	passOneEach(1)
	g.coordinator().Kill()
	passOneEach(2)

	for i, consumer := range consumers {
		if _, now := consumer.GroupMetadata(); now != generation || read[i].Load() != 2 {
			t.Errorf("consumer %d went from generation %d to %d, and read %d records", i, generation, now, read[i].Load())
		}
	}
}
