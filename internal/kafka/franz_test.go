package kafka

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/batch"
	"highwater/internal/testcluster"
)

func testFranzGo(t *testing.T, cluster *testcluster.Cluster) {
	for name, test := range map[string]struct {
		options []kgo.Opt
		stored  batch.Codec
	}{
		"defaults": {nil, batch.Snappy},
		"none":     {[]kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression())}, batch.None},
		"gzip":     {[]kgo.Opt{kgo.ProducerBatchCompression(kgo.GzipCompression())}, batch.Gzip},
		"lz4":      {[]kgo.Opt{kgo.ProducerBatchCompression(kgo.Lz4Compression())}, batch.LZ4},
		"zstd":     {[]kgo.Opt{kgo.ProducerBatchCompression(kgo.ZstdCompression())}, batch.Zstd},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), testcluster.Patience)
			defer cancel()
			topic := "franz-" + name
			cluster.CreateTopic(topic, 3, 3)
			client := cluster.Kafka(append(test.options, kgo.ConsumeTopics(topic))...)
			defer client.Close()

			records := make([]*kgo.Record, 1000)
			for i := range records {
				records[i] = &kgo.Record{Topic: topic, Key: fmt.Append(nil, i), Value: fmt.Appendf(nil, "%0500d", i)}
			}
			if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
				t.Fatal(err)
			}
			unread := map[[2]int64]string{}
			for _, r := range records {
				unread[[2]int64{int64(r.Partition), r.Offset}] = string(r.Value)
			}
			if len(unread) != len(records) {
				t.Fatalf("%d records got %d places", len(records), len(unread))
			}
			for len(unread) > 0 {
				fetches := client.PollFetches(ctx)
				if err := fetches.Err(); err != nil {
					t.Fatal(err)
				}
				for _, r := range fetches.Records() {
					place := [2]int64{int64(r.Partition), r.Offset}
					if codec := batch.Codec(r.Attrs.CompressionType()); unread[place] != string(r.Value) || codec != test.stored {
						t.Fatalf("at %v is record %s, stored with %s", place, r.Key, codec)
					}
					delete(unread, place)
				}
			}
		})
	}
}
