package transaction

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/fsm"
	"highwater/internal/coordination"
	"highwater/internal/types"
	"highwater/internal/wire"
	"highwater/transport"
)

const methodOrder transport.Method = "transactions.order"

// delivery is a decision whose markers are to be sent, and the version of the record that holds it.
type delivery struct {
	entry    *entry
	decision *decision
	receipt  coordination.Receipt
}

// deliver sends a decision's markers until all are applied, or the term ends.
func (s *shard) deliver(ctx context.Context, d delivery) {
	if s.store.Await(ctx, d.receipt) != nil {
		return
	}
	marker := fsm.Marker{Transaction: d.decision.transaction, Commit: d.decision.commit, CoordinatorEpoch: int32(s.Term().Epoch())}
	targets := targetsOf(d.decision.partitions)
	for round := 0; len(targets) > 0; round++ {
		if round == 1 {
			s.logger.Warn("a transaction's markers are waiting for partitions", "transactional_id", hclog.Quote(d.entry.id), "partitions", len(targets))
		}
		attempt, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
		s.forward(attempt, marker, targets)
		cancel()
		if ctx.Err() != nil {
			return
		}
		targets = slices.DeleteFunc(targets, func(t *coordination.Target) bool { return t.Status != coordination.Open })
	}

	_ = s.locked(func() error { // once the term is over, the next coordinator sends them again
		now := time.Now()
		d.entry.decided, d.entry.delivering, d.entry.storeAt = nil, nil, now.Add(completionDelay)
		s.settle(d.entry, now)
		return nil
	})
	s.unblocked.Notify()
}

func targetsOf(partitions []types.RaftGroup) []*coordination.Target {
	targets := make([]*coordination.Target, len(partitions))
	for i, p := range partitions {
		targets[i] = &coordination.Target{Partition: p}
	}
	return targets
}

// order is an Enlist or a Marker for some partitions. Both are safe to send late, and twice.
type order struct{ command fsm.Command }

func (c *Coordinator) forward(ctx context.Context, command fsm.Command, targets []*coordination.Target) {
	coordination.Forward(ctx, c.host, methodOrder, order{command}, targets)
}

// serveOrder is the leader's side of forward.
func (c *Coordinator) serveOrder(ctx context.Context, body []byte) ([]byte, error) {
	o, targets, err := decodeOrder(body)
	if err != nil {
		return nil, err
	}
	coordination.Serve(ctx, c.host, targets, func(ctx context.Context, l coordination.Lead, _ *coordination.Target) coordination.Status {
		return coordination.StatusOf(coordination.Apply(ctx, l, o.command))
	})
	return encodeStatuses(targets), nil
}

func encodeStatuses(targets []*coordination.Target) []byte {
	answer := make([]byte, len(targets))
	for i, t := range targets {
		answer[i] = byte(t.Status)
	}
	return answer
}

// Encode writes the call for some of the partitions.
func (o order) Encode(targets []*coordination.Target) []byte {
	partitions := make([]types.RaftGroup, len(targets))
	for i, t := range targets {
		partitions[i] = t.Partition
	}
	var w wire.Writer
	w.Bytes(fsm.EncodeCommand(o.command))
	coordination.EncodePartitions(&w, partitions)
	return w.Encoded()
}

func decodeOrder(body []byte) (order, []*coordination.Target, error) {
	r := wire.NewReader(body)
	command, err := fsm.DecodeCommand(r.Bytes())
	if err != nil {
		return order{}, nil, err
	}
	partitions := coordination.DecodePartitions(r)
	switch command.(type) {
	case fsm.Enlist, fsm.Marker:
		if len(partitions) <= maxPartitions {
			return order{command}, targetsOf(partitions), r.Finish()
		}
	}
	return order{}, nil, wire.ErrMalformed
}

// DecodeAnswer fills in the partitions that were sent.
func (order) DecodeAnswer(targets []*coordination.Target, answer []byte) error {
	r := wire.NewReader(answer)
	statuses := make([]coordination.Status, len(targets))
	for i := range targets {
		statuses[i] = coordination.DecodeStatus(r)
	}
	if err := r.Finish(); err != nil {
		return err
	}
	for i, t := range targets {
		t.Status = statuses[i]
	}
	return nil
}
