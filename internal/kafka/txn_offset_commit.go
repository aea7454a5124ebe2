package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer"
	"highwater/consumer/membership"
	"highwater/fsm"
	"highwater/internal/coordination"
	"highwater/internal/types"
)

var txnOffsetCommitLayout = layout{
	stringField, stringField, int64Field, int16Field, // transactional id, group, producer id, epoch
	int32Field.since(3), stringField.since(3), stringField.since(3), // generation, member, instance
	structs(stringField, structs(int32Field, int64Field, int32Field.since(2), stringField)),
}

func (s *Server) txnOffsetCommit(ctx context.Context, c call, req *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	var names []consumer.TopicPartition
	offsets := map[consumer.TopicPartition]fsm.Committed{}
	for topic, partitions := range byTopic(req.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) (string, []kmsg.TxnOffsetCommitRequestTopicPartition) {
		return t.Topic, t.Partitions
	}) {
		for _, p := range partitions {
			name := topicPartition(topic, p.Partition)
			if _, repeated := offsets[name]; !repeated {
				names = append(names, name)
			}
			offsets[name] = committed(p.Offset, p.LeaderEpoch, p.Metadata)
		}
	}
	_, denied := c.onPartitions(cmp.Or(c.onTransaction(req.TransactionalID), c.onGroup(req.Group)), names)
	failures := s.commit(ctx, denied, consumer.CommitRequest{
		Group:      req.Group,
		Identity:   identity(req.MemberID, req.InstanceID),
		Generation: membership.Generation(req.Generation),
		Offsets:    offsets,
		Include: func(ctx context.Context, partitions []types.RaftGroup) (fsm.Transaction, error) {
			return s.transactions.IncludeOffsets(ctx, req.TransactionalID, producer(req.ProducerID, req.ProducerEpoch), req.Group, partitions)
		},
	})

	resp := req.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
	for name, partitions := range runsOfTopics(names) {
		topic := kmsg.NewTxnOffsetCommitResponseTopic()
		topic.Topic = name
		for _, p := range partitions {
			err := failures[p]
			if req.Version < 2 && errors.Is(err, coordination.ErrUnavailable) {
				err = coordination.ErrNoCoordinator // clients of that age fail on COORDINATOR_LOAD_IN_PROGRESS
			}
			out := kmsg.NewTxnOffsetCommitResponseTopicPartition()
			out.Partition, out.ErrorCode = int32(p.Partition), s.transactionErrorCode(err, false)
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
