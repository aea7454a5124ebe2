package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/testcluster"
)

func keyed(key, value string) batch.Batch {
	return batchtest.Build(batchtest.Spec{Keys: []string{key}, Values: []string{value}})
}

func TestCompactedTopics(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, testcluster.Nodes(1), testcluster.Set("log.cleaner.backoff.ms", "50"))
	t.Run("NeedKeys", func(t *testing.T) {
		c := newTopic(t, cluster, 1, "cleanup.policy=compact,delete")
		mixed := batchtest.Build(batchtest.Spec{Keys: []string{"a"}, Values: []string{"1", "2"}})
		got := c.produce(produceRequest(c.topic, 0, mixed))
		if wantCode(t, "a null key", got.ErrorCode, kerr.InvalidRecord); got.ErrorMessage == nil || !strings.Contains(*got.ErrorMessage, "record 1 has no key") {
			t.Errorf("got %+v", got)
		}
		c.store(0, keyed("", "an empty key"))
		wantRecords(t, c.fetch(fetchRequest(c.topic, 0))[0], "0:an empty key")
	})
	t.Run("SendOnlyTheEmptyBatchThatReachesTheEnd", func(t *testing.T) { testFetchOverGaps(t, cluster) })
}

func testFetchOverGaps(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 1, "cleanup.policy=compact", "segment.ms=100", "delete.retention.ms=0", "min.cleanable.dirty.ratio=0")
	// shape gives each batch of a reply as its next offset and its number of records.
	shape := func(p kmsg.FetchResponseTopicPartition) (batches []string) {
		wantCode(t, "fetch", p.ErrorCode, nil)
		for _, b := range splitBatches(t, p.RecordBatches) {
			batches = append(batches, fmt.Sprintf("%d:%d", b.NextOffset(), b.RecordCount()))
		}
		return batches
	}
	check := func(req *kmsg.FetchRequest, want ...string) error {
		if got := shape(c.fetch(req)[0]); !slices.Equal(got, want) {
			return fmt.Errorf("v%d from offset %d gave %v, want %v", req.Version, req.Topics[0].Partitions[0].FetchOffset, got, want)
		}
		return nil
	}
	want := func(req *kmsg.FetchRequest, batches ...string) {
		t.Helper()
		if err := check(req, batches...); err != nil {
			t.Error(err)
		}
	}
	c.store(0, keyed("a", "1"))
	c.store(0, keyed("b", "1"))
	c.store(0, batchtest.Build(batchtest.Spec{Keys: []string{"b"}, Values: []string{""}, Tombstones: []int{0}}))
	testcluster.Eventually(t, "the tombstone to go", func() error { return check(fetchRequest(c.topic, 0), "1:1", "3:0") })
	want(at(firstGapVersion, fetchRequest(c.topic, 1)), "3:0")
	want(at(firstGapVersion-1, fetchRequest(c.topic, 1)))
	want(at(firstGapVersion-1, fetchRequest(c.topic, 0)), "1:1", "3:0")

	// From here on the empty batch stays in the log.
	if r := cluster.Run("", "topic", "alter", c.topic, "--set", "cleanup.policy=delete"); r.ExitCode != 0 {
		t.Fatal(r)
	}
	waiting, consumer := fetchRequest(c.topic, 1), dial(t, c.leader.Addr)
	waiting.MinBytes, waiting.MaxWaitMillis = 1, forever
	id := consumer.send(waiting)
	want(fetchRequest(c.topic, 1), "3:0") // Meanwhile the other has most likely begun to wait.
	c.store(0, keyed("c", "1"))
	reply := waiting.ResponseKind().(*kmsg.FetchResponse)
	if consumer.receive(id, reply); !slices.Equal(shape(reply.Topics[0].Partitions[0]), []string{"4:1"}) {
		t.Errorf("a waiting fetch gave %v", shape(reply.Topics[0].Partitions[0]))
	}

	want(fetchRequest(c.topic, 0), "1:1", "4:1")
	tight := fetchRequest(c.topic, 1)
	tight.Topics[0].Partitions[0].PartitionMaxBytes = 1
	want(tight, "4:1")
}
