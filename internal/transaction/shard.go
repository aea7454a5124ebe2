package transaction

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/fsm"
	"highwater/internal/coordination"
	"highwater/internal/notify"
)

const (
	keyPrefix = "txn/"

	maxShardBytes = 64 << 20
	// entryBytes is what an id counts for against that, besides its name and its scope.
	entryBytes = 512

	// completionDelay is how long the news that all markers are applied waits to be stored with the
	// record's next change. If it is lost, they are merely sent again.
	completionDelay = time.Second
	// verdictTime is kept back from a wait, to confirm an answer and to deliver it.
	verdictTime = 500 * time.Millisecond
)

// shard is one term of leading a coordinator shard.
type shard struct {
	*Coordinator
	*coordination.Tenure
	store  *coordination.Store
	maxIDs int

	decisions chan struct{} // undelivered has grown
	unblocked notify.Signal // a decision has been delivered, or a hold has ended

	mu          sync.Mutex // guards the fields below, and every entry
	entries     map[string]*entry
	bytes       int                  // of all entries
	undelivered []delivery           // that Run has yet to start on
	lastRemoval coordination.Receipt // once it is stored, so is the absence of every id that is not in entries
	holds       map[uint64]*hold     // by id
	granted     uint64               // counts the holds
}

// entry is a transactional id at its coordinator.
type entry struct {
	id string
	record
	coordination.Versions

	delivering *decision // the last one given to Run
	storeAt    time.Time // if not zero, when to store a change that is in no hurry
	counted    int       // the entry's part of shard.bytes
	timer      *time.Timer
	removed    bool
}

// Command stores the id's record.
func (e *entry) Command() fsm.Command {
	if e.removed {
		return fsm.Remove{Key: keyPrefix + e.id}
	}
	return fsm.Put{Key: keyPrefix + e.id, Value: e.encode()}
}

func (e *entry) exists() bool { return e.producer != NoProducer }

func (e *entry) size() int { return entryBytes + len(e.id) + e.record.size() }

// loadShard reads the records that earlier terms left.
func (c *Coordinator) loadShard(t *coordination.Tenure) (*shard, error) {
	s := &shard{
		Coordinator: c, Tenure: t, maxIDs: t.Share(c.settings.MaxTransactionalIDs),
		decisions: make(chan struct{}, 1), entries: map[string]*entry{}, holds: map[uint64]*hold{},
	}
	s.store = coordination.NewStore(t, &s.mu)
	revival := c.host.Metadata().Coordinators().Partitions[t.Shard()].Revival
	for id, data := range t.Records(keyPrefix) {
		r, err := decodeRecord(data)
		if err != nil {
			return nil, fmt.Errorf("the record of transactional id %q: %w", id, err)
		}
		if revival != nil && r.since < revival.Term {
			r.lapse()
		}
		s.entries[id] = &entry{id: id, record: r}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, e := range s.entries {
		if e.updated.After(now) { // the last coordinator's clock was ahead
			e.updated = now
		}
		s.settle(e, now)
	}
	return s, nil
}

// Run stores the records and delivers the decisions, until the term ends.
func (s *shard) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer s.stopTimers()
	running.Go(func() { s.store.Run(ctx) })
	for {
		select {
		case <-s.decisions:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		for _, d := range s.undelivered {
			running.Go(func() { s.deliver(ctx, d) })
		}
		s.undelivered = nil
		s.mu.Unlock()
	}
}

func (s *shard) stopTimers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		e.timer.Stop()
	}
	for _, h := range s.holds {
		h.timer.Stop()
	}
}

// step looks at an entry under the shard's lock, and may change it. An id that does not exist is
// passed as a blank entry, which vanishes again unless the step puts it to use. A step that
// returns ErrBusy is run again when that may have passed.
type step func(e *entry, now time.Time) error

// basis is what a step's result rests on.
type basis struct {
	receipt coordination.Receipt
	wrote   bool // then storing the record proves the leadership too
}

// do runs a step, and returns its result once no failover can undo what it saw.
func (s *shard) do(ctx context.Context, id string, f step) error {
	b, result := s.attempt(ctx, id, f)
	if err := s.vouch(ctx, b); err != nil {
		return err
	}
	return result
}

