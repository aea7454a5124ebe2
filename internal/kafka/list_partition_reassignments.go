package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/types"
)

var listPartitionReassignmentsLayout = layout{int32Field, structs(stringField, values(int32Field))}

// listPartitionReassignments leaves out what is not moving, and so what does not exist, as Kafka does.
func (s *Server) listPartitionReassignments(_ context.Context, c call, req *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	if resp.ErrorCode, resp.ErrorMessage = s.explain(c, c.onCluster()); resp.ErrorCode != 0 {
		return resp
	}
	state := s.cluster.State()
	for name, partitions := range partitionsOrAll(state, req.Topics, func(t kmsg.ListPartitionReassignmentsRequestTopic) (string, []int32) {
		return t.Topic, t.Partitions
	}) {
		t, topic := state.Topic(name), kmsg.NewListPartitionReassignmentsResponseTopic()
		topic.Topic = name
		for _, id := range partitions {
			if t == nil || !t.Has(types.PartitionID(id)) || t.Partitions[id].Move == nil {
				continue
			}
			p, out := t.Partitions[id], kmsg.NewListPartitionReassignmentsResponseTopicPartition()
			out.Partition = id
			out.Replicas, out.AddingReplicas, out.RemovingReplicas = brokerIDs(p.Replicas), brokerIDs(p.Adding()), brokerIDs(p.Removing())
			topic.Partitions = append(topic.Partitions, out)
		}
		if len(topic.Partitions) > 0 {
			resp.Topics = append(resp.Topics, topic)
		}
	}
	return resp
}

func brokerIDs(nodes []types.NodeID) []int32 {
	ids := make([]int32, len(nodes))
	for i, id := range nodes {
		ids[i] = int32(id)
	}
	return ids
}
