package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/internal/access"
	"highwater/internal/admin"
)

func (s *Server) transactionCalls() []adminCall {
	// A hold stalls everybody's commits. Alter would be too much to ask of a backup, as it can grant any right.
	hold := needs{cluster: access.ClusterAction}
	return []adminCall{
		// Whoever may write with an id can abort its transaction anyway, by InitProducerId.
		serveCall(admin.AbortTransaction, needs{transaction: access.Write}, s.abortTransaction),
		serveCall(admin.HoldCommits, hold, s.holdCommits),
		serveCall(admin.ReleaseCommits, hold, s.releaseCommits),
	}
}

func (s *Server) abortTransaction(ctx context.Context, c call, args admin.AbortTransactionArgs) (result admin.AbortedTransaction, err error) {
	if err := c.onTransaction(args.TransactionalID); err != nil {
		return result, err
	}
	if result, err = s.transactions.Abort(ctx, args); result.Aborted || err != nil {
		c.audit(err, "aborted a transaction", "transactional_id", args.TransactionalID)
	}
	return result, err
}

func (s *Server) holdCommits(ctx context.Context, c call, args admin.HoldCommitsArgs) (admin.Hold, error) {
	if args.LeaseMillis <= 0 || args.LeaseMillis > admin.MaxHold.Milliseconds() {
		return admin.Hold{}, refuse(kerr.InvalidRequest, "a lease must be positive, and at most %v", admin.MaxHold)
	}
	lease := time.Duration(args.LeaseMillis) * time.Millisecond
	hold, err := s.transactions.Hold(ctx, lease)
	c.audit(err, "held commits back", "at_most", lease)
	return hold, err
}

func (s *Server) releaseCommits(ctx context.Context, _ call, hold admin.Hold) (bool, error) {
	return s.transactions.Release(ctx, hold), nil
}
