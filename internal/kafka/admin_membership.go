package kafka

import (
	"context"
	"time"

	"highwater/internal/access"
	"highwater/internal/admin"
)

// changeTimeout is below the client's default limit, so that it hears what a change waited for.
const changeTimeout = 20 * time.Second

// membershipCalls need what Kafka's reassignments do, and like those they name every partition that moves.
func (s *Server) membershipCalls() []adminCall {
	alter := needs{cluster: access.Alter}
	return []adminCall{
		serveCall(admin.ListMoves, needs{cluster: access.Describe}, s.listMoves).within(lookupTimeout),
		serveCall(admin.SetReplicationFactor, alter, s.setReplicationFactor).within(changeTimeout),
		serveCall(admin.Drain, alter, s.drain).within(changeTimeout),
		serveCall(admin.Remove, alter, s.removeNode).within(changeTimeout),
		serveCall(admin.Rebalance, alter, s.rebalance).within(changeTimeout),
		serveCall(admin.Recover, alter, s.recoverPartitions).within(changeTimeout),
	}
}

func (s *Server) listMoves(ctx context.Context, _ call, _ struct{}) ([]admin.Move, error) {
	return s.cluster.Moves(ctx)
}

func (s *Server) setReplicationFactor(ctx context.Context, c call, args admin.FactorArgs) (none struct{}, err error) {
	err = s.cluster.SetReplicationFactor(ctx, args.Topic, args.ReplicationFactor)
	c.audit(err, "set a replication factor", "topic", args.Topic, "replication_factor", args.ReplicationFactor)
	return none, err
}

func (s *Server) drain(ctx context.Context, c call, args admin.DrainArgs) (none struct{}, err error) {
	what := "began to drain a node"
	if args.Undo {
		what = "ended the draining of a node"
	}
	err = s.cluster.Drain(ctx, args.Node, args.Undo)
	c.audit(err, what, "node", args.Node)
	return none, err
}

func (s *Server) removeNode(ctx context.Context, c call, args admin.RemoveArgs) (none struct{}, err error) {
	err = s.cluster.Remove(ctx, args.Node)
	c.audit(err, "removed a node", "node", args.Node)
	return none, err
}

func (s *Server) rebalance(ctx context.Context, c call, args admin.RebalanceArgs) ([]admin.Move, error) {
	moves, err := s.cluster.Rebalance(ctx, args.DryRun)
	if !args.DryRun {
		c.audit(err, "began a rebalance", "moves", len(moves))
	}
	return moves, err
}

func (s *Server) recoverPartitions(ctx context.Context, c call, args admin.RecoverArgs) (admin.RecoverPlan, error) {
	plan, err := s.cluster.Recover(ctx, args)
	if args.Confirm && err != nil { // There is no plan to say which they were.
		c.audit(err, "recovered partitions", "topic", args.Topic)
	}
	for _, r := range plan.Partitions {
		if r.Done {
			c.audit(nil, "recovered a partition", "topic", r.Topic, "partition", r.Partition, "survivor", r.Survivor)
		}
	}
	return plan, err
}
