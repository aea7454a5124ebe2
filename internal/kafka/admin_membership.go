package kafka

import (
	"context"
	"time"

	"highwater/internal/admin"
)

// changeTimeout is below the client's default limit, so that it hears what a change waited for.
const changeTimeout = 20 * time.Second

func (s *Server) membershipCalls() []adminCall {
	return []adminCall{
		serveWithin(lookupTimeout, admin.ListMoves, func(ctx context.Context, _ struct{}) ([]admin.Move, error) {
			return s.cluster.Moves(ctx)
		}),
		serveWithin(changeTimeout, admin.SetReplicationFactor, func(ctx context.Context, args admin.FactorArgs) (struct{}, error) {
			return struct{}{}, s.cluster.SetReplicationFactor(ctx, args.Topic, args.Replicas)
		}),
		serveWithin(changeTimeout, admin.Drain, func(ctx context.Context, args admin.DrainArgs) (struct{}, error) {
			return struct{}{}, s.cluster.Drain(ctx, args.Node, args.Undo)
		}),
		serveWithin(changeTimeout, admin.Remove, func(ctx context.Context, args admin.RemoveArgs) (struct{}, error) {
			return struct{}{}, s.cluster.Remove(ctx, args.Node)
		}),
		serveWithin(changeTimeout, admin.Rebalance, func(ctx context.Context, args admin.RebalanceArgs) ([]admin.Move, error) {
			return s.cluster.Rebalance(ctx, args.DryRun)
		}),
		serveWithin(changeTimeout, admin.Recover, s.cluster.Recover),
	}
}

func serveWithin[Args, Result any](limit time.Duration, c admin.Call[Args, Result], serve func(context.Context, Args) (Result, error)) adminCall {
	return serveCall(c, func(ctx context.Context, args Args) (Result, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return serve(ctx, args)
	})
}
