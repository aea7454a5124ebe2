package transaction

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/coordination"
	"highwater/internal/types"
)

// Init gives a transactional id to a producer. It aborts what the last holder left open, and
// returns once all that holder's transactions have ended in their partitions.
//
// A new process names NoProducer. One that names itself gets a new epoch only if it holds the id,
// and gets the same answer if it asks again.
func (c *Coordinator) Init(ctx context.Context, id string, timeout time.Duration, named Producer) (Producer, error) {
	ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()
	if err := checkID(id); err != nil {
		return NoProducer, err
	}
	if timeout <= 0 || timeout > c.settings.TransactionMaxTimeout {
		return NoProducer, ErrInvalidTimeout
	}
	s, err := c.shards.Of(ctx, id)
	if err != nil {
		return NoProducer, err
	}
	given := NoProducer
	err = s.do(ctx, id, func(e *entry, now time.Time) error {
		if given == NoProducer {
			if err := s.replace(e, named, timeout, now); err != nil {
				return err
			}
			given = e.producer
		}
		return e.idle()
	})
	if err != nil {
		return NoProducer, err
	}
	return given, nil
}

// replace is the change that Init makes. The caller holds mu.
func (s *shard) replace(e *entry, named Producer, timeout time.Duration, now time.Time) error {
	switch {
	case !e.exists():
		if len(s.entries) >= s.maxIDs || s.bytes+e.size() > maxShardBytes {
			return ErrTooManyIDs
		}
	case named != NoProducer && named == e.previous:
		return nil
	case named != NoProducer && e.check(named) != nil:
		return ErrFenced
	case e.decided != nil:
		return ErrBusy
	}
	e.replace(named, timeout, s.Term())
	s.changed(e, now)
	return nil
}

// idle returns ErrBusy while a decision has markers to deliver.
func (e *entry) idle() error {
	if e.decided != nil {
		return ErrBusy
	}
	return nil
}

// movedOn reports whether the transaction that a waiting request first met, if any, is open no
// more. Its client may have given up and gone on, so the request must not touch the next one.
func (e *entry) movedOn(met fsm.Transaction) bool {
	return met != fsm.Transaction{} && (e.state != Ongoing || e.transaction() != met)
}

// AddPartitions makes partitions part of the producer's transaction, and begins one if none is open.
// It returns the partitions that failed. The others take the transaction's records from then on.
func (c *Coordinator) AddPartitions(ctx context.Context, id string, p Producer, names []coordination.TopicPartition) map[coordination.TopicPartition]error {
	ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()
	failures := map[coordination.TopicPartition]error{}
	state := c.host.Metadata()
	targets := map[coordination.TopicPartition]*coordination.Target{}
	for _, name := range names {
		if topic := state.Topic(name.Topic); topic != nil && topic.Has(name.Partition) {
			targets[name] = &coordination.Target{Partition: topic.Serial.Group(name.Partition)}
		} else {
			failures[name] = metadata.ErrUnknownTopic
		}
	}
	err := ErrNotAttempted
	if len(failures) == 0 && len(targets) > 0 {
		err = c.enlist(ctx, id, p, slices.Collect(maps.Values(targets)))
	}
	for name, t := range targets {
		switch {
		case err != nil:
			failures[name] = err
		case t.Status == coordination.TopicDeleted:
			failures[name] = metadata.ErrUnknownTopic
		case t.Status == coordination.Refused:
			failures[name] = coordination.ErrRefused
		case t.Status != coordination.Done:
			failures[name] = coordination.ErrOutcomeUnknown
		}
	}
	return failures
}

