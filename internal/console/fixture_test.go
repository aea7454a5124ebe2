package console

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"highwater/consumer"
	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/batch"
	"highwater/internal/console/search"
	"highwater/internal/monitor"
	"highwater/internal/types"
)

var (
	noon     = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	gathered = monitor.Gathered{At: noon, Silent: []types.NodeID{2}}
	traffic  = monitor.Rate{RecordsIn: 10, BytesIn: 2000, BytesOut: 4000.0004}
	history  = []monitor.RatePoint{{At: noon, Rate: traffic}}
	behind   = monitor.Lag{Records: 30, Time: 2500 * time.Millisecond}
	offsets  = monitor.Marks{LogStart: 5, LastStable: 90, HighWatermark: 100, LogEnd: 102}
	stalled  = []admin.Alert{{
		ID: "1", Kind: admin.AlertConsumerStalled, Severity: admin.Warning, Subject: admin.Subject{Node: types.NoNode, Topic: "orders", Group: "billing"},
		Worst:   admin.Place{Subject: admin.Subject{Node: types.NoNode, Topic: "orders", Group: "billing"}},
		Summary: "summary", Cause: "cause", Next: "next", Command: "command", Runbook: "runbook", FiredAt: noon,
	}}
	billing = monitor.GroupSummary{Name: "billing", State: "Stable", Members: 1, Topics: []string{"orders"}, Lag: behind, Alerts: stalled}
)

// fixture is a cluster with the topic orders and the group billing, whose node 2 is down.
type fixture struct {
	*Console
	partitions []monitor.Partition
	asked      search.Query
	search     func(context.Context) error
}

func newFixture() *fixture {
	f := &fixture{Console: New(), partitions: []monitor.Partition{{
		Leader: 1, Epoch: 3, Marks: offsets, Rate: traffic, Groups: []monitor.Position{{Group: "billing", Committed: 70, Lag: behind}},
		Replicas: []monitor.Replica{
			{Node: 1, Role: admin.RoleLeader, InSync: true, Marks: offsets, SizeBytes: 4096},
			{Node: 2, Role: admin.RoleUnknown, Marks: monitor.Marks{LogStart: -1, LastStable: -1, HighWatermark: -1, LogEnd: 80}},
		},
	}}}
	f.Attach(&Node{ID: 1, Flags: []string{"--brokers", "192.0.2.1:9092"}, Monitor: f, Search: f.step})
	return f
}

func (*fixture) Overview(context.Context) (*monitor.Overview, error) {
	return &monitor.Overview{
		Gathered: gathered, Alerts: stalled, Rate: traffic, History: history,
		Cluster: &admin.ClusterStatus{ClusterID: "id", Controller: types.NoNode, Topics: 2, Partitions: 4, UnderReplicated: 1},
		Nodes: []monitor.Node{{
			NodeStatus: admin.NodeStatus{ID: 1, Up: true, State: admin.NodeActive, Address: "192.0.2.1:9092", Replicas: 4, Leaders: 4, Disk: "ample"},
			Space:      monitor.Disk{FreeBytes: 1, TotalBytes: 2}, Rate: traffic,
		}},
		Topics: []monitor.TopicSummary{
			{Name: "audit", Partitions: 3, ReplicationFactor: 1, SizeBytes: 9000},
			{Name: "orders", Partitions: 1, ReplicationFactor: 2, UnderReplicated: 1, Records: 95, SizeBytes: 4096, Rate: traffic},
		},
	}, nil
}

func (f *fixture) Topic(_ context.Context, name string) (*monitor.Topic, error) {
	if name != "orders" {
		return nil, metadata.UnknownTopic(name)
	}
	return &monitor.Topic{
		Gathered: gathered, Name: name, Settings: map[string]string{"retention.ms": "1000"},
		Partitions: f.partitions, Alerts: stalled, Rate: traffic, History: history,
	}, nil
}

func (*fixture) Refresh(_ context.Context, t *monitor.Topic, _ []types.PartitionID) (*monitor.Topic, error) {
	return t, nil
}

func (*fixture) Groups(context.Context) (*monitor.Groups, error) {
	return &monitor.Groups{Gathered: gathered, Groups: []monitor.GroupSummary{{Name: "archive"}, billing}}, nil
}

func (*fixture) Group(_ context.Context, name string) (*monitor.Group, error) {
	if name != "billing" {
		return nil, consumer.ErrGroupNotFound
	}
	return &monitor.Group{
		Gathered: gathered, GroupSummary: billing, Coordinator: 1, ProtocolType: "consumer", Protocol: "range",
		MemberList: []monitor.Member{{ID: "m-1", ClientID: "app", Host: "/192.0.2.9", Assigned: map[string][]types.PartitionID{"orders": {0}}}},
		Offsets:    []monitor.GroupOffset{{Topic: "orders", Marks: offsets, Committed: 70, Lag: behind, Member: "m-1"}},
		History:    []monitor.LagPoint{{At: noon, Lag: behind}},
	}, nil
}

func (f *fixture) step(ctx context.Context, q search.Query) (search.Result, error) {
	if f.search != nil {
		return search.Result{}, f.search(ctx)
	}
	f.asked = q
	cursor, err := search.ParseCursor("1.0_8")
	return search.Result{
		Cursor: cursor, Remaining: 82, Undecided: 10, Partitions: 2, TopicPartitions: 2, Effort: search.Effort{ScannedRecords: 3, ScannedBytes: 9000},
		Problems: []search.Problem{{Partition: 1, Reason: "it has no leader"}},
		Records: []search.Record{{Preview: batch.Preview{
			Offset: 7, Timestamp: types.Timestamp(noon.UnixMilli()), Key: batch.Excerpt{Size: -1}, Value: batch.Excerpt{Head: []byte("<b>\xe2\x82"), Size: 8000},
			Headers: [][2]batch.Excerpt{{{}, {Head: []byte{0xff, 0}, Size: 2}}}, HeaderCount: 1,
		}}},
	}, err
}

func (f *fixture) get(target string, header ...string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	f.ServeHTTP(answer, request)
	return answer
}

func decode[T any](t *testing.T, answer *httptest.ResponseRecorder) (value T) {
	t.Helper()
	if err := json.Unmarshal(answer.Body.Bytes(), &value); err != nil {
		t.Fatalf("%v in %d %.300s", err, answer.Code, answer.Body)
	}
	return value
}
