package coordination

import (
	"context"
	"errors"
	"sync"
	"time"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// Shard is a coordinator's state in one Tenure.
type Shard interface {
	// Run does the background work. Its ctx ends once the Tenure is over.
	Run(ctx context.Context)
	Over() bool
}

// Shards holds one kind of coordinator's state for each shard that this node leads.
type Shards[S Shard] struct {
	host Host
	load func(*Tenure) (S, error)
	// wanted asks Run to look for shards to take over.
	wanted chan struct{}

	mu     sync.RWMutex // guards served
	served map[types.RaftGroup]*tenant[S]
}

type tenant[S Shard] struct{ shard S }

// NewShards returns Shards that call load at the start of each Tenure.
func NewShards[S Shard](h Host, load func(*Tenure) (S, error)) *Shards[S] {
	return &Shards[S]{host: h, load: load, wanted: make(chan struct{}, 1), served: map[types.RaftGroup]*tenant[S]{}}
}

// Run takes over each shard that this node comes to lead, until ctx ends.
func (ss *Shards[S]) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()

	// Each term gets one Tenure at most. A second would use the sequence numbers of the first again.
	taken := map[types.RaftGroup]types.Term{}
	for {
		changed := ss.host.LeadershipChanged()
		ids := ShardIDs(ss.host)
		for _, id := range ids {
			l, err := ss.host.Lead(id)
			if err != nil || l.Term() <= taken[id] {
				continue
			}
			taken[id] = l.Term()
			t := &Tenure{id: id, shards: len(ids), host: ss.host, lead: l, ended: make(chan struct{})}
			s, err := ss.load(t)
			if err != nil {
				ss.host.Logger().Error("cannot coordinate a shard", "shard", id.Partition(), "error", err)
				continue
			}
			held := &tenant[S]{s}
			ss.mu.Lock()
			ss.served[id] = held
			ss.mu.Unlock()
			running.Go(func() { ss.serve(ctx, t, held) })
		}
		select {
		case <-changed:
		case <-ss.wanted:
		case <-time.After(notify.UntilTick(time.Second)):
		case <-ctx.Done():
			return
		}
	}
}

// serve runs a shard until its term or ctx ends.
func (ss *Shards[S]) serve(ctx context.Context, t *Tenure, held *tenant[S]) {
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { held.shard.Run(working) })
	select {
	case <-t.lead.Done():
	case <-ctx.Done():
	}
	close(t.ended)
	stop()
	ss.mu.Lock()
	if ss.served[t.id] == held {
		delete(ss.served, t.id)
	}
	ss.mu.Unlock()
	running.Wait()
}

// Of returns the shard of a group or a transactional id that this node coordinates.
func (ss *Shards[S]) Of(ctx context.Context, name string) (S, error) {
	id, ok := ShardID(ss.host, name)
	if !ok {
		var none S
		return none, ErrNotCoordinator
	}
	return ss.Get(ctx, id)
}

// Get returns a shard that this node leads. It waits out an election, and the loading after it.
func (ss *Shards[S]) Get(ctx context.Context, id types.RaftGroup) (S, error) {
	s, err := ss.await(ctx, id)
	if err != nil {
		return s, ErrNotCoordinator // the one answer that clients expect from every API
	}
	return s, nil
}

// All returns the shards that this node leads. It fails while any shard has no leader, because a
// client that adds up what all nodes list would miss some of it and not know.
func (ss *Shards[S]) All(ctx context.Context) ([]S, error) {
	var all []S
	for _, id := range ShardIDs(ss.host) {
		switch s, err := ss.await(ctx, id); {
		case err == nil:
			all = append(all, s)
		case !errors.Is(err, errLedElsewhere):
			return nil, err
		}
	}
	return all, nil
}

// Served returns a shard if this node serves it at present.
func (ss *Shards[S]) Served(id types.RaftGroup) (s S, ok bool) {
	ss.mu.RLock()
	defer ss.mu.RUnlock()
	if held := ss.served[id]; held != nil && !held.shard.Over() {
		return held.shard, true
	}
	return s, false
}

var errLedElsewhere = errors.New("another node leads the shard")

func (ss *Shards[S]) await(ctx context.Context, id types.RaftGroup) (S, error) {
	s, ok := ss.Served(id)
	if ok {
		return s, nil
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	for pause := pauser(ss.host); !ok; s, ok = ss.Served(id) {
		if leader := ss.host.Leader(id); leader != types.NoNode && leader != ss.host.Self() {
			return s, errLedElsewhere
		}
		notify.Poke(ss.wanted)
		if !pause(ctx) {
			return s, ErrUnavailable
		}
	}
	return s, nil
}
