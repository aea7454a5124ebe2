package kafka

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/batch/batchtest"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

// forever is a wait that outlasts a test, so a reply shows that something else ended it.
const forever = 1 << 30

func testFetch(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 1)
	wantRecords(t, c.fetch(fetchRequest(c.topic, 0))[0])
	large := strings.Repeat("c", 2*maxCopiedBatch)
	c.store(0, plain("a", "b"))
	c.store(0, plain(large))
	c.store(0, plain("d"))

	for _, version := range versionsOf(kmsg.Fetch) {
		got := c.fetch(at(version, fetchRequest(c.topic, 1)))[0]
		wantRecords(t, got, "0:a", "1:b", "2:"+large, "3:d")
		if got.HighWatermark != 4 || got.LastStableOffset != 4 || version >= 5 && got.LogStartOffset != 0 || got.PreferredReadReplica != -1 {
			t.Errorf("version %d: got %+v", version, got)
		}
		wantRecords(t, c.fetch(at(version, fetchRequest(c.topic, 4)))[0])
	}

	follower := dial(t, cluster.Others(c.leader)[0].Addr)
	for name, test := range map[string]struct {
		client *client
		req    *kmsg.FetchRequest
		want   *kerr.Error
	}{
		"past the end":    {c.client, fetchRequest(c.topic, 5), kerr.OffsetOutOfRange},
		"negative offset": {c.client, fetchRequest(c.topic, -1), kerr.OffsetOutOfRange},
		"unknown topic":   {c.client, fetchRequest("nowhere", 0), kerr.UnknownTopicOrPartition},
		"a follower":      {follower, fetchRequest(c.topic, 0), kerr.NotLeaderForPartition},
	} {
		test.req.MaxWaitMillis = forever
		got := test.client.fetch(test.req)[0]
		if wantCode(t, name, got.ErrorCode, test.want); got.RecordBatches == nil || got.HighWatermark != -1 {
			t.Errorf("%s: got %+v", name, got)
		}
	}

	repeated := fetchRequest(c.topic, 3)
	repeated.Topics = append(repeated.Topics, repeated.Topics[0], repeated.Topics[0])
	if got := ask[*kmsg.FetchResponse](c.client, repeated).Topics; len(got) != 1 || len(got[0].Partitions) != 1 {
		t.Errorf("a repeated partition was answered with %+v", got)
	}

	session := fetchRequest(c.topic, 3)
	session.SessionEpoch = 0
	if got := ask[*kmsg.FetchResponse](c.client, session); got.ErrorCode != 0 || got.SessionID != 0 || len(got.Topics) != 1 {
		t.Errorf("asking for a session: got %+v", got)
	}
	session.SessionID, session.SessionEpoch = 7, 1
	wantCode(t, "continuing a session", ask[*kmsg.FetchResponse](c.client, session).ErrorCode, kerr.FetchSessionIDNotFound)
}

func testFetchLimits(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 3, "max.message.bytes=4MiB")
	size := int32(len(plain("x")))
	for p := range int32(2) {
		c.store(p, plain("x"))
		c.store(p, plain("y"))
	}
	huge := strings.Repeat("z", 3<<20)
	c.store(2, plain(huge))

	x, xy := []string{"0:x"}, []string{"0:x", "1:y"}
	for name, test := range map[string]struct {
		offsets             []int64
		total, perPartition int32
		want                [][]string
	}{
		"all fits":                  {[]int64{0, 0}, 4 * size, 2 * size, [][]string{xy, xy}},
		"whole batches only":        {[]int64{0, 0}, 4 * size, 2*size - 1, [][]string{x, x}},
		"the total is shared":       {[]int64{0, 0}, 3 * size, 2 * size, [][]string{xy, x}},
		"the first batch is exempt": {[]int64{0, 0}, 1, 1, [][]string{x, nil}},
		"negative limits":           {[]int64{0, 0}, -1, -1, [][]string{x, nil}},
		"first with data":           {[]int64{2, 0}, 0, 0, [][]string{nil, x}},
		"a huge first batch":        {[]int64{2, 2, 0}, 1, 1, [][]string{nil, nil, {"0:" + huge}}},
		"a huge later batch":        {[]int64{0, 2, 0}, 8 << 20, 1 << 20, [][]string{xy, nil, nil}},
	} {
		t.Run(name, func(t *testing.T) {
			req := fetchRequest(c.topic, test.offsets...)
			req.MaxBytes = test.total
			for i := range test.offsets {
				req.Topics[0].Partitions[i].PartitionMaxBytes = test.perPartition
			}
			for i, got := range dial(t, c.leader.Addr).fetch(req) {
				if wantRecords(t, got, test.want[i]...); got.HighWatermark <= 0 {
					t.Errorf("partition %d has the high watermark %d", i, got.HighWatermark)
				}
			}
		})
	}
}

func TestHugeBatchesTakeTurnsAtTheFetchBudget(t *testing.T) {
	t.Parallel()
	c := newTopic(t, testcluster.Start(t, testcluster.Nodes(1)), 1, "max.message.bytes=16MiB")
	huge := plain(strings.Repeat("z", 12<<20)) // the budget holds two
	c.store(0, huge)
	var consumers sync.WaitGroup
	defer consumers.Wait()
	for range 5 {
		consumers.Go(func() {
			t.Run("consumer", func(t *testing.T) {
				got := dial(t, c.leader.Addr).fetch(fetchRequest(c.topic, 0))[0]
				if wantCode(t, "fetch", got.ErrorCode, nil); len(got.RecordBatches) != len(huge) {
					t.Errorf("got %d bytes, want %d", len(got.RecordBatches), len(huge))
				}
			})
		})
	}
}

