package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"highwater/internal/admin"
	"highwater/internal/datadir"
	"highwater/internal/notify"
	"highwater/internal/types"
)

// scrubRun is this node's part in one `cluster scrub`. It only looks and waits: the repairs are
// the same that would follow had a consumer found the damage.
type scrubRun struct {
	c      *Cluster
	ctx    context.Context
	cancel context.CancelFunc
	asked  time.Time // guarded by scrubs.mu
	items  []*scrubItem

	mu       sync.Mutex // guards progress, and the findings of the items
	progress admin.NodeScrub
}

// scrubItem is one replica in a scrubRun.
type scrubItem struct {
	label   datadir.Label // as it was at the start
	next    types.Index   // where the reading goes on
	read    bool          // to its end
	readErr error         // why not
	finding *admin.Finding
	// troubled is since when the replica has been waited for in vain. It is zero while it is well.
	troubled time.Time
}

func (c *Cluster) newScrubRun(topic string) *scrubRun {
	run := &scrubRun{c: c, progress: admin.NodeScrub{ID: c.Self(), State: admin.ScrubRunning}}
	run.ctx, run.cancel = context.WithCancel(c.ctx)
	for _, s := range c.replicas.placed() {
		if topic != "" && s.label.Topic != topic {
			continue
		}
		run.items = append(run.items, &scrubItem{label: s.label})
		if r := s.replica.Load(); r != nil {
			run.progress.Bytes += *r.Status().SizeBytes
		}
	}
	run.progress.Replicas = len(run.items)
	return run
}

// placed returns the slots that belong on this node, in the order of their groups.
func (rs *replicaSet) placed() []*slot {
	slots := slices.DeleteFunc(rs.all(), func(s *slot) bool { return s.placement.Load() == nil })
	slices.SortFunc(slots, func(a, b *slot) int { return cmp.Compare(a.label.Group(), b.label.Group()) })
	return slots
}

func (run *scrubRun) status() admin.NodeScrub {
	run.mu.Lock()
	defer run.mu.Unlock()
	status := run.progress
	status.Findings = []admin.Finding{}
	for _, item := range run.items {
		if item.finding != nil {
			status.Findings = append(status.Findings, *item.finding)
		}
	}
	return status
}

func (run *scrubRun) update(change func()) {
	run.mu.Lock()
	defer run.mu.Unlock()
	change()
}

// work comes back to the replicas that it has to wait for, so that none holds up the others.
func (run *scrubRun) work() {
	defer run.cancel()
	if run.c.scrubs.turns.Acquire(run.ctx, 1) != nil {
		return
	}
	defer run.c.scrubs.turns.Release(1)
	for waiting := slices.Clone(run.items); ; {
		waiting = slices.DeleteFunc(waiting, func(item *scrubItem) bool {
			if run.ctx.Err() != nil || !run.advance(item) {
				return false
			}
			run.update(func() { run.progress.Checked++ })
			return true
		})
		if len(waiting) == 0 {
			run.update(func() { run.progress.State = admin.ScrubDone })
			return
		}
		if !notify.Sleep(run.ctx, tick/2) {
			return
		}
	}
}

// advance does what can be done for a replica now, and reports whether that was all.
func (run *scrubRun) advance(item *scrubItem) (done bool) {
	s := run.c.replicas.slot(item.label.Group())
	var p *placement
	if s != nil {
		p = s.placement.Load()
	}
	if p == nil {
		if wanted, _ := run.c.State().Partition(item.label.Group()); slices.Contains(wanted.Replicas, run.c.Self()) {
			return false // a new generation is about to take its place
		}
		run.update(func() { item.finding = nil })
		return true
	}
	run.found(item, s.fault())
	r := s.replica.Load()
	if r != nil && !item.read {
		run.read(item, s)
	}

	var trouble error
	hopeless := true
	switch failure := s.repairs.failure.Load(); {
	case s.repairs.refusal.Load() != nil || s.damage.Mendable():
		s.repairs.hurried.Store(true)
		trouble = s.fault()
		if hopeless = failure != nil && run.outlasted(item, failure.started); hopeless {
			trouble = failure.err
		}
	case r == nil || !item.read:
		trouble = s.unreadable(item.readErr)
	case r.Votes() || s.label == item.label && slices.Contains(p.partition.Adding(), run.c.Self()):
		return run.succeed(item, s)
	default: // It is being rebuilt.
		if _, trouble = run.c.rebuilder(run.ctx, s); trouble != nil {
			trouble = fmt.Errorf("the replica cannot be rebuilt now, as %w", trouble)
		}
	}

	switch {
	case trouble == nil:
		item.troubled = time.Time{}
	case item.troubled.IsZero():
		item.troubled = time.Now()
	case hopeless && run.outlasted(item, time.Now()):
		run.found(item, trouble)
		run.update(func() {
			item.finding.Outcome, item.finding.Damage = admin.Unrepaired, trouble.Error()
			item.finding.Unreadable = s.damage.Unreadable()
		})
		return true
	}
	return false
}

// outlasted reports whether, by a given time, the replica's peers have had the time to repair
// themselves and elect a leader, on which its own repair may depend.
func (run *scrubRun) outlasted(item *scrubItem, by time.Time) bool {
	patience := min(2*time.Second+4*run.c.settings.ElectionTimeout, 30*time.Second)
	return !item.troubled.IsZero() && by.Sub(item.troubled) >= patience
}

func (run *scrubRun) read(item *scrubItem, s *slot) {
	count := func(bytes int) error {
		run.update(func() { run.progress.CheckedBytes += int64(bytes) })
		return run.ctx.Err()
	}
	for !item.read {
		step, err := run.c.scrubStep(s, item.next, count)
		run.found(item, step.Damage)
		if item.readErr = err; err != nil {
			return
		}
		item.next, item.read, item.troubled = step.Next, step.Next == 0, time.Time{}
	}
}

func (run *scrubRun) found(item *scrubItem, damage error) {
	if damage != nil && item.finding == nil {
		run.update(func() {
			item.finding = &admin.Finding{Topic: item.label.Topic, Partition: item.label.Partition, Outcome: admin.Repairing, Damage: damage.Error()}
		})
	}
}

func (run *scrubRun) succeed(item *scrubItem, s *slot) bool {
	if item.finding != nil {
		run.update(func() {
			if item.finding.Outcome = admin.Repaired; s.label != item.label {
				item.finding.Outcome = admin.Rebuilt
			}
		})
	}
	return true
}

// fault returns the damage or the loss that the replica is known to have, or nil.
func (s *slot) fault() error {
	if refusal := s.repairs.refusal.Load(); refusal != nil {
		return *refusal
	}
	if s.damage.Mendable() {
		return s.damage.Err()
	}
	return nil
}

// unreadable says why a replica without known damage could not be checked.
func (s *slot) unreadable(readErr error) error {
	if problem := s.problem.Load(); problem != nil {
		return errors.New("the replica is offline: " + *problem)
	}
	return cmp.Or(readErr, errNotRunning)
}
