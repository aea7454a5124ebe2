package metrics

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/testcluster"
)

const (
	orders = `{partition="0",topic="orders"}`
	lag    = `group_lag_records{group="billing",partition="0",topic="orders"}`
)

// oddGroups holds names of groups, and their labels. The first three are alike to whoever mends invalid UTF-8.
var oddGroups = map[string]string{
	"a\xff": `"a\xff"`, "a\xfe": `"a\xfe"`, "a\ufffd": "a\ufffd",
	`"a\xff"`: `"\"a\\xff\""`, "} 1\n\x1b[2J": `"} 1\n\x1b[2J"`, `say "hi" \`: `say "hi" \`,
}

// lab is one cluster, which the steps of the test share.
type lab struct {
	*testcluster.Cluster
	t *testing.T
}

func TestMetricsOfARealCluster(t *testing.T) {
	t.Parallel()
	l := lab{testcluster.New(t,
		testcluster.Set("monitor.interval.ms", "100"), testcluster.Set("alert.node.down.ms", "200"),
		testcluster.Set("replica.lag.time.max.ms", "2s"), testcluster.Set("log.cleaner.backoff.ms", "100"),
		testcluster.Set("auto.leader.rebalance.enable", "false"), testcluster.Set("raft.election.timeout.ms", "2s"),
	), t}
	l.form()
	l.traffic()
	l.upkeep()
	scrapes := append(l.failover(), scrapeWithTLS(t))

	t.Run("promtool accepts a scrape", func(t *testing.T) {
		for _, s := range scrapes {
			promtool(t, s.text, "check", "metrics")
		}
	})
	t.Run("the manual lists every metric", func(t *testing.T) { checkManual(t, scrapes) })
	t.Run("queries name what exists", func(t *testing.T) { checkNames(t, scrapes) })
	t.Run("every panel has data", func(t *testing.T) { checkPanels(t, scrapes) })
	l.alone()
}

// scrapeWithTLS returns the series that only a node with a certificate has.
func scrapeWithTLS(t *testing.T) scrape {
	n := testcluster.Start(t, testcluster.Nodes(1), testcluster.Secure()).Node(1)
	return await(t, n, values{"tls_certificate_expiry_timestamp_seconds": positive, "tls_reload_failing": 0})
}

// form looks at a node that waits for the others.
func (l lab) form() {
	first := l.Node(1)
	first.Start()
	testcluster.Eventually(l.t, "the HTTP port", func() error { _, _, err := get(l.t, first, "/healthz"); return err })
	expectStatus(l.t, first, map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable})
	await(l.t, first, values{"ready": 0, "client_connections": absent})
	l.StartAll()
	await(l.t, first, values{"ready": 1, `peer_up{peer="1"}`: absent, `peer_up{peer="2"}`: 1, "disk_free_bytes": positive})
	expectStatus(l.t, first, map[string]int{"/debug/pprof/": http.StatusNotFound, "/debug/pprof/heap": http.StatusNotFound})
}

func (l lab) produce(client *kgo.Client, topic string, count int) {
	l.t.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Key: []byte("key"), Value: fmt.Appendf(nil, "<record %0100d>", i)}
	}
	testcluster.Must(l.t, client.ProduceSync(l.t.Context(), records...).FirstErr())
}

// traffic leaves orders with 100 records, of which 10 are deleted, and 2 more in an open transaction.
func (l lab) traffic() {
	t, client := l.t, l.Kafka(kgo.ProducerBatchCompression(kgo.NoCompression()))
	admin := kadm.NewClient(client)
	at := func(offset int64) (o kadm.Offsets) { o.AddOffset("orders", 0, offset, -1); return o }
	l.CreateTopic("orders", 1, 3)
	l.produce(client, "orders", 100)
	l.MustRun(l.t, "", "consume", "orders", "--until-end")
	testcluster.Must(t, l.Transactor("open").Write(t.Context(), &kgo.Record{Topic: "orders"}, &kgo.Record{Topic: "orders"}))
	_, err := admin.DeleteRecords(t.Context(), at(10))
	testcluster.Must(t, err)
	testcluster.Must(t, admin.CommitAllOffsets(t.Context(), "billing", at(40)))

	leader := l.Leader("orders", 0)
	fromLeader := values{
		lag: 62, strings.Replace(lag, "records", "seconds", 1): positive, strings.Replace(lag, "lag_records", "committed_offset", 1): 40,
		`group_topic_lag_records{group="billing",topic="orders"}`: 62,
		"partition_in_sync_replicas" + orders:                     3, "partition_open_transactions" + orders: 1, "partition_leader_epoch" + orders: positive,
	}
	offset := int64(50)
	for group, label := range oddGroups {
		offset++
		testcluster.Must(t, admin.CommitAllOffsets(t.Context(), group, at(offset)))
		fromLeader[fmt.Sprintf(`group_lag_records{group=%q,partition="0",topic="orders"}`, label)] = float64(102 - offset)
	}
	for _, n := range l.Others(leader) {
		fromLeader[fmt.Sprintf(`partition_follower_lag_records{follower="%d",partition="0",topic="orders"}`, n.ID)] = 0
	}
	await(t, leader, fromLeader)
	for series := range fromLeader {
		fromLeader[series] = absent
	}

	var records, produced, fetched, requests float64
	for _, n := range l.Nodes() {
		s := await(t, n, values{
			"partition_log_start_offset" + orders: 10, "partition_last_stable_offset" + orders: 100,
			"partition_high_watermark" + orders: 102, "partition_log_end_offset" + orders: 102, "partition_size_bytes" + orders: positive,
			"appended_bytes_total": positive, `fsync_duration_seconds_count{file="journal"}`: positive, `fsync_duration_seconds_sum{file="log"}`: positive,
		})
		records, produced = records+s.must(t, "produced_records_total"), produced+s.must(t, "produced_bytes_total")
		fetched, requests = fetched+s.must(t, "fetched_bytes_total"), requests+s.must(t, `request_duration_seconds_count{api="Produce"}`)
		if n != leader {
			await(t, n, fromLeader)
		}
	}
	const valueBytes = 100 * 109
	if records != 102 || produced < valueBytes || produced > 2*valueBytes || fetched < valueBytes || requests < 2 {
		t.Errorf("the nodes count %v records of %v bytes in %v requests, and %v bytes fetched", records, produced, requests, fetched)
	}
	await(t, leader, values{"commit_duration_seconds_sum": positive, "client_connections": positive, `request_duration_seconds_count{api="Fetch"}`: positive})
}

// upkeep gives the cleaner, the scrub and the repair something to do.
func (l lab) upkeep() {
	t, client := l.t, l.Kafka(kgo.ProducerBatchCompression(kgo.NoCompression()))
	l.CreateTopic("keys", 1, 3, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	l.produce(client, "keys", 100)
	s := await(t, l.Node(1), values{"cleaner_steps_total": positive, "cleaner_output_bytes_total": positive, "cleaner_failures_total": 0})
	if before, after := s.must(t, "cleaner_input_bytes_total"), s.must(t, "cleaner_output_bytes_total"); after >= before {
		t.Errorf("the cleaner made %v bytes of %v", after, before)
	}

	l.CreateTopic("frail", 1, 3)
	l.produce(client, "frail", 10)
	l.WaitInSync("frail")
	victim := l.Others(l.Leader("frail", 0))[0]
	await(t, victim, values{"scrub_findings_total": 0, "repairs_total": 0, `partition_high_watermark{partition="0",topic="frail"}`: 10})
	segments, err := filepath.Glob(filepath.Join(victim.Dir, "frail-0", "*.log"))
	testcluster.Must(t, err)
	f, err := os.OpenFile(segments[0], os.O_RDWR, 0)
	testcluster.Must(t, err)
	defer f.Close()
	_, err = f.WriteAt([]byte("!"), int64(bytes.Index([]byte(read(t, segments[0])), []byte("<record"))))
	testcluster.Must(t, err)
	l.MustRun(l.t, "", "cluster", "scrub")
	await(t, victim, values{"scrub_read_bytes_total": positive, "scrub_findings_total": positive, "repairs_total": positive, "troubled_replicas": 0})
}

// failover kills the leader of orders, and returns the survivors' scrapes, which by then have every metric.
func (l lab) failover() (scrapes []scrape) {
	t, old := l.t, l.Leader("orders", 0)
	epoch := await(t, old, values{"partition_leader_epoch" + orders: positive}).must(t, "partition_leader_epoch"+orders)
	won := map[*testcluster.Node]float64{}
	for _, n := range l.Others(old) {
		won[n] = scrapeOf(t, n).must(t, "elections_won_total")
	}
	old.Kill()
	next := l.Leader("orders", 0)
	s := await(t, next, values{
		lag: 62, "partition_in_sync_replicas" + orders: 2, fmt.Sprintf(`out_of_sync_replicas{follower="%d"}`, old.ID): positive,
	})
	if s.must(t, "elections_won_total") <= won[next] || s.must(t, "partition_leader_epoch"+orders) <= epoch {
		t.Errorf("the new leader had won %v elections and the epoch was %v, and now:\n%s", won[next], epoch, s.text)
	}
	for _, n := range l.Others(old) {
		scrapes = append(scrapes, await(t, n, values{
			fmt.Sprintf(`peer_up{peer="%d"}`, old.ID): 0, `alerts_firing{kind="node_down"}`: 1, `alerts_firing{kind="hw_gap"}`: 0,
			fmt.Sprintf(`alert_places{group="",kind="node_down",node_id="%d",severity="critical",topic=""}`, old.ID): 1,
		}))
	}
	return scrapes
}

// alone starts a node without its peers. Were it not ready then, Kubernetes would never start them.
func (l lab) alone() {
	l.KillAll()
	n := l.Node(1)
	n.Start("--set", "metrics.partitions.enable=false", "--set", "pprof.enable=true")
	n.WaitReady()
	s := await(l.t, n, values{`topic_size_bytes{topic="orders"}`: positive, `replicas{role="leader"}`: 0})
	if strings.Contains(s.text, `partition="`) {
		l.t.Errorf("there are series of partitions, though they are turned off:\n%s", s.text)
	}
	expectStatus(l.t, n, map[string]int{
		"/healthz": http.StatusOK, "/debug/pprof/": http.StatusOK, "/debug/pprof/heap": http.StatusOK, "/debug/pprof/cmdline": http.StatusNotFound,
	})
}
