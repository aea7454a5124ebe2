package backup

import (
	"crypto/rand"
	"flag"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/testcluster"
)

// With three replicas and the backup, a run has four times this on disk.
var benchMiB = flag.Int("backup.mib", 256, "the MiB of records in BenchmarkBackupAndRestore")

// BenchmarkBackupAndRestore compares both, on one partition of three replicas, with producing the
// same 1 KiB records with acks=all. The restore's time includes verifying the backup.
func BenchmarkBackupAndRestore(b *testing.B) {
	c := testcluster.Start(b)
	ok(b, c, "cluster", "status") // builds the client before any timing
	value := make([]byte, 1<<10)
	_, _ = rand.Read(value) // never fails
	var produce, backup, restore time.Duration
	timed := func(total *time.Duration, do func()) {
		start := time.Now()
		do()
		*total += time.Since(start)
	}
	for b.Loop() {
		dir := b.TempDir()
		c.CreateTopic("bench", 1, 3)
		client := c.Kafka(kgo.ProducerBatchCompression(kgo.NoCompression()))
		var failed atomic.Int64
		timed(&produce, func() {
			for range *benchMiB << 10 {
				client.Produce(b.Context(), &kgo.Record{Topic: "bench", Value: value}, func(_ *kgo.Record, err error) {
					if err != nil {
						failed.Add(1)
					}
				})
			}
			testcluster.Must(b, client.Flush(b.Context()))
		})
		client.Close()
		timed(&backup, func() { ok(b, c, "backup", dir) })
		ok(b, c, "topic", "delete", "bench")
		timed(&restore, func() { ok(b, c, "restore", dir) })
		if end := int(*c.Describe("bench").Partitions[0].HighWatermark); end != *benchMiB<<10 || failed.Load() > 0 {
			b.Fatalf("the topic ends at offset %d, and %d records failed", end, failed.Load())
		}
		ok(b, c, "topic", "delete", "bench")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N**benchMiB)/produce.Seconds(), "produce-MiB/s")
	b.ReportMetric(produce.Seconds()/backup.Seconds(), "backup/produce")
	b.ReportMetric(produce.Seconds()/restore.Seconds(), "restore/produce")
}
