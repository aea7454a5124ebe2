package retention

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/testcluster"
)

// BenchmarkRebuild produces 1 KiB records into one partition of three replicas, wipes a follower,
// and times it from its start until it is in sync. It does so with the default limit on catching
// up, and with a low one, to show that the limit holds.
func BenchmarkRebuild(b *testing.B) {
	for _, run := range []struct {
		limit string
		bytes int
	}{{"256MiB", 448 << 20}, {"32MiB", 192 << 20}} {
		b.Run("limit="+run.limit, func(b *testing.B) {
			c := testcluster.Start(b, testcluster.Set("replica.catchup.bytes.per.second", run.limit), testcluster.Set("auto.leader.rebalance.enable", "false"))
			c.CreateTopic("bench", 1, 3)
			produced := timed(func() { fill(b, c, run.bytes) })
			var rebuilt time.Duration
			for b.Loop() {
				rebuilt = rebuild(b, c)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(run.bytes)/1e6/produced.Seconds(), "produce-MB/s")
			b.ReportMetric(float64(run.bytes)/1e6/rebuilt.Seconds(), "rebuild-MB/s")
			b.ReportMetric(produced.Seconds()/rebuilt.Seconds(), "of-produce")
		})
	}
}

func timed(f func()) time.Duration {
	started := time.Now()
	f()
	return time.Since(started)
}

func fill(b *testing.B, c *testcluster.Cluster, bytes int) {
	const recordBytes = 1 << 10
	client := c.Kafka(kgo.DefaultProduceTopic("bench"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	values := make([]byte, 1<<20)
	_, _ = rand.Read(values) // it never fails
	var failure kgo.FirstErrPromise
	for sent := 0; sent < bytes; sent += recordBytes {
		client.Produce(context.Background(), kgo.SliceRecord(values[sent%len(values):][:recordBytes]), failure.Promise())
	}
	testcluster.Must(b, failure.Err())
}

func rebuild(b *testing.B, c *testcluster.Cluster) time.Duration {
	c.WaitInSync("bench")
	want := *c.Describe("bench").Partitions[0].HighWatermark
	n := c.Others(c.Leader("bench", 0))[0]
	n.Kill()
	n.Wipe()
	return timed(func() {
		n.Start()
		testcluster.Eventually(b, "the replica to be rebuilt", func() error {
			if hw := c.Describe("bench").Partitions[0].Replicas[n.ID-1].HighWatermark; hw == nil || *hw < want {
				return errors.New("it is behind")
			}
			return nil
		})
		c.WaitInSync("bench")
	})
}
