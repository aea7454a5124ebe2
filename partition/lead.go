package partition

import (
	"context"
	"errors"
	"slices"

	"highwater/fsm"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
)

// Lead is one term of a replica's leadership. A replica has at most one for each term.
type Lead struct {
	r    *Replica
	term types.Term
	done chan struct{}
	// granted brings the turn that the deferred writes wait for.
	granted chan turn

	// Guarded by r.mu.
	sequencer *fsm.Sequencer
	turn      turn
	deferred  []token          // queued, but not yet handed to Raft; in order
	queued    map[token]*Write // not yet in the log
	appended  []*Write         // in the log, not yet applied; by index
	paused    bool             // while handing over
}

// Term returns the Raft term, which is also the leader epoch.
func (l *Lead) Term() types.Term { return l.term }

// Done is closed when the leadership ends. The replica may have been deposed before that.
func (l *Lead) Done() <-chan struct{} { return l.done }

// Lead returns the replica's current leadership, or ErrNotLeader.
func (r *Replica) Lead() (*Lead, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.lead == nil {
		return nil, ErrNotLeader
	}
	return r.lead, nil
}

// AwaitLead returns once the replica is not between winning an election and leading, or ctx ends.
// A producer that its predecessor has sent here arrives at just that time.
func (r *Replica) AwaitLead(ctx context.Context) {
	for ctx.Err() == nil {
		began, changed := r.began.Next(), r.group.RoleChanged()
		_, elected := r.group.Leading()
		if _, err := r.Lead(); err == nil || !elected {
			return
		}
		select {
		case <-began:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Leader returns whom the replica takes for the leader, or NoNode, once it is not handing over.
func (r *Replica) Leader(ctx context.Context) (types.NodeID, types.LeaderEpoch) {
	_ = r.applied.Await(ctx, func() bool { return r.handOvers.Load() == 0 }) // or it says what it knows
	term := r.group.Term()
	if leader := r.group.Leader(); leader != types.NoNode && r.group.Term() == term {
		return leader, term.Epoch()
	}
	return types.NoNode, types.NoLeaderEpoch
}

// followRole begins and ends Leads as Raft's role changes, until the replica stops.
func (r *Replica) followRole() {
	defer r.host.Changed()
	for {
		changed := r.group.RoleChanged()
		if r.group.Err() != nil {
			return
		}
		if term, leading := r.group.Leading(); leading {
			r.leadTerm(term)
		} else {
			<-changed
		}
	}
}

// leadTerm returns once the replica no longer leads in the term.
func (r *Replica) leadTerm(term types.Term) {
	// An empty entry is the barrier: once it is applied, so is all that earlier leaders committed.
	if r.group.Submit(context.Background(), nil, nil) != nil {
		return
	}
	var l *Lead
	for {
		changed := r.group.RoleChanged()
		if !r.group.Leads(term) {
			break
		}
		var applied <-chan struct{}
		if l == nil {
			applied = r.applied.Next()
			l = r.beginLead(term)
		}
		var granted <-chan turn
		if l != nil {
			granted = l.granted
		}
		select {
		case <-changed:
		case <-applied:
		case t := <-granted:
			l.useTurn(t)
		}
	}
	if l != nil {
		l.end()
	}
}

// beginLead returns nil while the barrier is outstanding.
func (r *Replica) beginLead(term types.Term) *Lead {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Applied().Term != term {
		return nil
	}
	r.lead = &Lead{
		r: r, term: term, done: make(chan struct{}), granted: make(chan turn, 1),
		sequencer: fsm.NewSequencer(r.state, term), queued: map[token]*Write{},
	}
	r.logger.Info("leading", "epoch", term, "high_watermark", r.state.HighWatermark())
	r.host.Tally.Elections.Add(1)
	r.began.Notify()
	r.host.Changed()
	return r.lead
}

func (l *Lead) end() {
	r := l.r
	r.mu.Lock()
	r.lead = nil
	for _, w := range l.queued {
		w.resolve(ErrNotLeader) // its token now stands for nothing, should Raft still store it
	}
	for _, w := range l.appended {
		w.resolve(ErrOutcomeUnknown) // the next leader may have it
	}
	l.queued, l.appended = nil, nil
	r.host.turns.leave(l.granted)
	l.endTurn()
	r.mu.Unlock()

	close(l.done)
	r.watchers.wake()
	r.applied.Notify()
	r.host.Changed()
	if r.group.Err() == nil {
		r.logger.Info("no longer leading", "epoch", l.term)
	}
}

// InSync returns the in-sync replicas: this one, and the followers that have reached the high
// watermark within replica.lag.time.max.ms.
func (l *Lead) InSync() []types.NodeID {
	return l.r.group.InSync(l.term, l.r.host.Settings.ReplicaLagTimeMax)
}

// View runs f on a state that holds everything committed before the call, by any leader.
// It must not keep or change it.
func (l *Lead) View(ctx context.Context, f func(*fsm.State)) error {
	if err := l.r.group.Confirm(ctx, l.term); err != nil {
		return errors.Join(ErrNotLeader, ctx.Err())
	}
	l.r.Peek(f)
	return nil
}

// Decline makes the replica refuse to be handed the leadership, as its node is about to stop.
func (r *Replica) Decline() { r.stopping.Store(true) }

// Successors returns the nodes that could take over without delay, the best first.
func (l *Lead) Successors() []types.Member { return l.r.group.Successors(l.term) }

// HandOver passes the leadership to one of the Successors. It refuses new writes meanwhile and
// lets the others finish, so that no producer is left in doubt.
func (l *Lead) HandOver(ctx context.Context, to types.Member) error {
	if !slices.Contains(l.Successors(), to) {
		return raftgroup.ErrNoSuccessor
	}
	r := l.r
	r.handOvers.Add(1)
	defer r.applied.Notify()
	defer r.handOvers.Add(-1)
	l.setPaused(true)
	err := r.applied.Await(ctx, func() bool {
		r.mu.RLock()
		defer r.mu.RUnlock()
		return len(l.queued)+len(l.appended) == 0
	})
	if err == nil {
		err = r.group.HandOver(ctx, l.term, to)
	}
	if err != nil {
		l.setPaused(false)
	}
	return err
}

func (l *Lead) setPaused(paused bool) {
	l.r.mu.Lock()
	defer l.r.mu.Unlock()
	l.paused = paused
}
