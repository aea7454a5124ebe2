package kafka

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer"
	"highwater/fsm"
	"highwater/internal/access"
	"highwater/internal/types"
)

var offsetFetchLayout = layout{stringField, structs(stringField, values(int32Field)), boolField.since(7)} // group, topics, stable

// offsetFetch reports a failure both for the request and for the partitions that it concerns.
// Version 1 has only the latter, while most clients retry only on the former.
func (s *Server) offsetFetch(ctx context.Context, c call, req *kmsg.OffsetFetchRequest) kmsg.Response {
	positions, err := s.positions(ctx, c, req)
	resp := req.ResponseKind().(*kmsg.OffsetFetchResponse)
	for i, p := range positions {
		if i == 0 || p.Topic != positions[i-1].Topic {
			topic := kmsg.NewOffsetFetchResponseTopic()
			topic.Topic = p.Topic
			resp.Topics = append(resp.Topics, topic)
		}
		out := kmsg.NewOffsetFetchResponseTopicPartition()
		out.Partition, out.ErrorCode = int32(p.Partition), s.errorCode(p.Err)
		out.Offset, out.LeaderEpoch, out.Metadata = int64(p.Offset), int32(p.Epoch), &p.Metadata
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, out)
		// Clients expect these two for the partition alone.
		if out.ErrorCode != kerr.UnstableOffsetCommit.Code && out.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			err = cmp.Or(err, p.Err)
		}
	}
	resp.ErrorCode = s.errorCode(err)
	return resp
}

// positions keeps each topic's partitions together. A request for all leaves out the topics that
// the client may not know of.
func (s *Server) positions(ctx context.Context, c call, req *kmsg.OffsetFetchRequest) (positions []consumer.Position, err error) {
	stability := consumer.Stability(req.RequireStable)
	err = c.onGroup(req.Group)
	if err == nil && req.Topics == nil { // kmsg gives an empty list instead where the version has no null
		positions, err = s.groups.FetchAll(ctx, req.Group, stability)
		return slices.DeleteFunc(positions, func(p consumer.Position) bool { return !c.sees(access.Topic(p.Topic)) }), err
	}
	names := distinctPartitions(req.Topics, func(t kmsg.OffsetFetchRequestTopic) (string, []int32) { return t.Topic, t.Partitions })
	allowed, denied := c.onPartitions(err, names)
	if err == nil {
		positions, err = s.groups.Fetch(ctx, req.Group, allowed, stability)
	}
	for _, name := range names {
		if denial := denied[name]; denial != nil {
			none := fsm.Committed{Offset: types.NoOffset, Epoch: types.NoLeaderEpoch}
			positions = append(positions, consumer.Position{TopicPartition: name, Committed: none, Err: denial})
		}
	}
	return positions, err
}
