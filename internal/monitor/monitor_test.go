package monitor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/consumer"
	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/batch/batchtest"
	"highwater/internal/cluster"
	"highwater/internal/coordination"
	"highwater/internal/datadir"
	"highwater/internal/diskspace"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/partition"
)

// lone is a real cluster of one node, in this process, with the topic orders.
type lone struct {
	*cluster.Cluster
	t        testing.TB
	settings settings.Node
}

func startLone(t testing.TB, partitions int) lone {
	s, logger := settings.DefaultNode(), hclog.NewNullLogger()
	s.Monitor.DiskFreeRatio = 0
	dir, err := datadir.Open(t.TempDir(), 1)
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	dir.Logger = logger
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	c, err := cluster.Start(t.Context(), cluster.Config{
		Dir: dir, Listener: listener, Address: listener.Addr().String(), PeerAddress: listener.Addr().String(),
		Disk: diskspace.Watch(dir.Path, 0, logger), Settings: s, Logger: logger,
	})
	must(t, err)
	t.Cleanup(c.Close)
	_, err = c.CreateTopic(t.Context(), cluster.TopicSpec{Name: "orders", Partitions: partitions, ReplicationFactor: 1}, false)
	must(t, err)
	testcluster.Eventually(t, "leaders", func() error {
		if d := c.Describe(); d.Leaderless > 0 || d.Partitions == 0 {
			return fmt.Errorf("%d have none", d.Leaderless)
		}
		return nil
	})
	return lone{c, t, s}
}

func (l lone) monitor() *Monitor {
	logger := hclog.NewNullLogger()
	return New(l.Cluster, consumer.New(coordination.NewHost(l.Cluster, logger), l.settings), l.settings, nil, logger)
}

// write gives a partition three records, of which the group has read one.
func (l lone) write(p types.PartitionID, group string) {
	r, err := l.Replica("orders", p)
	must(l.t, err)
	_, err = r.Append(l.t.Context(), batchtest.Build(batchtest.Spec{Values: []string{"a", "b", "c"}}), partition.AcksAll)
	must(l.t, err)
	lead, err := r.Lead()
	must(l.t, err)
	w, err := lead.Propose(l.t.Context(), fsm.CommitOffset{Group: group, Fence: fsm.Fence{Term: 1, Sequence: 1}, Committed: fsm.Committed{Offset: 1}})
	must(l.t, err)
	_, err = w.Wait(l.t.Context())
	must(l.t, err)
}

func TestViewsAndAlertsOfARealNode(t *testing.T) {
	const group = "not \xff UTF-8"
	l := startLone(t, 2)
	l.settings.Monitor.Interval, l.settings.Monitor.ClearAfter = 10*time.Millisecond, 0
	m := l.monitor()
	m.sampler.sweep()
	l.write(1, group)
	must(t, l.AlterTopic(t.Context(), "orders", cluster.SettingsChange{Set: map[string]string{"alert.consumer.window.ms": "50"}}, false))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { m.Run(ctx) })

	testcluster.Eventually(t, "the group's alert and history", func() error {
		g, err := m.Group(ctx, group)
		if must(t, err); len(g.Alerts) != 1 || len(g.History) == 0 || g.History[len(g.History)-1].Records != 2 {
			return fmt.Errorf("%+v", g)
		}
		if g.Lag.Records != 2 || g.Lag.Time < 50*time.Millisecond || len(g.Offsets) != 1 || g.Offsets[0].Partition != 1 {
			t.Fatalf("%+v", g)
		}
		return nil
	})
	topic, err := m.Topic(ctx, "orders")
	must(t, err)
	if p := topic.Partitions[1]; p.Leader != 1 || p.Marks != (Marks{0, 3, 3, 3}) || !p.Replicas[0].InSync || p.Groups[0].Committed != 1 || len(topic.Alerts) != 1 {
		t.Errorf("%+v", topic)
	}
	o, err := m.Overview(ctx)
	must(t, err)
	if o.Topics[0].Records != 3 || o.Nodes[0].Space.TotalBytes == 0 || len(o.Silent) > 0 || len(o.History) == 0 {
		t.Errorf("%+v", o)
	}
	groups, err := m.Groups(ctx)
	if must(t, err); len(groups.Groups) != 1 || groups.Groups[0].Name != group || !slices.Equal(groups.Groups[0].Topics, []string{"orders"}) {
		t.Errorf("%+v", groups)
	}
	_, noTopic := m.Topic(ctx, "odrers")
	if _, noGroup := m.Group(ctx, "nobody"); !errors.Is(noTopic, metadata.ErrUnknownTopic) || !errors.Is(noGroup, consumer.ErrGroupNotFound) {
		t.Errorf("got %v and %v", noTopic, noGroup)
	}
	local := m.Local()
	if !local.Keeper || len(local.Replicas) != 2 || local.Replicas[1].BytesIn == 0 {
		t.Errorf("%+v", local)
	}

	stop()
	running.Wait()
	if m.sampler.rates["orders"].blank() {
		t.Error("the records left no trace in the history")
	}
	if again := l.monitor().Local().Alerts; len(again) != 1 || again[0].ID != local.Alerts[0].ID || again[0].Subject != local.Alerts[0].Subject {
		t.Errorf("after a restart: %+v", again)
	}
}

