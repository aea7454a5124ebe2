package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"highwater/fsm/metadata"
	"highwater/internal/diskspace"
	"highwater/internal/notify"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/partition"
)

// minSteerPause is how soon a leader looks again after a step. The pause doubles while it waits.
const minSteerPause = 5 * time.Millisecond

// notSteered stands for the step of a leader that has yet to take one.
var notSteered = raftgroup.Step{Action: raftgroup.Held, Member: types.Member{Node: types.NoNode}}

// helm is what the partitions that a node steers share.
type helm struct {
	copying *semaphore.Weighted // a permit for each move that may copy
	arrival chan struct{}       // poked when arrived gains an entry

	mu      sync.Mutex                         // guards arrived
	arrived map[types.RaftGroup]metadata.Epoch // moves that the metadata has yet to finish
}

// steerReplicas has each partition that this node leads follow its placement. It keeps nothing:
// after a crash or an election, the metadata and the partition's log say what is left to do.
func (c *Cluster) steerReplicas(ctx context.Context) {
	h := &helm{
		copying: semaphore.NewWeighted(int64(c.settings.MaxMoves)),
		arrival: make(chan struct{}, 1),
		arrived: map[types.RaftGroup]metadata.Epoch{},
	}
	var steering sync.WaitGroup
	defer steering.Wait()
	steering.Go(func() { c.finishMoves(ctx, h) })
	for ctx.Err() == nil {
		placed, elected, started := c.replicas.changed.Next(), c.leaders.published.Next(), time.Now()
		for _, s := range c.replicas.all() {
			if lead := s.lead(); lead != nil && s.offCourse(lead) && s.steering.CompareAndSwap(nil, &notSteered) {
				steering.Go(func() {
					defer s.steering.Store(nil)
					c.steer(ctx, h, s, lead)
				})
			}
		}
		notify.Sleep(ctx, min(50*time.Since(started), tick)) // or a storm of elections would keep it busy
		select {
		case <-placed:
		case <-elected:
		case <-time.After(notify.UntilTick(c.replicas.rest())):
		case <-ctx.Done():
		}
	}
}

func (p *placement) goal() partition.Placement {
	return partition.Placement{Epoch: uint64(p.partition.Epoch), Members: p.members}
}

func (s *slot) offCourse(lead *partition.Lead) bool {
	p := s.placement.Load()
	return p != nil && (p.partition.Move != nil || !lead.Follows(p.goal()))
}

// steer returns once the partition has its members and the metadata knows it, or the lead ends.
func (c *Cluster) steer(ctx context.Context, h *helm, s *slot, lead *partition.Lead) {
	permit := false
	release := func() {
		if permit {
			permit = false
			h.copying.Release(1)
		}
	}
	defer release()
	var last raftgroup.Step
	var watch copyWatch
	for pause := minSteerPause; s.lead() == lead && s.offCourse(lead); {
		p := s.placement.Load()
		if p == nil {
			return
		}
		// Only a move can wait its turn. Any other missing replica is a copy too few.
		step, err := lead.Converge(ctx, p.goal(), p.partition.Move != nil && !permit)
		if err != nil {
			return
		}
		if step != last {
			last, pause = step, minSteerPause
			s.steering.Store(&step)
		}
		action := step.Action
		if (action == raftgroup.Held || action == raftgroup.Copy) && c.copyIsStuck(ctx, s, step, &watch) {
			action = raftgroup.Blocked // or moves that get nowhere would keep all others waiting
		}
		switch action {
		case raftgroup.Held:
			// Now and then it looks whether the move is still wanted.
			waiting, cancel := context.WithTimeout(ctx, time.Second)
			permit, pause = h.copying.Acquire(waiting, 1) == nil, minSteerPause
			cancel()
		case raftgroup.Copy:
			permit = permit || h.copying.TryAcquire(1) // for a learner that an earlier leader added
		case raftgroup.Abdicate:
			release()
			c.handOverOnce(ctx, s, p.members)
		case raftgroup.Reached:
			release()
			if p.partition.Move != nil {
				h.arrive(s.label.Group(), p.partition.Epoch)
			}
			pause = tick
		case raftgroup.Blocked, raftgroup.Remove:
			release()
		case raftgroup.AddLearner, raftgroup.Promote, raftgroup.Commit:
		}
		if !notify.Sleep(ctx, pause) {
			return
		}
		pause = min(2*pause, tick)
	}
}

// takesNoCopy reports whether a node is so short of space that learners on it are sent no records.
func (c *Cluster) takesNoCopy(id types.NodeID) bool {
	return c.mesh.Disk(id) >= diskspace.Scarce
}

func (h *helm) arrive(group types.RaftGroup, epoch metadata.Epoch) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.arrived[group] = epoch
	notify.Poke(h.arrival)
}

// take returns the arrivals that would still change a state.
func (h *helm) take(state *metadata.State) (finished []metadata.FinishMove) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, group := range slices.Sorted(maps.Keys(h.arrived)) {
		if p, _ := state.Partition(group); p.Move != nil && p.Epoch == h.arrived[group] {
			finished = append(finished, metadata.FinishMove{Group: group, Epoch: p.Epoch})
		}
	}
	clear(h.arrived)
	return finished
}

// finishMoves tells the controller of arrivals in batches, as every node saves the whole metadata
// for each command. It keeps that to a small share of the time, however large the metadata is.
// What fails is not kept, since steer reports it again.
func (c *Cluster) finishMoves(ctx context.Context, h *helm) {
	for {
		select {
		case <-h.arrival:
		case <-ctx.Done():
			return
		}
		finished := h.take(c.State())
		if len(finished) == 0 {
			continue
		}
		started := time.Now()
		attempt, cancel := context.WithTimeout(ctx, maxChangeTime)
		if _, err := c.forward(attempt, metadata.Command{FinishMoves: finished}); err != nil {
			c.logger.Debug("cannot finish moves yet", "error", err)
		}
		cancel()
		notify.Sleep(ctx, min(max(tick, 10*time.Since(started)), 5*time.Second))
	}
}
