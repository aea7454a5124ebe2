package console

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"slices"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/monitor"
	"highwater/internal/types"
)

// Any number of groups may read a topic, so an answer names only those that are furthest behind.
const (
	maxGroupsOfPartition = 6
	maxGroupsOfTopic     = 100
)

type topicAnswer struct {
	source
	Topic     string            `json:"topic"`
	Settings  map[string]string `json:"settings"`
	Records   int64             `json:"records"`
	SizeBytes int64             `json:"size_bytes"`
	// States has the first letter of each partition's state.
	States     string             `json:"states"`
	Nodes      []types.NodeID     `json:"nodes"`
	Partitions list[partitionRow] `json:"partitions"`
	Groups     []reader           `json:"groups"`
	MoreGroups int                `json:"more_groups"`
	Alerts     []admin.Alert      `json:"alerts"`
	Rate       rate               `json:"rate"`
	History    []ratePoint        `json:"history"`
	Commands   []command          `json:"commands"`
}

type partitionRow struct {
	Partition types.PartitionID `json:"partition"`
	State     string            `json:"state"`
	Leader    *types.NodeID     `json:"leader"`
	Epoch     types.LeaderEpoch `json:"leader_epoch"`
	marks
	Rate       rate           `json:"rate"`
	Replicas   []replicaRow   `json:"replicas"`
	Groups     []positionRow  `json:"groups"`
	MoreGroups int            `json:"more_groups"`
	MovingTo   []types.NodeID `json:"moving_to"`
}

type replicaRow struct {
	ID     types.NodeID `json:"id"`
	Role   admin.Role   `json:"role"`
	InSync bool         `json:"in_sync"`
	marks
	SizeBytes int64  `json:"size_bytes"`
	Problem   string `json:"problem"`
}

// reader is a group's lag in a topic, or in one partition.
type reader struct {
	Group string `json:"group"`
	lag
	Alerted bool `json:"alerted"`
}

type positionRow struct {
	reader
	Committed types.Offset `json:"committed_offset"`
}

// state is a partition's condition. The gravest comes first.
type state int

const (
	leaderless state = iota
	underReplicated
	alerted
	moving
	healthy
)

func (s state) String() string {
	return [...]string{"leaderless", "under_replicated", "alerted", "moving", "healthy"}[s]
}

// topicView is a topic with what its alerts say of each partition and group.
type topicView struct {
	*monitor.Topic
	states        map[types.PartitionID]state
	alertedGroups map[string]bool
}

func viewOf(t *monitor.Topic) topicView {
	v := topicView{t, make(map[types.PartitionID]state, len(t.Partitions)), map[string]bool{}}
	named := map[types.PartitionID]bool{}
	for _, a := range t.Alerts {
		v.alertedGroups[a.Group] = true
		for _, p := range a.Places {
			if p.Topic == t.Name {
				named[p.Partition], v.alertedGroups[p.Group] = true, true
			}
		}
	}
	for i := range t.Partitions {
		p := &t.Partitions[i]
		v.states[p.ID] = stateOf(p, named[p.ID])
	}
	return v
}

func stateOf(p *monitor.Partition, named bool) state {
	lacking := func(r monitor.Replica) bool {
		arriving := r.Role == admin.RoleLearner && slices.Contains(p.MovingTo, r.Node)
		return r.Problem != "" || r.Role == admin.RoleUnknown || !r.InSync && !arriving
	}
	switch {
	case p.Leader == types.NoNode:
		return leaderless
	case slices.ContainsFunc(p.Replicas, lacking):
		return underReplicated
	case named:
		return alerted
	case len(p.MovingTo) > 0:
		return moving
	}
	return healthy
}

func (n *Node) topic(ctx context.Context, r *request) (any, error) {
	chosen, node, group := r.partitions(), optional[types.NodeID](r, "node"), r.text("group")
	by, page := r.order("trouble", "number", "lag", "rate"), r.paging("", 20)
	if err := r.finishNeeding(access.Describe, access.Topic(r.topic)); err != nil {
		return nil, err
	}
	t, err := n.Monitor.Topic(ctx, r.topic)
	if err != nil {
		return nil, err
	}
	v := viewOf(r.viewer.topic(t))
	a := v.totals()
	a.Settings, a.Alerts = r.viewer.settings(t), n.alerts(v.Alerts)
	ids := pageOf(v.Partitions, page, func(p *monitor.Partition) bool {
		return chosen.has(p.ID) && (node == nil || slices.ContainsFunc(p.Replicas, func(r monitor.Replica) bool { return r.Node == *node }))
	}, v.order(by, group), func(p *monitor.Partition) types.PartitionID { return p.ID })
	fresh, err := n.Monitor.Refresh(ctx, t, ids.Rows)
	if err != nil {
		return nil, err
	}
	if fresh != t {
		v = viewOf(r.viewer.topic(fresh))
	}
	var last *monitor.Partition
	a.source, a.Partitions.paging = n.source(fresh.Gathered), ids.paging
	a.Partitions.Rows = each(ids.Rows, func(id types.PartitionID) partitionRow {
		last = &v.Partitions[slices.IndexFunc(v.Partitions, func(p monitor.Partition) bool { return p.ID == id })]
		return v.row(last, group)
	})
	if a.Partitions.Matched == 1 {
		a.Commands = n.partitionCommands(t.Name, last)
	}
	a.Commands = append(a.Commands, n.topicCommands(t)...)
	return a, nil
}

