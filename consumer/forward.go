package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"highwater/fsm"
	"highwater/internal/types"
)

// answerMargin is how long before its caller's deadline a step gives up. One partition that is
// stuck so leaves time to report on the others.
const answerMargin = 250 * time.Millisecond

func withMargin(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline.Add(-answerMargin))
	}
	return context.WithCancel(ctx)
}

// forward takes an order to its partitions' leaders, following them as they change, and fills in
// the items. Those that time runs out for stay open. The fence makes it safe to send one twice.
func (c *Coordinator) forward(ctx context.Context, o *order) {
	ctx, cancel := withMargin(ctx)
	defer cancel()
	slices.SortFunc(o.items, func(a, b *item) int { return cmp.Compare(a.partition, b.partition) })
	open := slices.Clone(o.items)
	for pause := c.pauser(); ; {
		state := c.host.metadata()
		parts := map[types.NodeID][]*item{}
		for _, it := range open {
			if state.Deleted(it.partition.Topic()) {
				it.status = statusTopicDeleted
			} else if leader := c.host.leader(it.partition); leader != types.NoNode {
				parts[leader] = append(parts[leader], it)
			}
		}
		c.callLeaders(ctx, o, parts)
		open = slices.DeleteFunc(open, func(it *item) bool { return it.status != statusOpen })
		if len(open) == 0 || !pause(ctx) {
			return
		}
	}
}

// callLeaders makes one call to each node, all at once. It gives up on a node that has lost the
// lead of one of its partitions, since that node may never answer.
func (c *Coordinator) callLeaders(ctx context.Context, o *order, parts map[types.NodeID][]*item) {
	type result struct {
		node   types.NodeID
		answer []byte
		err    error
	}
	changed := c.host.leadershipChanged()
	results := make(chan result, len(parts))
	cancels := make(map[types.NodeID]context.CancelFunc, len(parts))
	for node, items := range parts {
		ctx, cancel := context.WithCancel(ctx)
		cancels[node] = cancel
		body := o.encode(items)
		go func() {
			defer cancel()
			answer, err := c.host.call(ctx, node, body)
			results <- result{node, answer, err}
		}()
	}

	for len(cancels) > 0 {
		select {
		case r := <-results:
			delete(cancels, r.node)
			if r.err == nil {
				r.err = o.decodeAnswer(parts[r.node], r.answer)
			}
			if r.err != nil {
				c.logger.Debug("cannot reach offsets", "node", r.node, "error", r.err)
			}
		case <-changed:
			changed = c.host.leadershipChanged()
			for node, cancel := range cancels {
				if slices.ContainsFunc(parts[node], func(it *item) bool { return c.ledByOther(it.partition, node) }) {
					cancel()
				}
			}
		}
	}
}

func (c *Coordinator) ledByOther(p types.RaftGroup, node types.NodeID) bool {
	leader := c.host.leader(p)
	return leader != node && leader != types.NoNode
}

// serveOrder is the leader's side of forward. It starts on all partitions before it waits for any.
func (c *Coordinator) serveOrder(ctx context.Context, body []byte) ([]byte, error) {
	o, err := decodeOrder(body)
	if err != nil {
		return nil, err
	}
	ctx, cancel := withMargin(ctx)
	defer cancel()
	var steps sync.WaitGroup
	for _, it := range o.items {
		l, err := c.host.lead(it.partition)
		if err != nil {
			continue
		}
		steps.Go(func() {
			switch err := o.carryOut(ctx, l, it); {
			case err == nil:
				it.status = statusDone
			case errors.Is(err, fsm.ErrStaleCoordinator), errors.Is(err, fsm.ErrCommitOvertaken):
				it.status = statusDropped
			}
		})
	}
	steps.Wait()
	return o.encodeAnswer(), nil
}

// carryOut does one item at its partition's leader.
func (o *order) carryOut(ctx context.Context, l lead, it *item) error {
	switch o.action {
	case actionFetch:
		return l.View(ctx, func(state *fsm.State) {
			var ok bool
			if it.committed, ok = state.Offset(o.group); !ok {
				it.committed = noCommit
			}
		})
	case actionDelete:
		return apply(ctx, l, fsm.DeleteOffset{Group: o.group, Fence: o.fence})
	default:
		commit := fsm.CommitOffset{Group: o.group, Fence: o.fence, Committed: it.committed}
		if !it.mustWrite && repeats(ctx, l, commit) {
			return nil
		}
		return apply(ctx, l, commit)
	}
}

// repeats reports whether a commit needs no entry. Only a confirmed leader can say so, but a mere
// look spares a changed commit the confirmation.
func repeats(ctx context.Context, l lead, commit fsm.CommitOffset) bool {
	var same bool
	look := func(state *fsm.State) { same = state.Repeats(commit) }
	l.Peek(look)
	return same && l.View(ctx, look) == nil && same
}

func apply(ctx context.Context, l lead, command fsm.Command) error {
	wait, err := l.Propose(ctx, command)
	if err != nil {
		return err
	}
	return wait(ctx)
}
