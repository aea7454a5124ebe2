package consumer

import (
	"cmp"
	"context"

	"highwater/fsm"
	"highwater/internal/notify"
)

// receipt names a version of a group's record.
type receipt struct {
	group   *group
	version uint64
}

// changed queues a group's record to be stored. The caller holds mu.
func (s *shard) changed(g *group) {
	g.version++
	if !g.queued {
		g.queued = true
		s.unstored = append(s.unstored, g)
		notify.Poke(s.storeWake)
	}
}

// remove drops a group and queues the removal of its record. The caller holds mu.
func (s *shard) remove(g *group) {
	s.forget(g)
	g.removed = true
	s.changed(g)
}

// await returns once a record is stored in that version or a later one.
func (s *shard) await(ctx context.Context, r receipt) error {
	for {
		progress := s.progress.Next()
		s.mu.Lock()
		stored := r.group.stored >= r.version
		s.mu.Unlock()
		if stored {
			return nil
		}
		select {
		case <-progress:
		case <-s.ended:
			return ErrNotCoordinator
		case <-ctx.Done():
			return ErrNotCoordinator
		}
	}
}

// storeRecords writes the queued records, all at once, and meanwhile the next lot gathers. A
// record is encoded when its turn comes, so a burst of changes to one group costs few writes.
func (s *shard) storeRecords(ctx context.Context) {
	for {
		select {
		case <-s.storeWake:
		case <-ctx.Done():
			return
		}
		commands, receipts := s.takeUnstored()
		// The same commands in the same order leave the same table, however many got through before.
		for err := s.write(ctx, commands); err != nil; err = s.write(ctx, commands) {
			s.logger.Debug("cannot store groups", "shard", s.id.Partition(), "error", err)
			if !notify.Sleep(ctx, longestPause) {
				return
			}
		}

		s.mu.Lock()
		for _, r := range receipts {
			r.group.stored = r.version
		}
		s.mu.Unlock()
		s.progress.Notify()
	}
}

func (s *shard) takeUnstored() (commands []fsm.Command, receipts []receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.unstored {
		g.queued = false
		receipts = append(receipts, receipt{g, g.version})
		if g.removed {
			commands = append(commands, fsm.Remove{Key: g.key()})
		} else {
			commands = append(commands, fsm.Put{Key: g.key(), Value: g.encode()})
		}
	}
	s.unstored = nil
	return commands, receipts
}

// write proposes the commands in order, and then waits for them all.
func (s *shard) write(ctx context.Context, commands []fsm.Command) error {
	var waits []func(context.Context) error
	var failure error
	for _, command := range commands {
		wait, err := s.lead.Propose(ctx, command)
		if failure = err; err != nil {
			break
		}
		waits = append(waits, wait)
	}
	for _, wait := range waits {
		failure = cmp.Or(failure, wait(ctx))
	}
	return failure
}