func testFetchWaits(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 2)
	consumer := dial(t, c.leader.Addr)
	// waiting starts a fetch, and returns the function that takes its reply.
	waiting := func(minBytes int, offsets ...int64) func() []kmsg.FetchResponseTopicPartition {
		req := fetchRequest(c.topic, offsets...)
		req.MinBytes, req.MaxWaitMillis = int32(minBytes), forever
		id := consumer.send(req)
		return func() []kmsg.FetchResponseTopicPartition {
			resp := req.ResponseKind().(*kmsg.FetchResponse)
			consumer.receive(id, resp)
			return resp.Topics[0].Partitions
		}
	}

	wantRecords(t, waiting(0, 0, 0)()[0])

	reply := waiting(1, 0, 0)
	c.store(1, plain("a"))
	wantRecords(t, reply()[1], "0:a")

	reply = waiting(3*len(plain("a")), 0, 0)
	c.store(0, plain("b"))
	c.store(1, plain("c"))
	got := reply()
	wantRecords(t, got[0], "0:b")
	wantRecords(t, got[1], "0:a", "1:c")

	short := fetchRequest(c.topic, 0)
	short.MinBytes, short.MaxWaitMillis = 1<<20, 2*int32(watchDelay.Milliseconds())
	wantRecords(t, consumer.fetch(short)[0], "0:b")

	reply = waiting(1, 1)
	wantCode(t, "deleting the topic", deleteTopics(c.client, 5, c.topic)[0].ErrorCode, nil)
	if code := reply()[0].ErrorCode; code != kerr.NotLeaderForPartition.Code && code != kerr.UnknownTopicOrPartition.Code {
		t.Errorf("a fetch on a deleted topic ended with %v", kerr.ErrorForCode(code))
	}
}

func testListOffsets(t *testing.T, cluster *testcluster.Cluster) {
	c := newTopic(t, cluster, 1)
	want := func(version int16, asked, offset, timestamp int64) {
		t.Helper()
		got := c.listOffset(at(version, listOffsetsRequest(c.topic, asked)))
		if got.ErrorCode != 0 || got.Offset != offset || got.Timestamp != timestamp {
			t.Errorf("version %d, time %d: got %+v, want offset %d and time %d", version, asked, got, offset, timestamp)
		}
	}
	want(7, -1, 0, -1)
	want(7, -2, 0, -1)
	want(7, -3, -1, -1)
	want(7, 0, -1, -1)

	// Batch i holds the times 100i+10, +40 and +20, and its header claims a maximum of 1.
	for i, spec := range encodings {
		base := types.Timestamp(100 * i)
		spec.Values, spec.Timestamps = []string{"a", "b", "c"}, []types.Timestamp{base + 10, base + 40, base + 20}
		spec.Edit = func(b *kmsg.RecordBatch) { b.MaxTimestamp = 1 }
		c.store(0, batchtest.Build(spec))
	}
	n := int64(len(encodings))
	for i := range n {
		want(7, 100*i, 3*i, 100*i+10)
		want(7, 100*i+20, 3*i+1, 100*i+40)
	}
	want(7, -3, 3*n-2, 100*n-60)
	for _, version := range versionsOf(kmsg.ListOffsets) {
		want(version, -1, 3*n, -1)
		want(version, -2, 0, -1)
		want(version, 40, 1, 40)
		want(version, 100*n, -1, -1)
	}

	repeated := listOffsetsRequest(c.topic, -1)
	repeated.Topics = append(repeated.Topics, repeated.Topics[0])
	wantCode(t, "a repeated partition", c.listOffset(repeated).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "-3 in version 6", c.listOffset(at(6, listOffsetsRequest(c.topic, -3))).ErrorCode, kerr.UnsupportedVersion)
	wantCode(t, "time -4", c.listOffset(listOffsetsRequest(c.topic, -4)).ErrorCode, kerr.UnsupportedVersion)
	wantCode(t, "an unknown topic", c.listOffset(listOffsetsRequest("nowhere", -1)).ErrorCode, kerr.UnknownTopicOrPartition)
	follower := dial(t, cluster.Others(c.leader)[0].Addr)
	wantCode(t, "a follower", follower.listOffset(listOffsetsRequest(c.topic, -1)).ErrorCode, kerr.NotLeaderForPartition)

	t.Run("many", func(t *testing.T) {
		const partitions = 5
		c := newTopic(t, cluster, partitions)
		req := listOffsetsRequest(c.topic, -1)
		for p := int32(1); p < partitions; p++ {
			c.store(p, plain(make([]string, p)...))
			next := req.Topics[0].Partitions[0]
			next.Partition = p
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, next)
		}
		var got []string
		for _, p := range ask[*kmsg.ListOffsetsResponse](c.client, req).Topics[0].Partitions {
			got = append(got, fmt.Sprintf("%d:%d", p.Partition, p.Offset))
		}
		if want := "0:0 1:1 2:2 3:3 4:4"; strings.Join(got, " ") != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
