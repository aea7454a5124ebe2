package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
	"highwater/partition"
)

func (c *client) deleteRecords(version int16, topic string, partitions ...kmsg.DeleteRecordsRequestTopicPartition) []kmsg.DeleteRecordsResponseTopicPartition {
	c.t.Helper()
	req := &kmsg.DeleteRecordsRequest{TimeoutMillis: 60_000, Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: partitions}}}
	return ask[*kmsg.DeleteRecordsResponse](c, at(version, req)).Topics[0].Partitions
}

func testDeleteRecords(t *testing.T, cluster *testcluster.Cluster) {
	type before = kmsg.DeleteRecordsRequestTopicPartition
	c := newTopic(t, cluster, 1)
	c.store(0, plain("a", "b", "c"))
	c.store(0, plain("d", "e"))
	wantStart := func(got []kmsg.DeleteRecordsResponseTopicPartition, want int64) {
		t.Helper()
		wantCode(t, "DeleteRecords", got[0].ErrorCode, nil)
		if listed := c.listOffset(listOffsetsRequest(c.topic, int64(partition.Earliest))); got[0].LowWatermark != want || listed.Offset != want {
			t.Fatalf("the low watermark is %d and the earliest offset %d, want %d", got[0].LowWatermark, listed.Offset, want)
		}
	}

	wantCode(t, "creating", createTopic(c.client, 7, newTopicSpec("compact-only", 1, 3, "cleanup.policy=compact")).ErrorCode, nil)
	follower, tableLeader := dial(t, cluster.Others(c.leader)[0].Addr), dial(t, cluster.Leader("compact-only", 0).Addr)
	for name, test := range map[string]struct {
		got  []kmsg.DeleteRecordsResponseTopicPartition
		want *kerr.Error
	}{
		"past the high watermark": {c.deleteRecords(2, c.topic, before{Offset: 6}), kerr.OffsetOutOfRange},
		"a negative offset":       {c.deleteRecords(2, c.topic, before{Offset: -2}), kerr.OffsetOutOfRange},
		"an unknown topic":        {c.deleteRecords(2, "absent", before{}), kerr.UnknownTopicOrPartition},
		"an unknown partition":    {c.deleteRecords(2, c.topic, before{Partition: 1}), kerr.UnknownTopicOrPartition},
		"a repeated partition":    {c.deleteRecords(2, c.topic, before{Offset: 1}, before{Offset: 2}), kerr.InvalidRequest},
		"a follower":              {follower.deleteRecords(2, c.topic, before{Offset: 1}), kerr.NotLeaderForPartition},
		"no delete policy":        {tableLeader.deleteRecords(2, "compact-only", before{}), kerr.PolicyViolation},
	} {
		if wantCode(t, name, test.got[0].ErrorCode, test.want); len(test.got) != 1 || test.got[0].LowWatermark != -1 {
			t.Errorf("%s: got %+v", name, test.got)
		}
	}
	wantStart(c.deleteRecords(2, c.topic, before{}), 0)

	for _, version := range versionsOf(kmsg.DeleteRecords) {
		wantStart(c.deleteRecords(version, c.topic, before{Offset: int64(version) + 1}), int64(version)+1)
	}
	wantStart(c.deleteRecords(2, c.topic, before{Offset: 1}), 3)
	wantCode(t, "a fetch below the start", c.fetch(fetchRequest(c.topic, 2))[0].ErrorCode, kerr.OffsetOutOfRange)
	wantRecords(t, c.fetch(fetchRequest(c.topic, 3))[0], "3:d", "4:e")

	wantStart(c.deleteRecords(2, c.topic, before{Offset: -1}), 5)
	c.store(0, plain("f"))
	wantRecords(t, c.fetch(fetchRequest(c.topic, 5))[0], "5:f")
}
