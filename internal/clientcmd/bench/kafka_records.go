package bench

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// MaxRecordSize fits in a batch that brokers take by default.
const MaxRecordSize = 960 << 10

const (
	maxInFlight         = 5 // requests to one broker; idempotence allows no more
	fetchBytes          = 16 << 20
	partitionFetchBytes = 4 << 20
)

type kafkaSender struct {
	client *kgo.Client
	topic  string
}

func (t kafkaTopic) NewSender(_ context.Context, d Delivery) (Sender, error) {
	opts := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(d.Linger),
		kgo.MaxBufferedRecords(math.MaxInt32), // the writer's slots are the bound
		kgo.UnknownTopicRetries(-1),           // brokers learn of a new topic one by one
	}
	if d.Acks != AcksAll {
		acks := kgo.LeaderAck()
		if d.Acks == AcksNone {
			acks = kgo.NoAck()
		}
		opts = append(opts, kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(maxInFlight))
	}
	client, err := t.cluster.client(opts...)
	return kafkaSender{client, t.name}, err
}

func (s kafkaSender) Bind(value []byte, done func(error)) Send {
	record := new(kgo.Record)
	promise := func(r *kgo.Record, err error) {
		if err != nil {
			err = fmt.Errorf("writing to partition %d of topic %q: %w", r.Partition, s.topic, remote.Explain(err))
		}
		done(err)
	}
	return func(p types.PartitionID, at time.Time) {
		*record = kgo.Record{Topic: s.topic, Partition: int32(p), Value: value, Timestamp: at}
		s.client.Produce(context.Background(), record, promise)
	}
}

func (s kafkaSender) Close() { s.client.Close() }

func (t kafkaTopic) Read(ctx context.Context, from []Span, each func(Record) bool) error {
	offsets := map[int32]kgo.Offset{}
	for p, span := range from {
		offsets[int32(p)] = kgo.NewOffset().At(int64(span.Start))
	}
	client, err := t.cluster.client(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.name: offsets}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.KeepControlRecords(), // a transaction's marker may be the last of a partition
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(partitionFetchBytes),
		kgo.WithPools(new(recordPool)),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := ctx.Err(); err != nil {
			return err
		}
		if failures := fetches.Errors(); len(failures) > 0 {
			return fmt.Errorf("reading partition %d of topic %q: %w", failures[0].Partition, t.name, remote.Explain(failures[0].Err))
		}
		for r := range fetches.RecordsAll() {
			if !each(Record{types.PartitionID(r.Partition), types.Offset(r.Offset), r.Value, r.Attrs.IsControl()}) {
				return nil
			}
			r.Recycle()
		}
	}
}

// recordPool lets franz-go decode batches into the slices of earlier ones.
type recordPool struct {
	decoded slicePool[kmsg.Record]
	records slicePool[kgo.Record]
}

func (p *recordPool) GetKRecords(n int) []kmsg.Record { return p.decoded.get(n) }
func (p *recordPool) PutKRecords(s []kmsg.Record)     { p.decoded.Put(&s) }
func (p *recordPool) GetRecords(n int) []kgo.Record   { return p.records.get(n) }
func (p *recordPool) PutRecords(s []kgo.Record)       { p.records.Put(&s) }

type slicePool[T any] struct{ sync.Pool }

func (p *slicePool[T]) get(n int) []T {
	if s, ok := p.Get().(*[]T); ok && cap(*s) >= n {
		return (*s)[:n]
	}
	return make([]T, n)
}
