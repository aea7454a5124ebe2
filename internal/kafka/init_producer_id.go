package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/transaction"
)

var initProducerIDLayout = layout{stringField, int32Field, int64Field.since(3), int16Field.since(3)}

func (s *Server) initProducerID(ctx context.Context, c call, req *kmsg.InitProducerIDRequest) kmsg.Response {
	given, err := s.initProducer(ctx, c, req)
	resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
	resp.ProducerID, resp.ProducerEpoch, resp.ErrorCode = given.ID, given.Epoch, s.transactionErrorCode(err, req.Version >= 4)
	return resp
}

// initProducer gives a new id even to a producer that names its old one, as Kafka does outside transactions.
func (s *Server) initProducer(ctx context.Context, c call, req *kmsg.InitProducerIDRequest) (transaction.Producer, error) {
	named, none := producer(req.ProducerID, req.ProducerEpoch), transaction.NoProducer
	switch denial := c.onProducer(req.TransactionalID); {
	case denial != nil:
		return none, denial
	case req.TransactionalID == nil:
		return transaction.NewProducer(), nil
	case (named.ID == none.ID) != (named.Epoch == none.Epoch):
		return none, refuse(kerr.InvalidRequest, "a producer id and its epoch go together")
	}
	return s.transactions.Init(ctx, *req.TransactionalID, time.Duration(req.TransactionTimeoutMillis)*time.Millisecond, named)
}

// onProducer lets whoever may write to some topic do so idempotently.
func (c call) onProducer(transactionalID *string) error {
	switch {
	case transactionalID != nil:
		return c.onTransaction(*transactionalID)
	case c.guard.AllowedAny(c.principal, c.needs.topic, access.TopicType):
		return nil
	}
	return c.onCluster()
}

func producer(id int64, epoch int16) transaction.Producer {
	return transaction.Producer{ID: id, Epoch: epoch}
}
