package nemesis

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/jepsen/direct"
)

// setFactor changes the factor back afterwards, as other faults rely on each topic's own.
func (in *injection) setFactor(context.Context) error {
	p := in.Layout[1+in.random.IntN(len(in.Layout)-1)]
	factor := 1 + in.random.IntN(len(in.members)-1)
	if factor >= len(p.Replicas) {
		factor++
	}
	in.Detail = fmt.Sprintf("%s to %d", p.Topic, factor)
	setTo := func(n int) request {
		return calling(in.Nemesis, admin.SetReplicationFactor, admin.FactorArgs{Topic: p.Topic, ReplicationFactor: n})
	}
	in.operate([]request{setTo(factor)}, func(ctx context.Context) error {
		if err := in.awaitWhole(ctx); err != nil {
			return err
		}
		if got := len(in.placed[p.Name()]); got != factor {
			return in.giveUp(ctx, "a change of factor had not taken effect", fmt.Errorf("%s has %d replicas, not %d", p.Name(), got, factor))
		}
		return in.insist(ctx, "a factor had not been changed back", setTo(len(p.Replicas)))
	})
	return nil
}

// rebalance undoes a reassignment that piles the replicas up on the same nodes.
func (in *injection) rebalance(ctx context.Context) error {
	pile, targets := shuffled(in.random, in.members), direct.Placement{}
	for _, p := range in.Layout {
		targets[p.Name()] = pile[:len(p.Replicas)]
	}
	if err := in.insist(ctx, "a reassignment had not been accepted", in.reassignment(targets)); err != nil {
		return err
	}
	if err := in.awaitWhole(ctx); err != nil {
		return err
	}
	in.begin()
	in.operate([]request{calling(in.Nemesis, admin.Rebalance, admin.RebalanceArgs{})}, nil)
	return nil
}

// reassign sends every partition to random nodes, and at once cancels a quarter of the moves.
// The unreplicated partition always goes elsewhere.
func (in *injection) reassign(context.Context) error {
	targets, cancelled := direct.Placement{}, direct.Placement{}
	for _, p := range in.Layout {
		nodes := shuffled(in.random, in.members)
		if len(p.Replicas) == 1 {
			nodes = without(nodes, in.placed[p.Name()]...)
		} else if in.random.IntN(4) == 0 {
			cancelled[p.Name()] = nil
		}
		targets[p.Name()] = nodes[:len(p.Replicas)]
	}
	in.operate([]request{in.reassignment(targets), in.reassignment(cancelled)}, nil)
	return nil
}

// reassignment cancels the moves of the partitions whose targets are nil.
func (n *Nemesis) reassignment(targets direct.Placement) request {
	return func(ctx context.Context) error {
		request := kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: int32(n.scale(direct.StatusPatience).Milliseconds())}
		for _, p := range n.Layout {
			nodes, ok := targets[p.Name()]
			if !ok {
				continue
			}
			partition := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: p.ID}
			for _, id := range nodes {
				partition.Replicas = append(partition.Replicas, int32(n.nodeOn(id)))
			}
			if last := len(request.Topics) - 1; last < 0 || request.Topics[last].Topic != p.Topic {
				request.Topics = append(request.Topics, kmsg.AlterPartitionAssignmentsRequestTopic{Topic: p.Topic})
			}
			topic := &request.Topics[len(request.Topics)-1]
			topic.Partitions = append(topic.Partitions, partition)
		}
		conn := n.anyMember()
		defer conn.Close()
		response, err := request.RequestWith(ctx, conn)
		if err != nil {
			return err
		}
		err = kerr.ErrorForCode(response.ErrorCode)
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != kerr.NoReassignmentInProgress.Code {
					err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		}
		return err
	}
}
