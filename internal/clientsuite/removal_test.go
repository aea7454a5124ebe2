package clientsuite

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

// With one node, a consumer asks for all partitions in each fetch, so that one can time the others.
var quickCleaner = []testcluster.Option{testcluster.Nodes(1), testcluster.Set("log.cleaner.backoff.ms", "50")}

// The partitions of a topic that compact has prepared.
const (
	sparse  = iota // gaps of every kind, and none of its last records
	emptied        // none of its records
	ticking        // is not compacted yet
)

var compressions = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

// write stores records as one batch. One without a colon is a tombstone.
func (d driver) write(partition int32, codec kgo.CompressionCodec, records ...string) []string {
	d.t.Helper()
	producer := d.cluster.Kafka(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing(),
		kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(2<<20))
	defer producer.Close()
	var outcome kgo.FirstErrPromise
	for _, text := range records {
		key, value, hasValue := strings.Cut(text, ":")
		r := &kgo.Record{Topic: topic, Partition: partition, Key: []byte(key)}
		if hasValue {
			r.Value = []byte(value)
		}
		producer.Produce(d.t.Context(), r, outcome.Promise())
	}
	if err := producer.Flush(d.t.Context()); err != nil || outcome.Err() != nil {
		d.t.Fatal(err, outcome.Err())
	}
	return records
}

// compact makes the topic, waits until the cleaner is done with it, and returns what is left.
func (d driver) compact() (left []string) {
	d.t.Helper()
	d.cluster.CreateTopic(topic, partitions, 1, "cleanup.policy=compact", "segment.ms=200", "delete.retention.ms=0", "min.cleanable.dirty.ratio=0")
	gone := func(n int) string { return record("gone", n) }
	for n, codec := range compressions {
		first, second := record("first", n), record("second", n)
		d.write(sparse, codec, gone(0), gone(1))
		d.write(sparse, codec, gone(0), first, gone(1), gone(2), second, gone(3), gone(4), gone(5))
		left = append(left, first, second)
	}
	d.write(emptied, kgo.NoCompression(), gone(0), gone(1))
	for _, partition := range []int32{sparse, emptied} {
		d.write(partition, kgo.GzipCompression(), "gone-0", "gone-1", "gone-2", "gone-3", "gone-4", "gone-5")
	}
	testcluster.Eventually(d.t, "the tombstones to go", func() error {
		if a, b := d.count(sparse), d.count(emptied); a != len(left) || b != 0 {
			return fmt.Errorf("the partitions have %d and %d records", a, b)
		}
		return nil
	})
	return left
}

// count returns how many records one fetch from a partition's start gives.
func (d driver) count(partition int32) int {
	d.t.Helper()
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.PartitionMaxBytes = partition, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	response, err := d.cluster.Node(1).Request(d.t.Context(), request)
	if err != nil {
		d.t.Fatal(err)
	}
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &response.(*kmsg.FetchResponse).Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		d.t.Fatal(fetched.Err)
	}
	return len(fetched.Records)
}

// tick has a consumer make more fetches than it can need to get to the gap at each partition's end.
func (d driver) tick(label string, consumer *testcluster.Process) (ticks []string) {
	d.t.Helper()
	for n := range 6 {
		ticks = append(ticks, d.write(ticking, kgo.NoCompression(), record(label, n))...)
		d.waitRead(ticks, consumer)
	}
	return ticks
}

func (d driver) waitCommittedAt(partition int32, offset int64) {
	d.t.Helper()
	admin := kadm.NewClient(d.cluster.Kafka())
	testcluster.Eventually(d.t, "the group's commit", func() error {
		offsets, err := admin.FetchOffsets(d.t.Context(), group)
		if o, _ := offsets.Lookup(topic, partition); err == nil && o.At != offset {
			err = fmt.Errorf("the offsets are %v, want %d for partition %d", offsets[topic], offset, partition)
		}
		return err
	})
}

func TestConsumersPassTheGapsOfCompaction(t *testing.T) {
	t.Parallel()
	forEachClient(t, func(_ *testing.T, d driver) {
		left := d.compact()
		consumer := d.spawn(d.cmd("consume", group))
		d.waitRead(left, consumer)
		ticks := d.tick("tick", consumer)
		d.waitCommittedAt(ticking, int64(len(ticks)))
		d.wantExactly("read", d.stop(consumer), slices.Concat(left, ticks))

		// The next starts where no record is left, within a batch or between two.
		consumer = d.spawn(d.cmd("consume", group))
		ticks = d.tick("tock", consumer)
		// This one fills a fetch, and so would never fit behind an empty batch.
		large := d.write(emptied, kgo.NoCompression(), "large:"+strings.Repeat("x", 1<<20-100))
		later := slices.Concat(ticks, large, d.write(sparse, kgo.NoCompression(), record("later", 0)))
		d.waitRead(later, consumer)
		d.wantExactly("read on resuming", d.stop(consumer), later)
	}, quickCleaner...)
}

func TestBoundedReadsEndOnALogWhoseLastRecordsAreGone(t *testing.T) {
	t.Parallel()
	d := driver{kcat, t, testcluster.Start(t, quickCleaner...)}
	left := d.compact()
	consume := func(args ...string) []string {
		return d.finish(d.spawn(d.cluster.Command(append([]string{"consume", topic, "--until-end", "--key-separator", ":"}, args...)...)))
	}
	d.wantExactly("read", consume("--from", "beginning"), left)
	d.wantExactly("read by a group", consume("--group", group), left)
	d.waitCommittedAt(emptied, 8)
	d.waitCommittedAt(sparse, int64(10*len(compressions)+6))
	d.wantExactly("read again by the group", consume("--group", group), nil)
	t.Run("kcat", func(t *testing.T) {
		kcat.require(t)
		d := driver{kcat, t, d.cluster}
		d.wantExactly("read", d.finish(d.spawn(testcluster.Command("kcat", "-b", d.cluster.Brokers()[0], "-C", "-e", "-K", ":", "-t", topic))), left)
	})

	later := d.write(sparse, kgo.NoCompression(), record("later", 0))
	d.wantExactly("read later", consume("--from", "beginning"), append(left, later...))
	d.wantExactly("read later by the group", consume("--group", group), later)
}

func TestConsumersStartAtATrimmedLogStart(t *testing.T) {
	t.Parallel()
	forEachClient(t, func(_ *testing.T, d driver) {
		d.cluster.CreateTopic(topic, 1, 1)
		trim := func(before string) {
			if d.canTrim {
				d.finish(d.spawn(d.cmd("trim", "0", before)))
			} else {
				d.finish(d.spawn(d.cluster.Command("topic", "trim", topic, "--partition", "0", "--before", before)))
			}
		}
		write := func(label string) []string {
			return d.write(0, kgo.GzipCompression(), record(label, 0), record(label, 1), record(label, 2))
		}
		read := func(what string, want []string, end int64) {
			consumer := d.spawn(d.cmd("consume", group))
			d.waitRead(want, consumer)
			d.wantExactly(what, d.stop(consumer), want)
			d.waitCommittedAt(0, end)
		}

		records := slices.Concat(write("a"), write("b"))
		trim("4") // within a batch
		read("read", records[4:], 6)
		records = slices.Concat(records, write("c"), write("d"))
		trim("10") // past the group's offset
		read("read after a reset", records[10:], 12)
	}, testcluster.Nodes(1))
}
