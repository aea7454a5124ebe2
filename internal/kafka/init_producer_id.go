package kafka

import (
	"context"
	"crypto/rand"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/batch"
)

var initProducerIDLayout = layout{stringField, int32Field, int64Field.since(3), int16Field.since(3)}

// initProducerID gives a new id even to a producer that names its old one, as Kafka does outside transactions.
func (s *Server) initProducerID(_ context.Context, _ call, req *kmsg.InitProducerIDRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.InitProducerIDResponse)
	resp.ProducerID, resp.ProducerEpoch = batch.NoProducer, -1
	switch {
	case req.TransactionalID == nil:
		resp.ProducerID, resp.ProducerEpoch = newProducerID(), 0
	case *req.TransactionalID == "":
		resp.ErrorCode = kerr.InvalidRequest.Code
	default:
		resp.ErrorCode = s.errorCode(batch.ErrTransactional)
	}
	return resp
}

// newProducerID draws a positive id at random, so that producers can start without a quorum.
// Ids need only differ within a partition: among 10,000 producers there, the odds of a clash are 1 in 10^11.
func newProducerID() int64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return max(int64(binary.BigEndian.Uint64(b[:])>>1), 1)
}
