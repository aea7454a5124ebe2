package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/transaction"
)

var addPartitionsToTxnLayout = layout{stringField, int64Field, int16Field, structs(stringField, values(int32Field))}

func (s *Server) addPartitionsToTxn(ctx context.Context, c call, req *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	names := distinctPartitions(req.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) (string, []int32) { return t.Topic, t.Partitions })
	allowed, failures := c.onPartitions(c.onTransaction(req.TransactionalID), names)
	if len(failures) == 0 {
		failures = s.transactions.AddPartitions(ctx, req.TransactionalID, producer(req.ProducerID, req.ProducerEpoch), names)
	} else { // all or none
		for _, p := range allowed {
			failures[p] = transaction.ErrNotAttempted
		}
	}

	resp := req.ResponseKind().(*kmsg.AddPartitionsToTxnResponse)
	for name, partitions := range runsOfTopics(names) {
		topic := kmsg.NewAddPartitionsToTxnResponseTopic()
		topic.Topic = name
		for _, p := range partitions {
			out := kmsg.NewAddPartitionsToTxnResponseTopicPartition()
			out.Partition, out.ErrorCode = int32(p.Partition), s.transactionErrorCode(failures[p], req.Version >= 2)
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