func (c *Coordinator) enlist(ctx context.Context, id string, p Producer, targets []*coordination.Target) error {
	s, err := c.shardOf(ctx, id)
	if err != nil {
		return err
	}
	var more scope
	for _, t := range targets {
		more.partitions = append(more.partitions, t.Partition)
	}
	var t fsm.Transaction
	b, result := s.attempt(ctx, id, func(e *entry, now time.Time) error {
		if e.movedOn(t) {
			return cmp.Or(e.check(p), ErrInvalidState)
		}
		if err := s.add(e, p, more, now); err != nil {
			return err
		}
		t = e.transaction()
		return e.idle()
	})
	if result != nil {
		return cmp.Or(s.vouch(ctx, b), result)
	}
	if err := s.store.Await(ctx, b.receipt); err != nil {
		return err
	}

	// A deposed coordinator does no harm by enlisting what is stored, so the proof can come alongside.
	vouched := make(chan error, 1)
	go func() { vouched <- s.vouch(ctx, b) }()
	c.forward(ctx, fsm.Enlist{Transaction: t}, targets)
	if err := <-vouched; err != nil {
		return err
	}
	if slices.ContainsFunc(targets, func(t *coordination.Target) bool { return t.Status == coordination.Dropped }) {
		// As a rule the transaction has ended meanwhile, and that has fenced the producer.
		return s.do(ctx, id, func(e *entry, now time.Time) error {
			if !e.movedOn(t) { // so the partition knows of what a recovery has taken from the record
				s.logger.Warn("fencing a producer whose record is behind a partition", "transactional_id", hclog.Quote(id))
				e.retire()
				s.changed(e, now)
			}
			return cmp.Or(e.check(p), ErrInvalidState)
		})
	}
	return nil
}

// add extends the producer's transaction, or begins one. The caller holds mu.
func (s *shard) add(e *entry, p Producer, more scope, now time.Time) error {
	if err := e.check(p); err != nil {
		return err
	}
	next := e.record
	changed, err := next.add(more, now)
	if growth := next.size() - e.record.size(); err != nil || growth > 0 && s.bytes+growth > maxShardBytes {
		return ErrTooLarge
	}
	if e.record = next; changed {
		s.changed(e, now)
	}
	return nil
}

// AddGroup lets the producer's transaction commit a group's offsets, and begins one if none is open.
func (c *Coordinator) AddGroup(ctx context.Context, id string, p Producer, group string) error {
	ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()
	s, err := c.shardOf(ctx, id)
	if err != nil {
		return err
	}
	return s.do(ctx, id, func(e *entry, now time.Time) error { return s.add(e, p, scope{groups: []string{group}}, now) })
}

// IncludeOffsets returns the producer's open transaction, once the partitions in which a group's
// offsets are to be staged are sure to get its marker. It runs on any node.
func (c *Coordinator) IncludeOffsets(ctx context.Context, id string, p Producer, group string, partitions []types.RaftGroup) (fsm.Transaction, error) {
	v, err := c.petitionOne(ctx, &petition{
		purpose: purposeInclude, id: id, producer: p, scope: scope{}.union(scope{partitions, []string{group}}),
	})
	if errors.Is(err, ErrBusy) {
		err = coordination.ErrOutcomeUnknown // which more clients retry in an offset commit
	}
	return v.transaction, err
}

func (s *shard) include(ctx context.Context, id string, p Producer, more scope) (t fsm.Transaction, err error) {
	err = s.do(ctx, id, func(e *entry, now time.Time) error {
		if err := e.check(p); err != nil {
			return err
		}
		if e.state != Ongoing || e.movedOn(t) || !covers(e.used.groups, more.groups) {
			return ErrInvalidState
		}
		t = e.transaction()
		return cmp.Or(s.add(e, p, more, now), e.idle())
	})
	return t, err
}

// End commits or aborts the producer's transaction. It returns once the decision is stored, and the
// markers follow. An error that asks for a retry says nothing of the outcome.
func (c *Coordinator) End(ctx context.Context, id string, p Producer, commit bool) error {
	ctx, cancel := context.WithTimeout(ctx, coordination.RequestTimeout)
	defer cancel()
	s, err := c.shardOf(ctx, id)
	if err != nil {
		return err
	}
	var met fsm.Transaction
	return s.do(ctx, id, func(e *entry, now time.Time) error {
		switch err := e.check(p); {
		case err != nil:
			return err
		case e.movedOn(met):
			return coordination.ErrOutcomeUnknown
		case e.state == completed(commit):
			return nil
		case e.state != Ongoing:
			return ErrInvalidState
		case e.decided != nil, commit && len(s.holds) > 0:
			met = e.transaction()
			return ErrBusy
		}
		e.decide(commit)
		s.changed(e, now)
		return nil
	})
}
