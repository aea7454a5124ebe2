package alerts

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

const secret = "s3cr3t-t0ken"

// call is what the webhook was sent.
type call struct {
	Status string       `json:"status"`
	SentBy types.NodeID `json:"sent_by"`
	Alert  admin.Alert  `json:"alert"`
}

// receiver is a webhook that keeps its calls.
type receiver struct {
	url string

	mu    sync.Mutex // guards calls
	calls []call
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var c call
		if err := json.NewDecoder(request.Body).Decode(&c); err != nil || request.URL.Path != "/"+secret {
			t.Errorf("the webhook got %s %s: %v", request.Method, request.URL, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = append(r.calls, c)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/" + secret
	return r
}

func (r *receiver) all() []call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

func ofNode(id types.NodeID) admin.Subject { return admin.Subject{Node: id} }
func ofTopic(topic string) admin.Subject   { return ofGroup("", topic) }
func ofGroup(group, topic string) admin.Subject {
	return admin.Subject{Node: types.NoNode, Topic: topic, Group: group}
}

// await returns an alert once the webhook has had that news of it.
func (r *receiver) await(t *testing.T, status string, kind admin.AlertKind, subject admin.Subject) (alert admin.Alert) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprintf("%s %s of %+v", status, kind, subject), func() error {
		var had []string
		for _, c := range r.all() {
			if c.Status == status && c.Alert.Kind == kind && c.Alert.Subject == subject {
				alert = c.Alert
				return nil
			}
			had = append(had, c.Status+": "+c.Alert.Summary)
		}
		return fmt.Errorf("the webhook has had %q", had)
	})
	return alert
}

// health asks one node through the client, whose exit code must fit the answer.
func health(t *testing.T, c *testcluster.Cluster, n *testcluster.Node) (h admin.Health) {
	t.Helper()
	result := c.Run("", "cluster", "health", "--format", "json", "--brokers", n.Addr)
	if err := json.Unmarshal([]byte(result.Stdout), &h); err != nil || (result.ExitCode == 0) != (len(h.Alerts) == 0 && h.JudgedBy != types.NoNode) {
		t.Fatalf("cluster health: %v", result)
	}
	return h
}

// write returns the offset that follows the records.
func write(t *testing.T, client *kgo.Client, topic string, count int) int64 {
	t.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, "<record %0100d>", i)}
	}
	testcluster.Must(t, client.ProduceSync(t.Context(), records...).FirstErr())
	return records[count-1].Offset + 1
}

func commit(t *testing.T, client *kgo.Client, group, topic string, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	testcluster.Must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), group, offsets))
}
