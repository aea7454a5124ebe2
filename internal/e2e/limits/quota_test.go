package limits

import (
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
)

// throttles gets the first pause that a client is told.
type throttles chan time.Duration

func (told throttles) OnBrokerThrottle(_ kgo.BrokerMetadata, pause time.Duration, _ bool) {
	select {
	case told <- pause:
	default:
	}
}

// want allows for the time that has passed since the bytes were counted.
func (told throttles) want(t *testing.T, pause time.Duration) {
	t.Helper()
	select {
	case got := <-told:
		if got > pause+time.Second || got < pause-testcluster.Patience {
			t.Errorf("the client was told to pause for %v, want %v", got, pause)
		}
	case <-time.After(testcluster.Patience):
		t.Fatal("the client was not throttled")
	}
}

func TestQuotas(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Nodes(1), testcluster.Secure())
	t.Run("the command", func(t *testing.T) { testCommand(t, c) })
	t.Run("throttles", func(t *testing.T) { testThrottles(t, c) })
	t.Run("filters", func(t *testing.T) { testFilters(t, c) })
	t.Run("refusals", func(t *testing.T) { testRefusals(t, c) })
}

// testCommand leaves a default rate for producers, and rates for the users admin and other.
func testCommand(t *testing.T, c *testcluster.Cluster) {
	for _, step := range []struct {
		line string
		exit int
		want string
	}{
		{"list --format json", 0, "[]\n"},
		{"set --default --produce 1000 --consume 1MiB/s", 0, "The default quota is now: produce 1000B/s, consume 1MiB/s."},
		{"set --default --consume none --format json", 0, `{"user":null,"producer_byte_rate":1000,"consumer_byte_rate":null}`},
		{"set admin --consume 1KB", 0, `The quota of "admin" is now: produce not set, consume 1000B/s.`},
		{"set other --produce 1.5GiB", 0, "1.5GiB/s"},
		{"set gone --produce 1", 0, "1B/s"},
		{"delete gone --format json", 0, `{"user":"gone","producer_byte_rate":null,"consumer_byte_rate":null}`},
		{"list", 0, "(default)"},
		{"set admin", 2, "give --produce, --consume or both"},
		{"set --produce 1", 2, "name the user"},
		{"set admin --default --produce 1", 2, "not both"},
		{"set admin --produce 0", 2, "give none"},
		{"set admin --produce 10s", 2, "no unit of size"},
	} {
		got := c.Run("", strings.Fields("quota "+step.line)...)
		if got.ExitCode != step.exit || !strings.Contains(got.Stdout+got.Stderr, step.want) {
			t.Fatalf("quota %s: want %q, got %v", step.line, step.want, got)
		}
	}
	c.Node(1).WaitLogged(t, "changed a quota")
}

func testThrottles(t *testing.T, c *testcluster.Cluster) {
	c.CreateTopic("t", 1, 1)
	told := make(throttles, 1)
	producer := c.Kafka(kgo.WithHooks(told), kgo.ProducerBatchCompression(kgo.NoCompression()))
	testcluster.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: make([]byte, 210_000)}).FirstErr())
	told.want(t, 200*time.Second)

	consumer := c.Kafka(kgo.WithHooks(told), kgo.ConsumeTopics("t"))
	if fetches := consumer.PollFetches(t.Context()); fetches.NumRecords() != 1 {
		t.Fatalf("got %d records: %v", fetches.NumRecords(), fetches.Err())
	}
	told.want(t, 200*time.Second)

	n := c.Node(1)
	answer, err := n.HTTP().Get(n.URL("/metrics"))
	testcluster.Must(t, err)
	defer answer.Body.Close()
	page, err := io.ReadAll(answer.Body)
	testcluster.Must(t, err)
	for _, rate := range []string{"producer_byte_rate", "consumer_byte_rate"} {
		if want := `highwater_quota_throttles_total{rate="` + rate + `"} 1` + "\n"; !strings.Contains(string(page), want) {
			t.Errorf("/metrics lacks %s", want)
		}
	}
}

func testFilters(t *testing.T, c *testcluster.Cluster) {
	type filter = []kadm.DescribeClientQuotaComponent
	client := kadm.NewClient(c.Kafka())
	anyOf := func(kind string) kadm.DescribeClientQuotaComponent {
		return kadm.DescribeClientQuotaComponent{Type: kind, MatchType: kmsg.QuotasMatchTypeAny}
	}
	for i, step := range []struct {
		strict bool
		filter filter
		want   string
	}{
		{false, nil, "{user=<default>}{user=admin}{user=other}"},
		{true, nil, ""},
		{true, filter{anyOf("user")}, "{user=<default>}{user=admin}{user=other}"},
		{true, filter{{Type: "user", MatchType: kmsg.QuotasMatchTypeDefault}}, "{user=<default>}"},
		{true, filter{{Type: "user", MatchName: new("other")}}, "{user=other}"},
		{true, filter{{Type: "user", MatchName: new("")}}, ""},
		{false, filter{anyOf("client-id")}, ""},
		{false, filter{anyOf("user"), anyOf("client-id")}, ""},
		{false, filter{anyOf("user"), anyOf("user")}, "INVALID_REQUEST"},
		{false, filter{anyOf("user"), anyOf("ip")}, "INVALID_REQUEST"},
		{false, filter{{Type: "user"}}, "INVALID_REQUEST"},
		{false, filter{anyOf("group")}, "UNSUPPORTED_VERSION"},
	} {
		quotas, err := client.DescribeClientQuotas(t.Context(), step.strict, step.filter)
		got := ""
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		}
		for _, q := range quotas {
			got += q.Entity.String()
		}
		if got != step.want {
			t.Errorf("filter %d: got %q, want %q", i, got, step.want)
		}
	}
}

func testRefusals(t *testing.T, c *testcluster.Cluster) {
	entry := func(kind, name, key string, value float64) kmsg.AlterClientQuotasRequestEntry {
		return kmsg.AlterClientQuotasRequestEntry{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: kind, Name: &name}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}},
		}
	}
	const rate = "producer_byte_rate"
	req := &kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []kmsg.AlterClientQuotasRequestEntry{
		entry("user", "valid", rate, math.MaxInt64),
		entry("client-id", "a", rate, 1), entry("user", "", rate, 1), entry("user", "b", "request_percentage", 1),
		entry("user", "c", rate, 0), entry("user", "d", rate, 1.5), entry("user", "e", rate, math.NaN()), entry("user", "f", rate, math.Inf(1)),
		entry("user", "twice", rate, 1), entry("user", "twice", rate, 2),
	}}
	for _, stored := range []bool{false, true} {
		req.ValidateOnly = !stored
		resp, err := testcluster.Ask[*kmsg.AlterClientQuotasResponse](c.Node(1), req)
		if err != nil || len(resp.Entries) != len(req.Entries) {
			t.Fatalf("got %+v, %v", resp, err)
		}
		for i, e := range resp.Entries {
			if i == 0 && e.ErrorCode != 0 || i > 0 && e.ErrorCode != kerr.InvalidRequest.Code {
				t.Errorf("entry %d: got %v", i, kerr.ErrorForCode(e.ErrorCode))
			}
		}
		list := c.MustRun(t, "", "quota", "list", "--format", "json")
		if strings.Contains(list, `"valid","producer_byte_rate":9223372036854775807`) != stored || strings.Contains(list, "twice") {
			t.Errorf("with validate-only %t, the quotas are %s", !stored, list)
		}
	}
}
