package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"highwater/fsm/metadata"
	"highwater/internal/datadir"
	"highwater/internal/notify"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/partition"
	"highwater/partition/seglog"
)

const (
	// diskWorkers is how many replicas are opened, closed or deleted at once.
	diskWorkers = 16
	// A replica that has failed is opened again after a pause, which doubles while it keeps failing.
	minRestartPause = 100 * time.Millisecond
	maxRestartPause = 3 * time.Second
	// lossPause is the pause for one whose files are damaged or missing, unless a repair ends it.
	lossPause = 30 * time.Second
)

// replicaSet keeps this node's replicas in step with the metadata, and restarts or repairs those that fail.
// One goroutine opens and closes them; any may look them up.
type replicaSet struct {
	host   *partition.Host
	dir    *datadir.Dir
	logger hclog.Logger

	repair    func(context.Context, *slot) error
	repairing *semaphore.Weighted

	state      *metadata.State // the last one acted on
	reconciled atomic.Uint64   // its index
	changed    notify.Signal   // follows reconciled
	wake       notify.Signal   // a replica may need attention
	troubled   atomic.Bool     // some replica is damaged, or not running
	damages    damageLog

	superseded []datadir.Label // replicas whose files wait for their successors; for the set's goroutine

	mu    sync.RWMutex // guards slots
	slots map[types.RaftGroup]*slot
}

// slot is a replica that is on disk, or should be.
type slot struct {
	label       datadir.Label
	placement   atomic.Pointer[placement] // nil while the metadata does not put it here
	replica     atomic.Pointer[partition.Replica]
	problem     atomic.Pointer[string] // why it is not running
	damage      partition.Damage
	repairs     repairs
	handingOver atomic.Bool
	steering    atomic.Pointer[raftgroup.Step] // the last step, while its leader is being steered
	// transition is held while the replica opens or closes. Holding it for reading keeps it as it is.
	transition sync.RWMutex

	// For the set's goroutine.
	opened, retryAt time.Time
	pause           time.Duration
}

func (rs *replicaSet) load() error {
	labels, err := rs.dir.Replicas()
	rs.slots = map[types.RaftGroup]*slot{}
	for _, label := range labels {
		rs.slots[label.Group()] = rs.newSlot(label)
	}
	if err == nil {
		rs.superseded, err = rs.dir.Superseded()
	}
	return err
}

func (rs *replicaSet) newSlot(label datadir.Label) *slot {
	s := &slot{label: label}
	s.damage.Noted = rs.wake.Notify
	return s
}

// rest returns the pause between two rounds of a chore that looks at every replica, and that no
// client waits for. It grows with their number, so that idle replicas cost next to nothing.
func (rs *replicaSet) rest() time.Duration {
	const perReplica, longest = 2 * time.Millisecond, 10 * time.Second
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return min(max(tick, time.Duration(len(rs.slots))*perReplica), longest).Truncate(tick)
}

func (rs *replicaSet) slot(group types.RaftGroup) *slot {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return rs.slots[group]
}

func (rs *replicaSet) all() []*slot {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	return slices.AppendSeq(make([]*slot, 0, len(rs.slots)), maps.Values(rs.slots))
}

// lead returns the replica's leadership, or nil.
func (s *slot) lead() *partition.Lead {
	if r := s.replica.Load(); r != nil {
		if lead, err := r.Lead(); err == nil {
			return lead
		}
	}
	return nil
}

// await returns once the replicas reflect the metadata up to an index.
func (rs *replicaSet) await(ctx context.Context, index types.Index) error {
	return rs.changed.Await(ctx, func() bool { return types.Index(rs.reconciled.Load()) >= index })
}

func (rs *replicaSet) run(ctx context.Context, m *metadataGroup) {
	for ctx.Err() == nil {
		applied, woken := m.changed.Next(), rs.wake.Next()
		// A new data directory replays the metadata log from its start. Until it reaches its own
		// registration, the topics that it sees may be long gone.
		current := m.current.Load()
		if self, ok := current.state.Node(rs.dir.Identity.Node); ok && self.Member() == rs.dir.Identity.Member() {
			rs.reconcile(ctx, current.state)
			if rs.reconciled.Swap(uint64(current.Index)) != uint64(current.Index) {
				rs.changed.Notify()
			}
		}
		// Whatever ends the health of a replica wakes this loop. Its retries go by the clock.
		pause := rs.rest()
		if rs.troubled.Store(len(rs.superseded) > 0 || slices.ContainsFunc(rs.all(), (*slot).troubled)); rs.troubled.Load() {
			pause = tick
		}
		select {
		case <-applied:
		case <-woken:
		case <-time.After(notify.UntilTick(pause)):
		case <-ctx.Done():
		}
	}
}