// totals returns what no filter changes.
func (v topicView) totals() topicAnswer {
	a := topicAnswer{Topic: v.Name, Rate: rateOf(v.Rate), History: each(v.History, ratePointOf)}
	states, nodes, lags := make([]byte, len(v.Partitions)), map[types.NodeID]bool{}, map[string]monitor.Lag{}
	for i, p := range v.Partitions {
		states[i] = v.states[p.ID].String()[0]
		a.Records += int64(p.HighWatermark - p.LogStart)
		for _, r := range p.Replicas {
			if nodes[r.Node] = true; r.Node == p.Leader {
				a.SizeBytes += r.SizeBytes
			}
		}
		for _, g := range p.Groups {
			sum := lags[g.Group]
			lags[g.Group] = monitor.Lag{Records: sum.Records + g.Lag.Records, Time: max(sum.Time, g.Lag.Time)}
		}
	}
	var all []monitor.Position
	for group, lag := range lags {
		all = append(all, monitor.Position{Group: group, Lag: lag})
	}
	a.States, a.Nodes = string(states), orEmpty(slices.Sorted(maps.Keys(nodes)))
	a.Groups = each(v.furthestBehind(all, maxGroupsOfTopic), v.reader)
	a.MoreGroups = len(all) - len(a.Groups)
	return a
}

func (v topicView) order(by, group string) func(a, b *monitor.Partition) int {
	switch by {
	case "trouble":
		return func(a, b *monitor.Partition) int { return cmp.Compare(v.states[a.ID], v.states[b.ID]) }
	case "rate":
		return func(a, b *monitor.Partition) int { return cmp.Compare(b.Rate.RecordsIn, a.Rate.RecordsIn) }
	case "lag":
		worst := map[types.PartitionID]int64{}
		for _, p := range v.Partitions {
			for _, g := range p.Groups {
				if group == "" || g.Group == group {
					worst[p.ID] = max(worst[p.ID], g.Lag.Records)
				}
			}
		}
		return func(a, b *monitor.Partition) int { return cmp.Compare(worst[b.ID], worst[a.ID]) }
	}
	return nil
}

// row describes a partition, with one group's position or with all.
func (v topicView) row(p *monitor.Partition, group string) partitionRow {
	groups := slices.DeleteFunc(slices.Clone(p.Groups), func(g monitor.Position) bool { return group != "" && g.Group != group })
	shown := v.furthestBehind(groups, maxGroupsOfPartition)
	return partitionRow{
		Partition: p.ID, State: v.states[p.ID].String(), Leader: known(p.Leader), Epoch: p.Epoch, marks: marksOf(p.Marks), Rate: rateOf(p.Rate),
		Replicas: each(p.Replicas, func(r monitor.Replica) replicaRow {
			return replicaRow{r.Node, r.Role, r.InSync, marksOf(r.Marks), r.SizeBytes, r.Problem}
		}),
		Groups:     each(shown, func(g monitor.Position) positionRow { return positionRow{v.reader(g), g.Committed} }),
		MoreGroups: len(groups) - len(shown), MovingTo: orEmpty(p.MovingTo),
	}
}

func (v topicView) reader(g monitor.Position) reader {
	return reader{g.Group, lagOf(g.Lag), v.alertedGroups[g.Group]}
}

// furthestBehind reorders groups, and returns the worst few by name. It compares lags roughly, so
// that the choice does not change with every commit.
func (v topicView) furthestBehind(groups []monitor.Position, most int) []monitor.Position {
	rank := func(g monitor.Position) int {
		if v.alertedGroups[g.Group] {
			return 64
		}
		return bits.Len64(uint64(g.Lag.Records)) / 4
	}
	byName := func(a, b monitor.Position) int { return cmp.Compare(a.Group, b.Group) }
	if len(groups) > most {
		slices.SortFunc(groups, func(a, b monitor.Position) int { return cmp.Or(rank(b)-rank(a), byName(a, b)) })
		groups = groups[:most]
	}
	slices.SortFunc(groups, byName)
	return groups
}
