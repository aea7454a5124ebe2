package groups

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// commitRequest has offsets for partitions 0, 1 and so on.
func (c *client) commitRequest(offsets ...int64) *kmsg.OffsetCommitRequest {
	topic := kmsg.OffsetCommitRequestTopic{Topic: c.topic}
	for p, offset := range offsets {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: int32(p), Offset: offset, LeaderEpoch: -1})
	}
	return &kmsg.OffsetCommitRequest{
		Group: c.group, MemberID: c.memberID, InstanceID: c.instanceID, Generation: c.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{topic},
	}
}

func commitCodes(resp *kmsg.OffsetCommitResponse) (codes []int16) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			codes = append(codes, p.ErrorCode)
		}
	}
	return codes
}

func firstCommitCode(resp *kmsg.OffsetCommitResponse) int16 { return cmp.Or(commitCodes(resp)...) }

// commit returns the first error code.
func (c *client) commit(offsets ...int64) int16 {
	c.Helper()
	return firstCommitCode(ask(c, c.commitRequest(offsets...), firstCommitCode))
}

func (c *client) fetchRequest(partitions int) *kmsg.OffsetFetchRequest {
	topic := kmsg.OffsetFetchRequestTopic{Topic: c.topic}
	for p := range int32(partitions) {
		topic.Partitions = append(topic.Partitions, p)
	}
	return &kmsg.OffsetFetchRequest{Group: c.group, Topics: []kmsg.OffsetFetchRequestTopic{topic}}
}

func fetched(resp *kmsg.OffsetFetchResponse) (partitions []kmsg.OffsetFetchResponseTopicPartition) {
	for _, t := range resp.Topics {
		partitions = append(partitions, t.Partitions...)
	}
	return partitions
}

func firstFetchCode(resp *kmsg.OffsetFetchResponse) int16 {
	code := resp.ErrorCode
	for _, p := range fetched(resp) {
		code = cmp.Or(code, p.ErrorCode)
	}
	return code
}

func (c *client) fetchWith(req *kmsg.OffsetFetchRequest) []kmsg.OffsetFetchResponseTopicPartition {
	c.Helper()
	resp := ask(c, req, firstFetchCode)
	c.is(firstFetchCode(resp), nil)
	return fetched(resp)
}

// fetchAll asks for every offset that the group has.
func (c *client) fetchAll() []kmsg.OffsetFetchResponseTopicPartition {
	c.Helper()
	return c.fetchWith(&kmsg.OffsetFetchRequest{Group: c.group})
}

// reads checks the offsets of partitions 0, 1 and so on, in the first answer that is no error.
func (c *client) reads(want ...int64) {
	c.Helper()
	var got []int64
	for _, p := range c.fetchWith(c.fetchRequest(len(want))) {
		got = append(got, p.Offset)
	}
	if !slices.Equal(got, want) {
		c.Fatalf("fetched the offsets %v, want %v", got, want)
	}
}

// deleteOffset returns the request's error code, or else the partition's.
func (c *client) deleteOffset(partition int32) int16 {
	c.Helper()
	code := func(r *kmsg.OffsetDeleteResponse) int16 {
		if r.ErrorCode != 0 {
			return r.ErrorCode
		}
		return r.Topics[0].Partitions[0].ErrorCode
	}
	return code(ask(c, &kmsg.OffsetDeleteRequest{Group: c.group, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: c.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: partition}}},
	}}, code))
}
