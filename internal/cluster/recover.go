package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/types"
)

// termGap puts a revived partition's term, which clients know as its leader epoch, above any that
// the lost replicas can have reached.
const termGap = 100_000

// Recover brings back partitions that have lost their majority for good, each from its most
// complete copy. Without args.Confirm it only says what may be lost.
func (c *Cluster) Recover(ctx context.Context, args admin.RecoverArgs) (admin.RecoverPlan, error) {
	// Nodes that have yet to act on the latest placement would pass for ones without a copy.
	at := c.metadata.current.Load()
	c.settleAll(ctx, settleRequest{Index: at.Index})
	state := at.state
	groups, err := selectPartitions(state, args)
	if err != nil {
		return admin.RecoverPlan{}, err
	}
	all, err := c.survey(ctx, state, groups)
	if err != nil {
		return admin.RecoverPlan{}, err
	}
	plan := admin.RecoverPlan{Partitions: []admin.Recovery{}}
	var revive []metadata.Revive
	for _, group := range groups {
		if err := checkLostMajority(state.Name(group), all[group]); err != nil {
			if args.Partition != nil {
				return admin.RecoverPlan{}, err
			}
			continue
		}
		recovery, command := c.planRevival(state, group, all[group])
		if recovery.Done = args.Confirm && (args.AllowEmpty || !command.Empty); recovery.Done {
			revive = append(revive, command)
		}
		plan.Partitions = append(plan.Partitions, recovery)
	}
	if len(revive) == 0 {
		return plan, nil
	}
	_, err = c.change(ctx, false, func(*metadata.State) (metadata.Command, error) { return metadata.Command{Revive: revive}, nil })
	if errors.Is(err, ErrNoController) {
		err = fmt.Errorf("%w; if they are lost for good, first run `highwater-node recover` on a stopped survivor", err)
	}
	if err != nil {
		return admin.RecoverPlan{}, err
	}
	for _, r := range plan.Partitions {
		if r.Done {
			c.logger.Warn("recovered a partition that had lost its majority", "topic", r.Topic, "partition", r.Partition, "survivor", r.Survivor, "risk", r.Risk)
		}
	}
	return plan, nil
}

func selectPartitions(state *metadata.State, args admin.RecoverArgs) (groups []types.RaftGroup, err error) {
	var only *metadata.Topic
	if args.Topic != "" || args.Partition != nil {
		i := slices.IndexFunc(state.AllTopics(), func(t *metadata.Topic) bool { return t.Name == args.Topic })
		if i < 0 {
			return nil, metadata.UnknownTopic(args.Topic)
		}
		if only = state.AllTopics()[i]; args.Partition != nil && !only.Has(*args.Partition) {
			return nil, metadata.UnknownPartition(only, *args.Partition)
		}
	}
	for group := range state.Partitions() {
		if (only == nil || group.Topic() == only.Serial) && (args.Partition == nil || group.Partition() == *args.Partition) {
			groups = append(groups, group)
		}
	}
	return groups, nil
}

// mostComplete returns the copy that would win an election, and of equals an undamaged one.
func (ws witnesses) mostComplete() (witness, bool) {
	var best witness
	for _, id := range slices.Sorted(maps.Keys(ws)) {
		w := ws[id]
		order := cmp.Or(cmp.Compare(w.LastTerm, best.LastTerm), cmp.Compare(w.LastIndex, best.LastIndex))
		if order > 0 || order == 0 && best.Damaged && !w.Damaged {
			best = w
		}
	}
	return best, best.LastIndex > 0
}

// checkLostMajority refuses a partition that has a leader, or is about to elect one.
func checkLostMajority(name string, ws witnesses) error {
	for _, w := range ws {
		if w.Leader != types.NoNode { // even one that this node cannot reach
			return metadata.Refuse(metadata.ErrUnsafe, "%s needs no recovery: node %d leads it", name, w.Leader)
		}
	}
	best, _ := ws.mostComplete()
	running := 0
	for _, m := range best.Voters {
		if ws[m.Node].Member == m {
			running++
		}
	}
	if running > len(best.Voters)/2 && slices.Contains(best.Voters, best.Member) {
		return metadata.Refuse(metadata.ErrUnsafe, "%s needs no recovery: %d of its %d voters are running, and will elect a leader", name, running, len(best.Voters))
	}
	return nil
}

func (c *Cluster) planRevival(state *metadata.State, group types.RaftGroup, ws witnesses) (admin.Recovery, metadata.Revive) {
	t := state.TopicBySerial(group.Topic())
	p := t.Partitions[group.Partition()]
	recovery := admin.Recovery{Topic: t.Name, Partition: group.Partition(), Survivor: types.NoNode, Lost: []types.NodeID{}}
	term := max(t.FirstTerm, types.Term(max(0, c.Leadership(t, group.Partition()).Epoch)))
	if p.Revival != nil {
		term = max(term, p.Revival.Term)
	}
	for _, id := range p.Replicas {
		if term = max(term, ws[id].Term); ws[id].LastIndex == 0 {
			recovery.Lost = append(recovery.Lost, id)
		}
	}
	command := metadata.Revive{Group: group, Epoch: p.Epoch, Term: term + termGap}
	best, survives := ws.mostComplete()
	if survives {
		recovery.Survivor, recovery.LogEndOffset, command.Founder = best.Member.Node, best.LogEndOffset, best.Member.Node
	} else {
		command.Founder, command.Empty = c.newHome(state, group, p), true
	}
	recovery.Risk = risk(t.Internal(), best, survives)
	return recovery, command
}

// newHome chooses where a partition without a copy starts again: where it was, if it can.
func (c *Cluster) newHome(state *metadata.State, group types.RaftGroup, p metadata.Partition) types.NodeID {
	if i := slices.IndexFunc(p.Wanted(), c.isUp); i >= 0 {
		return p.Wanted()[i]
	}
	open := slices.DeleteFunc(slices.Clone(state.Nodes()), func(n metadata.Node) bool { return n.Status != metadata.Active || !c.isUp(n.ID) })
	if len(open) == 0 {
		return c.Self()
	}
	return open[(int(group.Topic())+int(group.Partition()))%len(open)].ID
}

func risk(internal bool, best witness, survives bool) string {
	var words string
	switch {
	case internal && survives:
		words = "its consumer groups may have to rebalance; their offsets are not kept here"
	case internal:
		words = "no copy is left: its consumer groups have to join again; their offsets are not kept here"
	case survives:
		words = fmt.Sprintf("records from offset %d on and the latest offset commits are lost, if the lost replicas had any, "+
			"even acknowledged ones; those offsets will be used again", best.LogEndOffset)
	default:
		words = "no copy is left: all its records and committed offsets are lost, and it starts again at offset 0"
	}
	if best.Damaged {
		words += "; the survivor has found damage in its log"
	}
	return words
}
