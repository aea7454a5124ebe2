package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer"
)

var offsetDeleteLayout = layout{stringField, structs(stringField, structs(int32Field))}

func (s *Server) offsetDelete(ctx context.Context, c call, req *kmsg.OffsetDeleteRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetDeleteResponse)
	if resp.ErrorCode = s.errorCode(c.onGroup(req.Group)); resp.ErrorCode != 0 {
		return resp
	}
	var names []consumer.TopicPartition
	for name, partitions := range byTopic(req.Topics, func(t kmsg.OffsetDeleteRequestTopic) (string, []kmsg.OffsetDeleteRequestTopicPartition) {
		return t.Topic, t.Partitions
	}) {
		for in := range distinct(partitions, func(p kmsg.OffsetDeleteRequestTopicPartition) int32 { return p.Partition }) {
			names = append(names, topicPartition(name, in.Partition))
		}
	}
	allowed, denied := c.onPartitions(nil, names)
	failures, err := s.groups.DeleteOffsets(ctx, req.Group, allowed)
	for _, name := range allowed {
		// An unknown outcome would otherwise be logged for any number of partitions that do not exist.
		if t := s.cluster.State().Topic(name.Topic); t != nil && t.Has(name.Partition) {
			c.audit(cmp.Or(err, failures[name]), "deleted a group's offset", "group", req.Group, "topic", name.Topic, "partition", name.Partition)
		}
	}
	if resp.ErrorCode = s.errorCode(err); err != nil {
		return resp
	}
	for i, name := range names {
		if i == 0 || name.Topic != names[i-1].Topic {
			topic := kmsg.NewOffsetDeleteResponseTopic()
			topic.Topic = name.Topic
			resp.Topics = append(resp.Topics, topic)
		}
		out := kmsg.NewOffsetDeleteResponseTopicPartition()
		out.Partition, out.ErrorCode = int32(name.Partition), s.errorCode(cmp.Or(denied[name], failures[name]))
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, out)
	}
	return resp
}
