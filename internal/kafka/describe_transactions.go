package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/coordination"
)

var describeTransactionsLayout = layout{values(stringField)}

func (s *Server) describeTransactions(ctx context.Context, c call, req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeTransactionsResponse)
	var steps []func()
	var size described
	for id := range distinct(req.TransactionalIDs, func(id string) string { return id }) {
		i := len(steps)
		steps = append(steps, func() { resp.TransactionStates[i] = s.describeTransaction(ctx, c, id, &size) })
	}
	resp.TransactionStates = make([]kmsg.DescribeTransactionsResponseTransactionState, len(steps))
	concurrently(steps)
	if c.reserve(ctx, size.Load()) != nil {
		for i := range resp.TransactionStates {
			if out := &resp.TransactionStates[i]; len(out.Topics) > 0 {
				out.ErrorCode, out.Topics = codeAskAgain, nil
			}
		}
	}
	return resp
}

func (s *Server) describeTransaction(ctx context.Context, c call, id string, size *described) kmsg.DescribeTransactionsResponseTransactionState {
	out := kmsg.NewDescribeTransactionsResponseTransactionState()
	if out.TransactionalID, out.ErrorCode = id, s.errorCode(c.onTransaction(id)); out.ErrorCode != 0 {
		return out
	}
	if size.full() {
		out.ErrorCode = codeAskAgain
		return out
	}
	d, err := s.transactions.Describe(ctx, id)
	if out.ErrorCode = s.errorCode(err); err != nil {
		return out
	}
	out.State, out.ProducerID, out.ProducerEpoch = d.State.String(), d.Producer.ID, d.Producer.Epoch
	out.TimeoutMillis, out.StartTimestamp = int32(d.Timeout.Milliseconds()), -1
	if !d.Started.IsZero() {
		out.StartTimestamp = d.Started.UnixMilli()
	}
	for name, partitions := range runsOfTopics(d.Partitions) {
		if !c.sees(access.Topic(name)) {
			continue
		}
		topic := kmsg.NewDescribeTransactionsResponseTransactionStateTopic()
		topic.Topic = name
		for _, p := range partitions {
			topic.Partitions = append(topic.Partitions, int32(p.Partition))
		}
		out.Topics = append(out.Topics, topic)
		size.Add(int64(len(name) + 8*len(partitions)))
	}
	return out
}
