package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/types"
)

var offsetForLeaderEpochLayout = layout{
	int32Field.since(3), // replica
	structs(stringField, structs(int32Field, int32Field, int32Field)),
}

type (
	epochQuestion = kmsg.OffsetForLeaderEpochRequestTopicPartition
	epochAnswer   = kmsg.OffsetForLeaderEpochResponseTopicPartition
)

func (s *Server) offsetForLeaderEpoch(ctx context.Context, c call, req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	var lookups []func()
	for name, partitions := range byTopic(req.Topics, func(t kmsg.OffsetForLeaderEpochRequestTopic) (string, []epochQuestion) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewOffsetForLeaderEpochResponseTopic()
		topic.Topic = name
		var denial error
		if !c.may(access.ClusterAction, access.Cluster()) {
			denial = c.onTopic(name)
		}
		for in := range distinct(partitions, func(p epochQuestion) int32 { return p.Partition }) {
			t, p := len(resp.Topics), len(topic.Partitions)
			out := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
			if out.Partition, out.ErrorCode = in.Partition, s.errorCode(denial); denial == nil {
				lookups = append(lookups, func() { resp.Topics[t].Partitions[p] = s.epochEnd(ctx, name, in) })
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	concurrently(lookups)
	return resp
}

func (s *Server) epochEnd(ctx context.Context, topic string, in epochQuestion) epochAnswer {
	out := kmsg.NewOffsetForLeaderEpochResponseTopicPartition()
	out.Partition = in.Partition
	replica, err := s.cluster.Replica(topic, types.PartitionID(in.Partition))
	if err != nil {
		out.ErrorCode = s.readErrorCode(err)
		return out
	}
	epoch, end, err := replica.EpochEnd(ctx, types.LeaderEpoch(in.LeaderEpoch), types.LeaderEpoch(in.CurrentLeaderEpoch))
	if out.ErrorCode = s.readErrorCode(err); err == nil {
		out.LeaderEpoch, out.EndOffset = int32(epoch), int64(end)
	}
	return out
}