func TestAPartitionIsShownAsItsLatestLeaderSeesIt(t *testing.T) {
	deposed := LocalReplica{Role: admin.RoleLeader, Term: 1, Marks: Marks{0, 4, 4, 9}}
	leader := LocalReplica{Role: admin.RoleLeader, Term: 2, Marks: Marks{0, 7, 7, 8}, InSync: []types.NodeID{2}, Followers: []Follower{{1, 4}, {3, 5}}}
	placed := metadata.Partition{Replicas: []types.NodeID{4, 3, 2, 1}}
	got := assemblePartition(0, placed, map[types.NodeID]part{1: {Replicas: []LocalReplica{deposed}}, 2: {Replicas: []LocalReplica{leader}}, 4: {}})
	want := Partition{Leader: 2, Epoch: 2, Marks: leader.Marks, Replicas: []Replica{
		{Node: 1, Role: admin.RoleLeader, Marks: deposed.Marks},
		{Node: 2, Role: admin.RoleLeader, InSync: true, Marks: leader.Marks},
		{Node: 3, Role: admin.RoleUnknown, Marks: Marks{-1, -1, -1, 5}},
		{Node: 4, Role: admin.RoleOffline, Marks: noMarks},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestALargeTopicIsSharedForLongerButItsChosenPartitionsAreFresh(t *testing.T) {
	l := startLone(t, 3)
	m := l.monitor()
	m.cache.life = time.Hour
	if small, large := m.cache.lifeOf(3), m.cache.lifeOf(10_000_000); small != m.cache.life || large <= small {
		t.Fatalf("a small topic is shared for %v, and a large one for %v", small, large)
	}
	old, err := m.Topic(t.Context(), "orders")
	must(t, err)
	l.write(2, "billing")
	stale := *old
	stale.At = old.At.Add(-m.cache.life)
	fresh, err := m.Refresh(t.Context(), &stale, []types.PartitionID{2, 0})
	must(t, err)
	if p := fresh.Partitions; len(p) != 2 || p[0].ID != 0 || p[1].ID != 2 || p[1].HighWatermark <= old.Partitions[2].HighWatermark {
		t.Fatalf("got %+v, want partitions 0 and 2, with the record in 2", p)
	}
}

func TestHistoriesAreBounded(t *testing.T) {
	h, now := histories[Lag]{}, dawn
	add := func(values map[string]Lag) {
		now = now.Add(time.Second)
		h.add(now.Add(-time.Second), now, now.Add(-historyPoints*time.Second), values)
	}
	for i := range int64(1000) {
		add(map[string]Lag{"busy": {Records: i}, "steady": {Records: 7}, "idle": {}})
	}
	values := h["busy"].sample(now, grid{Step: time.Second})
	if len(h) != 2 || len(h["busy"]) > historyPoints+1 || len(h["steady"]) != 1 || values[0].Records != 820 || values[historyPoints-1].Records != 999 {
		t.Errorf("got %v", h)
	}
	for range historyPoints + 2 {
		add(nil)
	}
	if len(h) > 0 {
		t.Errorf("%d are left", len(h))
	}
}

func TestTheManualExplainsEveryAlert(t *testing.T) {
	page, err := os.ReadFile("../../docs/alerts.md")
	must(t, err)
	for _, kind := range admin.AlertKinds {
		if !strings.Contains(string(page), "\n### `"+string(kind)+"`\n") {
			t.Errorf("it has no section on %s", kind)
		}
		path, _, _ := strings.Cut(describe(finding{Key: alertKey{Kind: kind}}, nil).Runbook, "#")
		if _, err := os.Stat("../../" + path); err != nil {
			t.Errorf("the runbook of %s: %v", kind, err)
		}
	}
}

// BenchmarkIdle measures a node that leads 3,000 idle partitions, each with a group that is behind
// in the rows that say so. It sweeps them once in 6 s.
func BenchmarkIdle(b *testing.B) {
	const partitions = 3000
	l := startLone(b, partitions)
	m := l.monitor()
	m.cache.life = 0
	measure := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for f(); b.Loop(); {
				f()
			}
		})
	}
	measure("sweep", func() { m.sampler.sweep() })
	measure("census", func() { m.census.take(time.Now(), l) })
	for p := range types.PartitionID(partitions) {
		l.write(p, "billing")
	}
	measure("sweep-behind", func() { m.sampler.sweep() })
	measure("local-behind", func() { m.Local() })
	measure("topic-behind", func() {
		body, err := encode(m.part(question{View: topicView, Name: "orders"}))
		must(b, err)
		p, err := decode[part](body)
		must(b, err)
		assembleTopic(l.State().Topic("orders"), question{}, gathering{parts: map[types.NodeID]part{1: p}}, nil)
	})
	measure("poll", func() {
		_, err := callPoll.ask(b.Context(), l.Cluster, 1, poll{From: 1, Claim: true})
		must(b, err)
	})
}