func (rs *replicaSet) reconcile(ctx context.Context, state *metadata.State) {
	rs.follow(state)
	rs.forEach(func(s *slot) bool { return s.placement.Load() != nil && s.needsAttention() }, func(s *slot) {
		if ctx.Err() == nil {
			rs.revive(ctx, s)
		}
	})
}

// forEach goes in the same order on every node, so that a partition's replicas start at about
// the same time, and its preferred leader finds voters.
func (rs *replicaSet) forEach(due func(*slot) bool, work func(*slot)) {
	slots := slices.DeleteFunc(rs.all(), func(s *slot) bool { return !due(s) })
	slices.SortFunc(slots, func(a, b *slot) int { return cmp.Compare(a.label.Group(), b.label.Group()) })
	var workers errgroup.Group
	workers.SetLimit(diskWorkers)
	for _, s := range slots {
		workers.Go(func() error { work(s); return nil })
	}
	_ = workers.Wait() // none fails
}

func (s *slot) troubled() bool {
	r := s.replica.Load()
	return r == nil || r.Err() != nil || s.damage.Err() != nil || s.repairs.current != nil
}

func (s *slot) needsAttention() bool {
	r := s.replica.Load()
	switch {
	case r != nil && r.Err() != nil:
		return true
	case s.repairs.current != nil:
		return s.repairs.current.finished()
	}
	return s.needsRepair() || r == nil && time.Now().After(s.retryAt)
}

// revive closes a replica that has failed, has a damaged one repaired, or opens one that is not running.
func (rs *replicaSet) revive(ctx context.Context, s *slot) {
	if a := s.repairs.current; a != nil && a.finished() {
		rs.concludeRepair(s)
	}
	if r := s.replica.Load(); r != nil && r.Err() != nil {
		if time.Since(s.opened) > 10*maxRestartPause {
			s.pause = 0
		}
		if fault, err := r.Err(), s.close(); err != nil || !errors.Is(fault, partition.ErrRestart) {
			rs.setBack(s, errors.Join(fault, err))
		} else {
			rs.reopen(s)
			return
		}
	}
	if s.needsRepair() && rs.startRepair(ctx, s) {
		return
	}
	if s.replica.Load() == nil && time.Now().After(s.retryAt) {
		rs.reopen(s)
	}
}

func (rs *replicaSet) reopen(s *slot) {
	s.transition.Lock()
	defer s.transition.Unlock()
	r, err := rs.open(s)
	if err != nil && rs.dir.RestoreLabel(s.label) {
		rs.damages.note(s, err)
		rs.logger.Warn("rebuilt a damaged file", "partition", s.label.Name(), "damage", err)
		r, err = rs.open(s)
	}
	if _, damaged := errors.AsType[*seglog.CorruptError](err); damaged || errors.Is(err, raftgroup.ErrLostState) {
		rs.refused(s, err, damaged)
		return
	}
	s.repairs.refusal.Store(nil)
	if err != nil {
		rs.setBack(s, err)
		return
	}
	s.opened = time.Now()
	s.replica.Store(r)
	r.AfterStop(rs.wake.Notify)
	if s.problem.Swap(nil) != nil {
		rs.logger.Info("the replica is running again", "partition", s.label.Name())
	}
	rs.host.Changed()
}

// refused takes note of a replica that cannot open until it is repaired.
func (rs *replicaSet) refused(s *slot, err error, damaged bool) {
	if damaged {
		s.damage.Note(err)
	}
	// If it is the same as before, the problem on show is that of the last repair, which says more.
	if old := s.repairs.refusal.Swap(&err); old == nil || (*old).Error() != err.Error() {
		rs.setBack(s, err)
		rs.wake.Notify()
	}
	s.retryAt = time.Now().Add(lossPause)
}

func (rs *replicaSet) setBack(s *slot, err error) {
	s.pause = min(max(2*s.pause, minRestartPause), maxRestartPause)
	s.retryAt = time.Now().Add(s.pause)
	problem := err.Error()
	if old := s.problem.Swap(&problem); old == nil || *old != problem {
		rs.logger.Error("the replica is offline", "partition", s.label.Name(), "error", problem)
	}
}

// close returns once neither the replica nor a repair will change its files again.
func (s *slot) close() error {
	s.stopRepair()
	s.transition.Lock()
	defer s.transition.Unlock()
	if r := s.replica.Swap(nil); r != nil {
		return r.Close()
	}
	return nil
}

func (rs *replicaSet) closeAll() {
	rs.forEach(func(*slot) bool { return true }, func(s *slot) {
		if err := s.close(); err != nil {
			rs.logger.Error("the replica did not close cleanly", "partition", s.label.Name(), "error", err)
		}
	})
}
