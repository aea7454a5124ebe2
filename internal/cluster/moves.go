package cluster

import (
	"context"
	"fmt"
	"slices"

	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
)

// Reassignment gives a partition new replicas, the preferred leader first. Nil cancels its move.
type Reassignment struct {
	Topic     string
	Partition types.PartitionID
	Replicas  []types.NodeID
}

// reassign commits a plan, which may be empty.
func (c *Cluster) reassign(ctx context.Context, dryRun bool, plan func(*metadata.State) ([]metadata.Reassign, error)) error {
	return c.changePlacement(ctx, dryRun, func(state *metadata.State) (metadata.Command, error) {
		changes, err := plan(state)
		if err == nil && len(changes) == 0 {
			err = errNoChange
		}
		return metadata.Command{Reassign: changes}, err
	})
}

// Reassign starts, turns or cancels moves, and returns an error or nil for each. It does not wait for them.
func (c *Cluster) Reassign(ctx context.Context, wishes []Reassignment) []error {
	errs := make([]error, len(wishes))
	err := c.reassign(ctx, false, func(state *metadata.State) (plan []metadata.Reassign, _ error) {
		seen := map[types.RaftGroup]bool{}
		for i, wish := range wishes {
			var change metadata.Reassign
			if change, errs[i] = c.planWish(state, wish); errs[i] != nil {
				continue
			}
			if seen[change.Group] {
				errs[i] = metadata.Refuse(metadata.ErrInvalidAssignment, "%s is named twice", state.Name(change.Group))
				continue
			}
			seen[change.Group], plan = true, append(plan, change)
		}
		return plan, nil
	})
	for i := range errs {
		if errs[i] == nil {
			errs[i] = err
		}
	}
	return errs
}

func (c *Cluster) planWish(state *metadata.State, wish Reassignment) (metadata.Reassign, error) {
	t, err := findPartition(state, wish.Topic, wish.Partition)
	if err != nil {
		return metadata.Reassign{}, err
	}
	p := t.Partitions[wish.Partition]
	change := metadata.Reassign{Group: t.Serial.Group(wish.Partition), Epoch: p.Epoch, To: wish.Replicas}
	if wish.Replicas == nil {
		if p.Move == nil {
			return change, metadata.Refuse(metadata.ErrNoMove, "%s is not moving", state.Name(change.Group))
		}
		change.To = p.Move.From
		return change, state.CheckReplicas(wish.Partition, change.To)
	}
	if err := state.CheckReplicas(wish.Partition, change.To); err != nil {
		return change, err
	}
	if len(change.To) == len(p.Wanted()) {
		change.Factor = p.Factor()
	}
	return change, c.checkMinInSync(metadata.ErrInvalidAssignment, t, p, len(change.To))
}

// checkMinInSync refuses to take so many replicas from a partition that acks=all could never succeed.
func (c *Cluster) checkMinInSync(kind error, t *metadata.Topic, p metadata.Partition, replicas int) error {
	if least := c.settings.TopicDefaults.With(t.Settings).MinInSyncReplicas; !t.Internal() && replicas < min(least, len(p.Wanted())) {
		return metadata.Refuse(kind, "topic %q has min.insync.replicas=%d, and would be left with %d; lower that setting first", t.Name, least, replicas)
	}
	return nil
}

// SetReplicationFactor starts the moves that give each partition of a topic that many replicas.
func (c *Cluster) SetReplicationFactor(ctx context.Context, topic string, n int) error {
	return c.reassign(ctx, false, func(state *metadata.State) ([]metadata.Reassign, error) {
		t := state.Topic(topic)
		if t == nil {
			return nil, metadata.UnknownTopic(topic)
		}
		plan, err := state.PlanFactor(t, n, c.isUp)
		for i := 0; err == nil && i < len(t.Partitions); i++ {
			err = c.checkMinInSync(metadata.ErrInvalidReplicationFactor, t, t.Partitions[i], n)
		}
		return plan, err
	})
}

// Rebalance starts the moves that even out replicas and preferred leaders, and returns them.
func (c *Cluster) Rebalance(ctx context.Context, dryRun bool) ([]admin.Move, error) {
	var moves []admin.Move
	err := c.reassign(ctx, dryRun, func(state *metadata.State) ([]metadata.Reassign, error) {
		plan := state.PlanRebalance(c.isUp)
		moves = make([]admin.Move, len(plan))
		for i, change := range plan {
			p, _ := state.Partition(change.Group)
			p.Move = &metadata.Move{From: p.Wanted(), To: change.To}
			moves[i] = describeMove(state, change.Group, p)
		}
		return plan, nil
	})
	if err != nil {
		return nil, err
	}
	return moves, nil
}

