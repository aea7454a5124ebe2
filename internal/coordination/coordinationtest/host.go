package coordinationtest

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/coordination"
	"highwater/internal/types"
	"highwater/transport"
)

// Host returns one node of the cluster.
func (c *Cluster) Host(id types.NodeID) coordination.Host { return host{c, id} }

type host struct {
	*Cluster
	id types.NodeID
}

func (h host) Self() types.NodeID               { return h.id }
func (h host) Logger() hclog.Logger             { return hclog.NewNullLogger() }
func (h host) MakeShards(context.Context) error { return nil }

func (h host) Metadata() *metadata.State {
	h.mu.Lock()
	defer h.mu.Unlock()
	if state := h.frozen[h.id]; state != nil {
		return state
	}
	return h.state
}

func (h host) Leader(id types.RaftGroup) types.NodeID {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch p := h.partitions[id]; {
	case p == nil:
		return types.NoNode
	case p.leads[h.id] != nil:
		return h.id
	default:
		return p.leader
	}
}

func (h host) LeadershipChanged() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.changed
}

func (h host) Lead(id types.RaftGroup) (coordination.Lead, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.partitions[id]; p != nil && p.leads[h.id] != nil {
		return p.leads[h.id], nil
	}
	return nil, ErrFault
}

func (h host) Handle(method transport.Method, handler coordination.Handler) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handlers[endpoint{h.id, method}] = handler
}

func (h host) Call(ctx context.Context, node types.NodeID, method transport.Method, body []byte) ([]byte, error) {
	h.mu.Lock()
	h.calls++
	network, serve := h.network, h.handlers[endpoint{node, method}]
	h.mu.Unlock()
	if network == nil {
		return serve(ctx, body)
	}
	return network(ctx, method, body, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		return serve(ctx, body)
	})
}

type lead struct {
	cluster   *Cluster
	partition *partition
	term      types.Term
	done      chan struct{}
	stale     *fsm.State // what it last knew, once deposed
}

func (l *lead) Term() types.Term      { return l.term }
func (l *lead) Done() <-chan struct{} { return l.done }

func (l *lead) Propose(ctx context.Context, command fsm.Command) (func(context.Context) error, error) {
	c := l.cluster
	c.mu.Lock()
	stalled, disk := l.partition.stalled, c.disk
	c.mu.Unlock()
	if stalled != nil {
		select {
		case <-stalled:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	var outcome error
	if disk == nil {
		outcome = l.apply(command)
	} else {
		outcome = disk(l.partition.id, command, func() error { return l.apply(command) })
	}
	return func(context.Context) error { return outcome }, nil
}

func (l *lead) apply(command fsm.Command) error {
	c, p := l.cluster, l.partition
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.term != l.term {
		return ErrFault
	}
	c.entries++
	outcome := p.state.ApplyCommand(types.Position{Index: types.Index(c.entries), Term: l.term}, command)
	if outcome == nil {
		p.log = append(p.log, command)
	}
	return outcome
}

func (l *lead) View(_ context.Context, f func(*fsm.State)) error {
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	if l.partition.term != l.term {
		return ErrFault
	}
	f(l.partition.state)
	return nil
}

func (l *lead) Peek(f func(*fsm.State)) {
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	if l.stale != nil {
		f(l.stale)
	} else {
		f(l.partition.state)
	}
}
