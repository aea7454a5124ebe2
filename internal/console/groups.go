package console

import (
	"cmp"
	"context"
	"maps"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/monitor"
	"highwater/internal/types"
)

type groupsAnswer struct {
	source
	Groups list[groupRow] `json:"groups"`
}

type groupRow struct {
	Group       string   `json:"group"`
	State       string   `json:"state"`
	MemberCount int      `json:"member_count"`
	Topics      []string `json:"topics"`
	// The lag is null if it takes in a topic that is hidden from the viewer.
	LagRecords *int64        `json:"lag_records"`
	LagSeconds *float64      `json:"lag_seconds"`
	Alerts     []admin.Alert `json:"alerts"`
}

func (n *Node) groupRow(g *groupView) groupRow {
	row := groupRow{Group: g.Name, State: g.State, MemberCount: g.Members, Topics: orEmpty(g.Topics), Alerts: n.alerts(g.Alerts)}
	if total := lagOf(g.Lag); !g.partial {
		row.LagRecords, row.LagSeconds = &total.Records, &total.Seconds
	}
	return row
}

func (n *Node) groups(ctx context.Context, r *request) (any, error) {
	matches, by, page := r.filter(), r.order("trouble", "name", "lag"), r.paging("", 50)
	if err := r.finish(); err != nil {
		return nil, err
	}
	all, err := n.Monitor.Groups(ctx)
	if err != nil {
		return nil, err
	}
	visible := each(without(all.Groups, func(g monitor.GroupSummary) bool { return r.viewer.hidesGroup(g.Name) }), r.viewer.summary)
	orders := map[string]func(a, b *groupView) int{
		"trouble": func(a, b *groupView) int { return len(b.Alerts) - len(a.Alerts) },
		"lag":     func(a, b *groupView) int { return cmp.Compare(b.Lag.Records, a.Lag.Records) },
	}
	keep := func(g *groupView) bool { return matches(g.Name) || matches(g.Topics...) }
	return groupsAnswer{n.source(all.Gathered), pageOf(visible, page, keep, orders[by], n.groupRow)}, nil
}

type groupAnswer struct {
	source
	groupRow
	Coordinator  *types.NodeID   `json:"coordinator"`
	ProtocolType string          `json:"protocol_type"`
	Protocol     string          `json:"protocol"`
	Members      list[memberRow] `json:"members"`
	Offsets      list[offsetRow] `json:"offsets"`
	History      []lagPoint      `json:"history"`
	Commands     []command       `json:"commands"`
}

type memberRow struct {
	ConsumerID string                         `json:"consumer_id"`
	InstanceID string                         `json:"instance_id"`
	ClientID   string                         `json:"client_id"`
	Host       string                         `json:"host"`
	Assigned   map[string][]types.PartitionID `json:"assigned"`
}

type offsetRow struct {
	Topic     string            `json:"topic"`
	Partition types.PartitionID `json:"partition"`
	marks
	Committed types.Offset `json:"committed_offset"`
	lag
	ConsumerID string `json:"consumer_id"`
	ClientID   string `json:"client_id"`
}

type lagPoint struct {
	Time int64 `json:"time"`
	lag
}

// group takes the name as a parameter, since a path cannot hold every one, such as "..".
func (n *Node) group(ctx context.Context, r *request) (any, error) {
	name, matches, by := r.text("name"), r.filter(), r.order("number", "lag")
	page, memberPage := r.paging("", 50), r.paging("member_", 20)
	if name == "" {
		r.refuse("the parameter name must say which group")
	}
	if err := r.finishNeeding(access.Describe, access.Group(name)); err != nil {
		return nil, err
	}
	g, err := n.Monitor.Group(ctx, name)
	if err != nil {
		return nil, err
	}
	summary, history := r.viewer.summary(g.GroupSummary), g.History
	if summary.partial {
		history = nil
	}
	offsets := without(g.Offsets, func(o monitor.GroupOffset) bool { return r.viewer.hidesTopic(o.Topic) })
	clients := map[string]string{}
	for _, m := range g.MemberList {
		clients[m.ID] = m.ClientID
	}
	orders := map[string]func(a, b *monitor.GroupOffset) int{
		"lag": func(a, b *monitor.GroupOffset) int { return cmp.Compare(b.Lag.Records, a.Lag.Records) },
	}
	keep := func(o *monitor.GroupOffset) bool { return matches(o.Topic, clients[o.Member]) }
	return groupAnswer{
		source: n.source(g.Gathered), groupRow: n.groupRow(&summary),
		Coordinator: known(g.Coordinator), ProtocolType: g.ProtocolType, Protocol: g.Protocol,
		Members: pageOf(g.MemberList, memberPage, func(*monitor.Member) bool { return true }, nil, r.viewer.memberRow),
		Offsets: pageOf(offsets, page, keep, orders[by], func(o *monitor.GroupOffset) offsetRow {
			return offsetRow{o.Topic, o.Partition, marksOf(o.Marks), o.Committed, lagOf(o.Lag), o.Member, clients[o.Member]}
		}),
		History:  each(history, func(p monitor.LagPoint) lagPoint { return lagPoint{p.At.UnixMilli(), lagOf(p.Lag)} }),
		Commands: n.groupCommands(&summary.GroupSummary),
	}, nil
}

func (v viewer) memberRow(m *monitor.Member) memberRow {
	row := memberRow{m.ID, m.InstanceID, m.ClientID, m.Host, map[string][]types.PartitionID{}}
	maps.Copy(row.Assigned, m.Assigned)
	maps.DeleteFunc(row.Assigned, func(topic string, partitions []types.PartitionID) bool {
		return len(partitions) == 0 || v.hidesTopic(topic)
	})
	return row
}
