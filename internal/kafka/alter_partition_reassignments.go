package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/cluster"
	"highwater/internal/types"
)

var alterPartitionReassignmentsLayout = layout{
	int32Field, boolField.since(1), // timeout, whether the replication factor may change
	structs(stringField, structs(int32Field, values(int32Field))),
}

func (s *Server) alterPartitionReassignments(ctx context.Context, c call, req *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeout(req.TimeoutMillis))
	defer cancel()
	type asked = kmsg.AlterPartitionAssignmentsRequestTopicPartition
	resp := req.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	denial := c.onCluster()
	resp.ErrorCode, resp.ErrorMessage = s.explain(c, denial)
	var changes []cluster.Reassignment
	var places [][2]int // of each change in the reply
	for name, partitions := range byTopic(req.Topics, func(t kmsg.AlterPartitionAssignmentsRequestTopic) (string, []asked) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewAlterPartitionAssignmentsResponseTopic()
		topic.Topic = name
		for in, repeated := range distinct(partitions, func(p asked) int32 { return p.Partition }) {
			change := cluster.Reassignment{Topic: name, Partition: types.PartitionID(in.Partition)}
			if in.Replicas != nil { // null cancels, while an empty list is a mistake
				change.Replicas = nodeIDs(in.Replicas)
			}
			err := denial
			if err == nil && repeated {
				err = errRepeated("partition")
			} else if err == nil && !req.AllowReplicationFactorChange {
				err = s.checkSameFactor(change)
			}
			if err == nil {
				changes, places = append(changes, change), append(places, [2]int{len(resp.Topics), len(topic.Partitions)})
			}
			out := kmsg.NewAlterPartitionAssignmentsResponseTopicPartition()
			out.Partition = in.Partition
			out.ErrorCode, out.ErrorMessage = s.explain(c, err)
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	if denial != nil {
		return resp
	}
	for i, err := range s.cluster.Reassign(ctx, changes) {
		if change := changes[i]; change.Replicas == nil {
			c.audit(err, "cancelled a move", "topic", change.Topic, "partition", change.Partition)
		} else {
			c.audit(err, "began a move", "topic", change.Topic, "partition", change.Partition, "to", change.Replicas)
		}
		out := &resp.Topics[places[i][0]].Partitions[places[i][1]]
		out.ErrorCode, out.ErrorMessage = s.explain(c, err)
	}
	return resp
}

func (s *Server) checkSameFactor(change cluster.Reassignment) error {
	t, err := s.topicWith(change.Topic, change.Partition)
	if err != nil || change.Replicas == nil {
		return err
	}
	if factor := len(t.Partitions[change.Partition].Wanted()); len(change.Replicas) != factor {
		return refuse(kerr.InvalidReplicationFactor, "the request keeps the replication factor, but changes it from %d to %d", factor, len(change.Replicas))
	}
	return nil
}
