package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/types"
	"highwater/partition"
)

var listOffsetsLayout = layout{
	int32Field, int8Field.since(2), // replica, isolation
	structs(stringField, structs(int32Field, int32Field.since(4), int64Field)),
}

// firstMaxTimestampVersion is the first ListOffsets that may ask for partition.MaxTimestamp.
const firstMaxTimestampVersion = 7

func (s *Server) listOffsets(ctx context.Context, c call, req *kmsg.ListOffsetsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
	var lookups []func()
	for name, partitions := range byTopic(req.Topics, func(t kmsg.ListOffsetsRequestTopic) (string, []kmsg.ListOffsetsRequestTopicPartition) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewListOffsetsResponseTopic()
		topic.Topic = name
		denial := c.onTopic(name)
		for in, repeated := range distinct(partitions, func(p kmsg.ListOffsetsRequestTopicPartition) int32 { return p.Partition }) {
			t, p := len(resp.Topics), len(topic.Partitions)
			out := kmsg.NewListOffsetsResponseTopicPartition()
			out.Partition = in.Partition
			switch {
			case denial != nil:
				out.ErrorCode = s.errorCode(denial)
			case repeated:
				out.ErrorCode = kerr.InvalidRequest.Code
			default:
				lookups = append(lookups, func() {
					out := &resp.Topics[t].Partitions[p]
					listed, err := s.listOffset(ctx, req, name, in)
					if out.ErrorCode = s.readErrorCode(err); err == nil {
						out.Offset, out.Timestamp, out.LeaderEpoch = int64(listed.Offset), int64(listed.Timestamp), int32(listed.Epoch)
					}
				})
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	concurrently(lookups)
	return resp
}

func (s *Server) listOffset(ctx context.Context, req *kmsg.ListOffsetsRequest, topic string, in kmsg.ListOffsetsRequestTopicPartition) (partition.Listed, error) {
	t := types.Timestamp(in.Timestamp)
	if t < partition.MaxTimestamp || t == partition.MaxTimestamp && req.Version < firstMaxTimestampVersion {
		return partition.Listed{}, refuse(kerr.UnsupportedVersion, "ListOffsets v%d has no timestamp %d", req.Version, t)
	}
	isolation, err := isolationOf(req.IsolationLevel)
	if err != nil {
		return partition.Listed{}, err
	}
	replica, err := s.cluster.Replica(topic, types.PartitionID(in.Partition))
	if err != nil {
		return partition.Listed{}, err
	}
	if t != partition.Latest && t != partition.Earliest {
		if err := s.timeSearches.Acquire(ctx, 1); err != nil {
			return partition.Listed{}, err
		}
		defer s.timeSearches.Release(1)
	}
	return replica.ListOffset(ctx, t, types.LeaderEpoch(in.CurrentLeaderEpoch), isolation)
}