func (s *shard) vouch(ctx context.Context, b basis) error {
	if err := s.store.Await(ctx, b.receipt); err != nil || b.wrote {
		return err
	}
	return s.Confirm(ctx)
}

// attempt is do without vouch. It waits while the step is busy, since clients that are told so back
// off for far longer than markers take.
func (s *shard) attempt(ctx context.Context, id string, f step) (b basis, result error) {
	result = s.patiently(ctx, func() error {
		e := s.entries[id]
		if e == nil {
			e = &entry{id: id, record: newRecord()}
		}
		now, before := time.Now(), e.Receipt()
		err := f(e, now)
		if !e.exists() {
			b.receipt = s.lastRemoval
			return err
		}
		s.settle(e, now)
		b = basis{e.Receipt(), b.wrote || e.Receipt() != before}
		return err
	})
	return b, result
}

// patiently runs f under the lock until it returns other than ErrBusy, or ctx is about to end.
func (s *shard) patiently(ctx context.Context, f func() error) error {
	var impatient <-chan time.Time
	for {
		unblocked := s.unblocked.Next()
		if err := s.locked(f); !errors.Is(err, ErrBusy) {
			return err
		}
		if deadline, ok := ctx.Deadline(); ok && impatient == nil {
			impatient = time.After(time.Until(deadline) - verdictTime)
		}
		select {
		case <-unblocked:
		case <-s.Ended():
			return coordination.ErrNotCoordinator
		case <-impatient:
			return ErrBusy
		case <-ctx.Done():
			return ErrBusy
		}
	}
}

// locked runs f under the lock, unless the term is over.
func (s *shard) locked(f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Over() {
		return coordination.ErrNotCoordinator
	}
	return f()
}

// changed queues an entry's record to be stored. The caller holds mu.
func (s *shard) changed(e *entry, now time.Time) {
	e.updated, e.storeAt = now, time.Time{}
	s.store.Changed(e)
}

// settle brings the shard up to date with an entry that may have changed. The caller holds mu.
func (s *shard) settle(e *entry, now time.Time) {
	s.entries[e.id] = e
	size := e.size()
	s.bytes, e.counted = s.bytes+size-e.counted, size
	if e.decided != nil && e.decided != e.delivering {
		e.delivering = e.decided
		s.undelivered = append(s.undelivered, delivery{e, e.decided, e.Receipt()})
		notify.Poke(s.decisions)
	}

	due := s.deadline(e)
	if !e.storeAt.IsZero() && e.storeAt.Before(due) {
		due = e.storeAt
	}
	if e.timer == nil {
		e.timer = time.AfterFunc(due.Sub(now), func() { s.tick(e) })
	} else {
		e.timer.Reset(due.Sub(now))
	}
}

// deadline returns when an entry's open transaction times out, or else when the id expires.
func (s *shard) deadline(e *entry) time.Time {
	switch {
	case e.state != Ongoing:
		return e.updated.Add(s.settings.TransactionalIDExpiration)
	case e.lapsed: // its producer cannot end it
		return e.updated
	case e.updated.Before(e.started): // it began by a clock that is ahead
		return e.updated.Add(e.timeout)
	}
	return e.started.Add(e.timeout)
}

// tick does what is due for an entry.
func (s *shard) tick(e *entry) {
	_ = s.locked(func() error { // once the term is over, the next coordinator does it
		now := time.Now()
		switch {
		case e.removed, e.decided != nil: // its delivery sets the timer again
			return nil
		case now.Before(s.deadline(e)):
			if !e.storeAt.IsZero() && !now.Before(e.storeAt) {
				e.storeAt = time.Time{}
				s.store.Changed(e)
			}
		case e.state == Ongoing:
			s.logger.Info("a transaction timed out", "transactional_id", hclog.Quote(e.id), "timeout", e.timeout, "recovered", e.lapsed)
			e.fence()
			s.changed(e, now)
		default:
			s.logger.Debug("an idle transactional id expired", "transactional_id", hclog.Quote(e.id))
			s.remove(e)
			return nil
		}
		s.settle(e, now)
		return nil
	})
}

// remove drops an entry and queues the removal of its record. The caller holds mu.
func (s *shard) remove(e *entry) {
	delete(s.entries, e.id)
	s.bytes -= e.counted
	e.removed = true
	s.store.Changed(e)
	s.lastRemoval = e.Receipt()
}
