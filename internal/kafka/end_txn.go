package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var endTxnLayout = layout{stringField, int64Field, int16Field, boolField}

func (s *Server) endTxn(ctx context.Context, c call, req *kmsg.EndTxnRequest) kmsg.Response {
	err := c.onTransaction(req.TransactionalID)
	if err == nil {
		err = s.transactions.End(ctx, req.TransactionalID, producer(req.ProducerID, req.ProducerEpoch), req.Commit)
	}
	resp := req.ResponseKind().(*kmsg.EndTxnResponse)
	resp.ErrorCode = s.transactionErrorCode(err, req.Version >= 2)
	return resp
}
