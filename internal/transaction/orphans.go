package transaction

import (
	"context"
	"errors"
	"time"

	"highwater/fsm"
	"highwater/internal/coordination"
	"highwater/internal/notify"
	"highwater/internal/types"
)

// A partition or a shard that is recovered from a copy which was behind can lose a marker, or the
// record of a transaction. No coordinator would then end that transaction, and it would hold the
// partition's consumers up for good. So leaders ask about those that stay open for long.

// orphanCheck is how often they look, unless no transaction may last that long.
const orphanCheck = time.Minute

// sweepOrphans asks about each transaction that it finds open twice in a row, until ctx ends.
func (c *Coordinator) sweepOrphans(ctx context.Context) {
	var before map[fsm.Transaction][]types.RaftGroup
	for notify.Sleep(ctx, min(orphanCheck, max(time.Second, c.settings.TransactionMaxTimeout))) {
		open := c.openHere()
		for t, partitions := range open {
			if before[t] != nil && c.endOrphan(ctx, t, partitions) != nil {
				break // The others would wait for the same shard.
			}
		}
		before = open
	}
}

// openHere returns the open transactions of the partitions that this node leads. It leaves out a
// topic that is being restored, whose markers are still to come from the backup.
func (c *Coordinator) openHere() map[fsm.Transaction][]types.RaftGroup {
	open := map[fsm.Transaction][]types.RaftGroup{}
	for _, topic := range c.host.Metadata().Topics() {
		for id := range types.PartitionID(len(topic.Partitions)) {
			p := topic.Serial.Group(id)
			if l, err := c.host.Lead(p); err == nil {
				l.Peek(func(s *fsm.State) {
					for _, t := range s.OpenTransactions() {
						open[t.Transaction] = append(open[t.Transaction], p)
					}
				})
			}
		}
	}
	return open
}

// endOrphan ends a transaction that has been seen open, if every shard confirms that it is not going
// to. Should the transaction have ended meanwhile in the usual way, the markers change nothing.
func (c *Coordinator) endOrphan(ctx context.Context, t fsm.Transaction, partitions []types.RaftGroup) error {
	ctx, cancel := context.WithTimeout(ctx, 2*coordination.RequestTimeout)
	defer cancel()
	asking, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()
	verdicts := c.petition(asking, &petition{purpose: purposeRecall, transaction: t}, coordination.ShardIDs(c.host))
	if len(verdicts) == 0 {
		return coordination.ErrUnavailable
	}
	marker := fsm.Marker{Transaction: t}
	for _, v := range verdicts {
		switch {
		case errors.Is(v.err, ErrUnknownProducer):
		case v.err != nil:
			return v.err
		case v.state == CompleteCommit, v.state == CompleteAbort:
			marker.Commit = v.state == CompleteCommit
		default:
			return nil
		}
	}
	c.logger.Warn("ending a transaction that no coordinator is going to end", "transaction", t.String(), "commit", marker.Commit, "partitions", len(partitions))
	c.forward(ctx, marker, targetsOf(partitions))
	return nil
}

// recall returns the state of a transaction, or ErrUnknownProducer if no record names it.
func (s *shard) recall(ctx context.Context, t fsm.Transaction) (state State, err error) {
	// A fence raises the epoch.
	is := func(other fsm.Transaction) bool { other.Epoch = t.Epoch; return other == t }
	var b basis
	result := s.locked(func() error {
		for _, e := range s.entries {
			switch {
			case e.decided != nil && is(e.decided.transaction):
				state = Ongoing // as far as the partitions are concerned
			case e.state != Empty && is(e.transaction()):
				state = e.state
			default:
				continue
			}
			b.receipt = e.Receipt()
			return nil
		}
		return ErrUnknownProducer
	})
	if err := s.vouch(ctx, b); err != nil {
		return state, err
	}
	return state, result
}
