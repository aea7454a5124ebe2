package console

import (
	"cmp"
	"context"

	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/monitor"
	"highwater/internal/types"
)

type overviewAnswer struct {
	source
	ClusterID       string        `json:"cluster_id"`
	Controller      *types.NodeID `json:"controller"`
	Topics          int           `json:"topics"`
	Partitions      int           `json:"partitions"`
	Internal        int           `json:"internal_partitions"`
	Leaderless      int           `json:"leaderless_partitions"`
	UnderReplicated int           `json:"under_replicated_partitions"`
	Moves           int           `json:"moves"`
	Nodes           []nodeRow     `json:"nodes"`
	Alerts          []admin.Alert `json:"alerts"`
	Rate            rate          `json:"rate"`
	History         []ratePoint   `json:"history"`
	Commands        []command     `json:"commands"`
}

type nodeRow struct {
	admin.NodeStatus
	FreeBytes int64 `json:"disk_free_bytes"`
	SizeBytes int64 `json:"disk_size_bytes"`
	Rate      rate  `json:"rate"`
}

func (n *Node) overview(ctx context.Context, r *request) (any, error) {
	if err := r.finishNeeding(access.Describe, access.Cluster()); err != nil {
		return nil, err
	}
	o, err := n.Monitor.Overview(ctx)
	if err != nil {
		return nil, err
	}
	c := o.Cluster
	return overviewAnswer{
		source: n.source(o.Gathered), ClusterID: c.ClusterID, Controller: known(c.Controller),
		Topics: c.Topics, Partitions: c.Partitions, Internal: c.InternalPartitions,
		Leaderless: c.Leaderless, UnderReplicated: c.UnderReplicated, Moves: c.Moves,
		Nodes: each(o.Nodes, func(m monitor.Node) nodeRow {
			return nodeRow{m.NodeStatus, m.Space.FreeBytes, m.Space.TotalBytes, rateOf(m.Rate)}
		}),
		Alerts: n.alerts(r.viewer.clusterAlerts(o.Alerts)), Rate: rateOf(o.Rate), History: each(o.History, ratePointOf), Commands: n.clusterCommands(o.Nodes),
	}, nil
}

type topicsAnswer struct {
	source
	Topics   list[topicRow] `json:"topics"`
	Commands []command      `json:"commands"`
}

type topicRow struct {
	Topic             string `json:"topic"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
	Leaderless        int    `json:"leaderless_partitions"`
	UnderReplicated   int    `json:"under_replicated_partitions"`
	AlertCount        int    `json:"alert_count"`
	Records           int64  `json:"records"`
	SizeBytes         int64  `json:"size_bytes"`
	Rate              rate   `json:"rate"`
}

func (n *Node) topics(ctx context.Context, r *request) (any, error) {
	matches, by, page := r.filter(), r.order("trouble", "name", "size", "rate"), r.paging("", 50)
	if err := r.finish(); err != nil {
		return nil, err
	}
	o, err := n.Monitor.Overview(ctx)
	if err != nil {
		return nil, err
	}
	alerts := map[string]int{}
	for _, a := range r.viewer.alerts(o.Alerts) {
		topics := map[string]bool{a.Topic: true}
		for _, p := range a.Places {
			topics[p.Topic] = true
		}
		for topic := range topics {
			alerts[topic]++
		}
	}
	orders := map[string]func(a, b *monitor.TopicSummary) int{
		"trouble": func(a, b *monitor.TopicSummary) int {
			return cmp.Or(b.Leaderless-a.Leaderless, b.UnderReplicated-a.UnderReplicated, alerts[b.Name]-alerts[a.Name])
		},
		"size": func(a, b *monitor.TopicSummary) int { return cmp.Compare(b.SizeBytes, a.SizeBytes) },
		"rate": func(a, b *monitor.TopicSummary) int { return cmp.Compare(b.Rate.RecordsIn, a.Rate.RecordsIn) },
	}
	visible := without(o.Topics, func(t monitor.TopicSummary) bool { return r.viewer.hidesTopic(t.Name) })
	rows := pageOf(visible, page, func(t *monitor.TopicSummary) bool { return matches(t.Name) }, orders[by], func(t *monitor.TopicSummary) topicRow {
		return topicRow{t.Name, t.Partitions, t.ReplicationFactor, t.Leaderless, t.UnderReplicated, alerts[t.Name], t.Records, t.SizeBytes, rateOf(t.Rate)}
	})
	return topicsAnswer{n.source(o.Gathered), rows, n.topicsCommands()}, nil
}
