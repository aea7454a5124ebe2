package metrics

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/cluster"
	"highwater/internal/pki"
	"highwater/internal/tally"
	"highwater/internal/version"
)

func (p *page) membership(c *cluster.Cluster) {
	p.gauge("highwater_node_info", "Always 1. Its labels say which node this is.").
		add(1, label("cluster_id", c.ID()), numberLabel("node_id", c.Self()), label("version", version.String()))
	up := p.gauge("highwater_peer_up", "1 if that other node answers this one.")
	for _, n := range c.State().Nodes() {
		if n.ID != c.Self() {
			up.add(oneIf(c.Up(n.ID)), numberLabel("peer", n.ID))
		}
	}
}

func (p *page) certificate(c *pki.Credentials) {
	expiry := p.gauge("highwater_tls_certificate_expiry_timestamp_seconds", "When the node's certificate expires, or its authority's if that is sooner.")
	stale := p.gauge("highwater_tls_reload_failing", "1 while the TLS files cannot be loaded, and the node uses what they held before.")
	if c != nil {
		expiry.add(c.Expiry().Unix())
		stale.add(oneIf(c.Stale()))
	}
}

func (p *page) clients(c Clients) {
	p.gauge("highwater_client_connections", "Open connections of Kafka clients.").add(c.Connections())
	throttles := p.counter("highwater_quota_throttles_total", "Requests after which a user was told to pause, for being over that rate of its quota.")
	throttled := p.counter("highwater_quota_throttle_seconds_total", "The sum of those pauses.")
	for rate, meter := range c.Meters() {
		n, seconds := meter.Totals()
		throttles.add(n, label("rate", rate))
		throttled.addFloat(seconds, label("rate", rate))
	}
	requests := p.histogram("highwater_request_duration_seconds",
		"From the first bytes of a request until its reply is written. A Fetch or JoinGroup includes its wait.")
	for key, h := range c.Latencies() {
		// Most APIs are never used, and each has twenty series.
		if d := h.Read(); d.Count > 0 || key == kmsg.Produce.Int16() || key == kmsg.Fetch.Int16() {
			requests.addDistribution(d, label("api", apiName(key)))
		}
	}
}

// apiName returns Kafka's name for an API, from which kmsg's differs for one, or ours for our own.
func apiName(key int16) string {
	switch key {
	case kmsg.AlterPartitionAssignments.Int16():
		return "AlterPartitionReassignments"
	case admin.Key:
		return "HighwaterAdmin"
	}
	return kmsg.NameForKey(key)
}

func (p *page) work(t *tally.Replicas, journalSyncs *tally.Histogram) {
	p.histogram("highwater_commit_duration_seconds", "From when a leader takes a batch or command until a majority has stored it and it is applied.").
		addDistribution(t.Commits.Read())
	syncs := p.histogram("highwater_fsync_duration_seconds", "Syncs of the node's journal, and of the replicas' own files and directories.")
	syncs.addDistribution(journalSyncs.Read(), label("file", "journal"))
	syncs.addDistribution(t.Syncs.Read(), label("file", "log"))
	p.counter("highwater_elections_won_total", "Times that a replica on this node began to lead, also in a new partition or by a handover.").add(t.Elections.Load())

	p.counter("highwater_produced_records_total", "Records that this node committed as their leader.").add(t.ProducedRecords.Load())
	p.counter("highwater_produced_bytes_total", "Bytes of the batches of those records, as they are stored.").add(t.ProducedBytes.Load())
	p.counter("highwater_appended_bytes_total", "Bytes of entries appended to this node's replicas, leaders and followers.").add(t.AppendedBytes.Load())
	p.counter("highwater_fetched_bytes_total", "Bytes of batches read for consumers and the console.").add(t.FetchedBytes.Load())

	p.gauge("highwater_cleaner_dirty_logs", "Replicas that needed cleaning when the cleaner last looked.").add(t.DirtyLogs.Load())
	p.counter("highwater_cleaner_steps_total", "Steps of the cleaner that rewrote segments.").add(t.Cleanings.Load())
	p.counter("highwater_cleaner_failures_total", "Times that a replica could not be cleaned.").add(t.FailedCleanings.Load())
	p.counter("highwater_cleaner_input_bytes_total", "Size of the segments that the cleaner replaced.").add(t.CleanedBytesBefore.Load())
	p.counter("highwater_cleaner_output_bytes_total", "Size of the segments that it put in their place.").add(t.CleanedBytesAfter.Load())

	p.counter("highwater_scrub_read_bytes_total", "Bytes checked by scrubs, in the background or on request.").add(t.ScrubbedBytes.Load())
	p.counter("highwater_scrub_rounds_total", "Times that the background scrub has been through all replicas.").add(t.ScrubRounds.Load())
	p.counter("highwater_scrub_findings_total", "Times that a scrub found a segment or another file damaged.").add(t.ScrubFindings.Load())
	p.counter("highwater_repairs_total", "Attempts that mended a replica, or began to rebuild it.").add(t.Repairs.Load())
	p.counter("highwater_repair_failures_total", "Attempts that left a replica damaged.").add(t.FailedRepairs.Load())
}