func describeMove(state *metadata.State, group types.RaftGroup, p metadata.Partition) admin.Move {
	return admin.Move{
		Topic: state.TopicBySerial(group.Topic()).Name, Partition: group.Partition(), From: p.Move.From, To: p.Move.To,
		Adding: append([]types.NodeID{}, p.Adding()...), Removing: append([]types.NodeID{}, p.Removing()...), Phase: admin.MovePlanned,
	}
}

// Moves returns the moves that are under way, as their replicas see them. It needs no quorum.
func (c *Cluster) Moves(ctx context.Context) ([]admin.Move, error) {
	state := c.State()
	var moving []types.RaftGroup
	for group, p := range state.Partitions() {
		if p.Move != nil {
			moving = append(moving, group)
		}
	}
	all, _ := c.survey(ctx, state, moving) // a node that does not answer shows in its moves
	moves := make([]admin.Move, len(moving))
	for i, group := range moving {
		p, _ := state.Partition(group)
		moves[i] = describeMove(state, group, p)
		c.addProgress(&moves[i], all[group])
	}
	return moves, ctx.Err()
}

func (c *Cluster) addProgress(move *admin.Move, ws witnesses) {
	leader, ok := ws.leader()
	if !ok {
		move.Phase, move.Reason = admin.MoveBlocked, "the partition has no leader"
		return
	}
	copied := true
	for _, id := range move.Adding {
		move.TotalBytes += leader.Size
		if slices.Contains(leader.Voters, ws[id].Member) {
			move.CopiedBytes += leader.Size // replicas are trimmed and compacted each in its own time
		} else {
			move.CopiedBytes, copied = move.CopiedBytes+min(ws[id].Size, leader.Size), false
		}
	}
	step := notSteered
	if leader.Step != nil {
		step = *leader.Step
	}
	id := step.Member.Node
	learner, running := ws[id]
	unreadable := leader.unreadableFrom(learner.LogEndOffset)
	switch waits := step.Action == raftgroup.Blocked || step.Action == raftgroup.Copy; {
	case waits && !c.isUp(id):
		move.Phase, move.Reason = admin.MoveBlocked, fmt.Sprintf("node %d is down", id)
	case waits && !running:
		move.Phase, move.Reason = admin.MoveBlocked, fmt.Sprintf("the replica on node %d is offline", id)
	case (step.Action == raftgroup.Copy || step.Action == raftgroup.Held) && len(unreadable) > 0:
		move.Phase, move.Reason = admin.MoveBlocked, explainUnreadable(move, unreadable)
	case (waits || step.Action == raftgroup.Held) && (c.takesNoCopy(id) || learner.Cramped):
		move.Phase, move.Reason = admin.MoveBlocked, fmt.Sprintf("node %d has no room", id)
	case step.Action == raftgroup.Blocked:
		move.Phase, move.Reason = admin.MoveBlocked, fmt.Sprintf("node %d is not in sync", id)
	case step.Action == raftgroup.Abdicate && !leader.canHandOverTo(move.To):
		move.Phase, move.Reason = admin.MoveBlocked, c.explainNoSuccessor(move.To, ws)
	case copied:
		move.Phase = admin.MoveSwitching
	case step.Action == raftgroup.Held:
		move.Phase = admin.MoveQueued
	default:
		move.Phase = admin.MoveCopying
	}
}

// resetReplica has this node's replica of a partition replaced by an empty one of a new generation.
// The slot's files are kept until that one votes. It refuses unless the partition can do without it.
func (c *Cluster) resetReplica(ctx context.Context, s *slot) error {
	state, group, self := c.State(), s.label.Group(), c.replicas.member(s.label)
	if fateOf(state, group, self) != stays {
		return nil
	}
	if all, _ := c.survey(ctx, state, []types.RaftGroup{group}); !all[group].canSpare(self.Node) {
		return metadata.Refuse(metadata.ErrUnsafe, "the other replicas of %s have no leader and majority to rebuild this one from", s.label.Name())
	}
	ctx, cancel := context.WithTimeout(ctx, maxChangeTime)
	defer cancel()
	o, err := c.forward(ctx, metadata.Command{ResetReplica: &metadata.ResetReplica{Group: group, Member: self}})
	if o.Refusal != nil {
		return o.Refusal
	}
	return err
}
