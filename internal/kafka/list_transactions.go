package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/transaction"
)

var listTransactionsLayout = layout{values(stringField), values(int64Field), int64Field.since(1)} // states, producer ids, duration

func (s *Server) listTransactions(ctx context.Context, c call, req *kmsg.ListTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListTransactionsResponse)
	states := map[transaction.State]bool{}
	for name := range distinct(req.StateFilters, func(name string) string { return name }) {
		if state, ok := transaction.ParseState(name); ok {
			states[state] = true
		} else if name != "PrepareEpochFence" && name != "Dead" { // Kafka's, in which no id ever is here
			resp.UnknownStateFilters = append(resp.UnknownStateFilters, name)
		}
	}
	producers := map[int64]bool{}
	for _, id := range req.ProducerIDFilters {
		producers[id] = true
	}

	list, err := s.transactions.List(ctx)
	resp.ErrorCode = s.errorCode(err)
	for _, l := range list {
		switch {
		case !c.sees(access.TransactionalID(l.ID)):
		case len(req.StateFilters) > 0 && !states[l.State]:
		case len(producers) > 0 && !producers[l.Producer.ID]:
		case req.DurationFilterMillis >= 0 && time.Since(l.Started).Milliseconds() <= req.DurationFilterMillis:
		default:
			out := kmsg.NewListTransactionsResponseTransactionState()
			out.TransactionalID, out.ProducerID, out.TransactionState = l.ID, l.Producer.ID, l.State.String()
			resp.TransactionStates = append(resp.TransactionStates, out)
		}
	}
	return resp
}
