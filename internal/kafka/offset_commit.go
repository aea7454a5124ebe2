package kafka

import (
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer"
	"highwater/consumer/membership"
	"highwater/fsm"
	"highwater/internal/types"
)

var offsetCommitLayout = layout{
	stringField, int32Field, stringField, stringField.since(7), // group, generation, member, instance
	int64Field.until(4), // retention
	structs(stringField, structs(int32Field, int64Field, int32Field.since(6), stringField)),
}

// offsetCommit takes the last mention of a partition that is named twice, as Kafka does.
func (s *Server) offsetCommit(ctx context.Context, c call, req *kmsg.OffsetCommitRequest) kmsg.Response {
	var names []consumer.TopicPartition
	offsets := map[consumer.TopicPartition]fsm.Committed{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			name := topicPartition(t.Topic, p.Partition)
			names, offsets[name] = append(names, name), committed(p.Offset, p.LeaderEpoch, p.Metadata)
		}
	}
	_, denied := c.onPartitions(c.onGroup(req.Group), names)
	failures := s.commit(ctx, denied, consumer.CommitRequest{
		Group:      req.Group,
		Identity:   identity(req.MemberID, req.InstanceID),
		Generation: membership.Generation(req.Generation),
		Offsets:    offsets,
	})

	resp := req.ResponseKind().(*kmsg.OffsetCommitResponse)
	for name, partitions := range byTopic(req.Topics, func(t kmsg.OffsetCommitRequestTopic) (string, []kmsg.OffsetCommitRequestTopicPartition) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewOffsetCommitResponseTopic()
		topic.Topic = name
		for in := range distinct(partitions, func(p kmsg.OffsetCommitRequestTopicPartition) int32 { return p.Partition }) {
			out := kmsg.NewOffsetCommitResponseTopicPartition()
			out.Partition, out.ErrorCode = in.Partition, s.errorCode(failures[topicPartition(name, in.Partition)])
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// commit stores the offsets that are not denied, and returns all the partitions that failed.
func (s *Server) commit(ctx context.Context, denied map[consumer.TopicPartition]error, r consumer.CommitRequest) map[consumer.TopicPartition]error {
	for name := range denied {
		delete(r.Offsets, name)
	}
	failures := s.groups.Commit(ctx, r)
	maps.Copy(failures, denied)
	return failures
}

func committed(offset int64, epoch int32, metadata *string) fsm.Committed {
	return fsm.Committed{Offset: types.Offset(offset), Epoch: max(types.LeaderEpoch(epoch), types.NoLeaderEpoch), Metadata: emptyIfNull(metadata)}
}

func topicPartition(topic string, partition int32) consumer.TopicPartition {
	return consumer.TopicPartition{Topic: topic, Partition: types.PartitionID(partition)}
}
