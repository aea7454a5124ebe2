package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/types"
)

var deleteRecordsLayout = layout{structs(stringField, structs(int32Field, int64Field)), int32Field}

func (s *Server) deleteRecords(ctx context.Context, c call, req *kmsg.DeleteRecordsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeout(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DeleteRecordsResponse)
	var trims []func()
	for name, partitions := range byTopic(req.Topics, func(t kmsg.DeleteRecordsRequestTopic) (string, []kmsg.DeleteRecordsRequestTopicPartition) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewDeleteRecordsResponseTopic()
		topic.Topic = name
		denial := c.onTopic(name)
		for in, repeated := range distinct(partitions, func(p kmsg.DeleteRecordsRequestTopicPartition) int32 { return p.Partition }) {
			t, p := len(resp.Topics), len(topic.Partitions)
			out := kmsg.NewDeleteRecordsResponseTopicPartition()
			out.Partition, out.LowWatermark = in.Partition, int64(types.NoOffset)
			switch {
			case denial != nil:
				out.ErrorCode = s.errorCode(denial)
			case repeated:
				out.ErrorCode = kerr.InvalidRequest.Code
			default:
				trims = append(trims, func() {
					out := &resp.Topics[t].Partitions[p]
					start, err := s.trim(ctx, name, types.PartitionID(in.Partition), types.Offset(in.Offset))
					c.audit(err, "trimmed a partition", "topic", name, "partition", in.Partition, "before", in.Offset)
					out.LowWatermark, out.ErrorCode = int64(start), s.errorCode(err)
				})
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	concurrently(trims)
	return resp
}

// trim returns the new log start, or NoOffset with an error.
func (s *Server) trim(ctx context.Context, topic string, p types.PartitionID, before types.Offset) (types.Offset, error) {
	t, err := s.topicWith(topic, p)
	if err != nil {
		return types.NoOffset, err
	}
	// By group, so that the policy and the replica are the same topic's even if it is made again.
	replica, err := s.cluster.LocalReplica(t.Serial.Group(p))
	if err != nil {
		return types.NoOffset, err
	}
	if !replica.Settings().Delete {
		return types.NoOffset, refuse(kerr.PolicyViolation, "the cleanup.policy of topic %q lacks delete", topic)
	}
	return replica.Trim(ctx, before)
}
