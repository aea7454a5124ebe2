package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/consumer"
)

var addOffsetsToTxnLayout = layout{stringField, int64Field, int16Field, stringField}

func (s *Server) addOffsetsToTxn(ctx context.Context, c call, req *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	err := cmp.Or(c.onTransaction(req.TransactionalID), c.onGroup(req.Group))
	if err == nil && len(req.Group) > consumer.MaxGroupIDBytes {
		err = consumer.ErrInvalidGroupID
	}
	if err == nil {
		err = s.transactions.AddGroup(ctx, req.TransactionalID, producer(req.ProducerID, req.ProducerEpoch), req.Group)
	}
	resp := req.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
	resp.ErrorCode = s.transactionErrorCode(err, req.Version >= 2)
	return resp
}
