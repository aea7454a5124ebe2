package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/notify"
	"highwater/internal/types"
)

// Drain marks a node so that it gets no new replicas, and starts the moves of those that it has.
// A partition for which too few nodes are left gives up a replica, and regains it when one joins.
// With undo, the node is active again, and the moves away from it that are under way turn back.
func (c *Cluster) Drain(ctx context.Context, id types.NodeID, undo bool) error {
	err := c.changePlacement(ctx, false, func(state *metadata.State) (metadata.Command, error) {
		command := metadata.Command{DrainNode: &metadata.DrainNode{ID: id, Undo: undo}}
		switch node, known := state.Node(id); {
		case !known:
			return command, state.UnknownNode(id)
		case undo == (node.Status == metadata.Active):
			return command, errNoChange
		case undo:
			return command, nil
		}
		return command, c.checkRoom(state, state.ActiveNodes()-1)
	})
	if err != nil {
		return err
	}
	// The controller would start the moves too, but the caller expects to see them.
	return c.reassign(ctx, false, func(state *metadata.State) ([]metadata.Reassign, error) {
		if undo {
			return planReturn(state, id), nil
		}
		return state.PlanUpkeep(c.shardReplicas(), c.isUp), nil
	})
}

// checkRoom refuses to leave a number of active nodes that is too small for a topic to be written to.
func (c *Cluster) checkRoom(state *metadata.State, nodes int) error {
	for _, t := range state.AllTopics() {
		for _, p := range t.Partitions {
			if nodes == 0 || len(p.Wanted()) <= nodes {
				continue // with none at all, the metadata has the better words
			}
			if err := c.checkMinInSync(metadata.ErrUnsafe, t, p, nodes); err != nil {
				return metadata.Refuse(metadata.ErrUnsafe, "too few nodes would remain: %v, or add a node", err)
			}
		}
	}
	return nil
}

// planReturn cancels the moves that take a replica from a node, where they have somewhere to go back to.
func planReturn(state *metadata.State, id types.NodeID) (plan []metadata.Reassign) {
	for group, p := range state.Partitions() {
		if slices.Contains(p.Removing(), id) && state.CheckReplicas(group.Partition(), p.Move.From) == nil {
			plan = append(plan, metadata.Reassign{Group: group, Epoch: p.Epoch, To: p.Move.From, Factor: p.Factor()})
		}
	}
	return plan
}

// Remove takes a node out of the cluster for good. One that is up must hold nothing. One that is
// down is taken to be dead, and its replicas are rebuilt on others.
func (c *Cluster) Remove(ctx context.Context, id types.NodeID) error {
	ctx, cancel := context.WithTimeout(ctx, maxChangeTime)
	defer cancel()
	state := c.State()
	switch node, known := state.Node(id); {
	case state.Removed(id):
		return nil
	case !known:
		return state.UnknownNode(id)
	case node.Status != metadata.Leaving:
		if err := c.beginRemoval(ctx, id); err != nil {
			return err
		}
	}
	if id == c.Self() {
		return nil // the metadata log will not reach it any more
	}
	if c.metadata.changed.Await(ctx, func() bool { return c.State().Removed(id) }) != nil {
		return ErrOutcomeUnknown
	}
	c.settleAll(ctx, settleRequest{Index: c.metadata.current.Load().Index})
	return nil
}

func (c *Cluster) beginRemoval(ctx context.Context, id types.NodeID) error {
	for attempt := 1; ; attempt++ {
		err := c.tryRemoval(ctx, id)
		if errors.Is(err, metadata.ErrUnknownNode) {
			return nil // another call has been faster
		}
		if !errors.Is(err, metadata.ErrOutdated) || attempt == maxPlans {
			return err
		}
	}
}

// tryRemoval checks before the drain, so that a refusal seldom leaves anything changed. The check
// that counts comes after it, and the metadata refuses the command if that has missed a replica.
func (c *Cluster) tryRemoval(ctx context.Context, id types.NodeID) error {
	if _, err := c.awaitDispensable(ctx, id); err != nil {
		return err
	}
	if err := c.Drain(ctx, id, false); err != nil {
		return err
	}
	checked, err := c.awaitDispensable(ctx, id)
	if err != nil {
		return err
	}
	remove := &metadata.RemoveNode{ID: id, Spared: map[types.RaftGroup]metadata.Epoch{}}
	for group, p := range checked.Partitions() {
		if slices.Contains(p.Replicas, id) {
			remove.Spared[group] = p.Epoch
		}
	}
	_, err = c.change(ctx, false, func(*metadata.State) (metadata.Command, error) { return metadata.Command{RemoveNode: remove}, nil })
	return err
}

// awaitDispensable returns a state in which the cluster can do without a node. It waits out the
// elections that one leaves behind if it has only just died.
func (c *Cluster) awaitDispensable(ctx context.Context, id types.NodeID) (*metadata.State, error) {
	for giveUp := time.Now().Add(c.electionTime()); ; {
		state := c.State()
		mayPass, err := c.checkDispensable(ctx, state, id)
		if err == nil || !mayPass || time.Now().After(giveUp) || !notify.Sleep(ctx, tick) {
			return state, err
		}
	}
}

// checkDispensable refuses a node that holds a last copy or a needed vote, and says whether waiting may help.
func (c *Cluster) checkDispensable(ctx context.Context, state *metadata.State, id types.NodeID) (mayPass bool, err error) {
	var held []types.RaftGroup
	up := c.isUp(id)
	for group, p := range state.Partitions() {
		if !slices.Contains(p.Replicas, id) {
			continue
		}
		if held = append(held, group); !state.HoldsLastCopy(p, id) {
			continue
		}
		remedy := "start it and drain it, or if the records are lost for good, recover the partition as an empty one"
		if up {
			remedy = "drain it, and wait until that has moved"
		}
		return false, metadata.Refuse(metadata.ErrUnsafe, "node %d holds the last copy of %s; %s", id, state.Name(group), remedy)
	}
	if up && len(held) > 0 {
		return false, metadata.Refuse(metadata.ErrUnsafe, "node %d still holds replicas, such as that of %s; drain it, and wait until they have moved", id, state.Name(held[0]))
	}
	if err := c.checkSeatDispensable(id); err != nil {
		return false, err
	}
	all, err := c.survey(ctx, state, held)
	for i := 0; err == nil && i < len(held); i++ {
		if !all[held[i]].canSpare(id) {
			err = metadata.Refuse(metadata.ErrUnsafe, "%s has no majority without node %d, which may hold the last copy of some of its records; "+
				"start the nodes that are down, or if they are lost for good, recover the partition first", state.Name(held[i]), id)
		}
	}
	return true, err
}

func (c *Cluster) checkSeatDispensable(id types.NodeID) error {
	others, up := 0, 0
	for _, m := range c.metadata.group.Roster().Voters {
		if m.Node == id {
			continue
		}
		if others++; c.isUp(m.Node) {
			up++
		}
	}
	if others > 0 && up <= others/2 {
		return metadata.Refuse(metadata.ErrUnsafe, "without node %d the metadata group would have no majority, as %d of its %d other voters are down; "+
			"start or remove those first", id, others-up, others)
	}
	return nil
}
