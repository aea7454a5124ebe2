package main

import (
	"fmt"

	"highwater/internal/bench/report"
)

// The systems.
const (
	highwater      = "highwater"
	kafka          = "kafka"
	kafkaFsync     = "kafka-fsync"
	jetStream      = "jetstream"
	jetStreamFsync = "jetstream-fsync"
	disk           = "disk"
)

var (
	logSystems = []string{highwater, kafka, kafkaFsync, jetStream, jetStreamFsync}
	allSystems = []string{highwater, kafka, kafkaFsync, jetStream, jetStreamFsync, disk}
	alone      = []string{highwater}
)

// The metrics. The plot takes one that ends in " ms" to be better when lower.
const (
	mbPerSecond      report.Metric = "MB/s"
	recordsPerSecond report.Metric = "records/s"
	cpuPerGB         report.Metric = "CPU s/GB"
	clientCPUPerGB   report.Metric = "client CPU s/GB"
	memory           report.Metric = "memory MiB"
	cores            report.Metric = "cores"
	seconds          report.Metric = "seconds"
	p50              report.Metric = "p50 ms"
	p99              report.Metric = "p99 ms"
	longest          report.Metric = "longest ms"
	allowance        report.Metric = "twice p50 plus 0.3 ms"
	offered          report.Metric = "offered records/s"
	sentLate         report.Metric = "sent late, p99 ms"
	p99Alone         report.Metric = "producers' p99 before ms"
	p99Reading       report.Metric = "producers' p99 meanwhile ms"
	creating         report.Metric = "creation seconds"
	forming          report.Metric = "new cluster seconds"
	undisturbed      report.Metric = "seconds with no node killed"
	commitInterval   report.Metric = "between commits ms"
	restarting       report.Metric = "restart seconds"
	mbUnpolled       report.Metric = "unpolled MB/s"
	longestScrape    report.Metric = "longest scrape ms"
	longestPage      report.Metric = "longest topic page ms"
	idleScrape       report.Metric = "longest scrape when idle ms"
	idlePage         report.Metric = "longest topic page when idle ms"
)

// row is a line of the table, and the way to measure it.
type row struct {
	report.Workload
	run func(*trial) error
	// onDisk measures the bare disk, for a row that has it among its systems.
	onDisk func(*trial) error
	// baseline names a row that is measured too, even if it was not asked for.
	baseline string
	// tls puts TLS on all of Highwater's ports.
	tls bool
}

// peakRow is the row whose rates and memory others refer to.
const peakRow = "bulk-1"

// overloadBudget is in MiB: twice the default queued.max.request.bytes and log.cache.bytes, as Go's
// heap may double between collections, and 64 for all else.
const overloadBudget = 2*(64+32) + 64

func ours(m report.Metric) report.Source { return report.Source{System: highwater, Metric: m} }

func atLeast(times float64, m report.Metric, system string) report.Target {
	return report.Target{Text: fmt.Sprintf("%s, over %s", m, system), Of: ours(m), Over: report.Source{System: system, Metric: m}, Bound: times}
}

func atMost(times float64, m report.Metric, system string) report.Target {
	t := atLeast(times, m, system)
	t.AtMost = true
	return t
}

func below(bound float64, m report.Metric) report.Target {
	return report.Target{Text: string(m), Of: ours(m), AtMost: true, Bound: bound}
}

type (
	metrics = []report.Metric
	targets = []report.Target
)

func newRow(name, title string, systems []string, run func(*trial) error, shown metrics, goals ...report.Target) row {
	return row{Workload: report.Workload{Name: name, Title: title, Systems: systems, Metrics: shown, Targets: goals}, run: run}
}

func (r row) withDisk(measure func(*trial) error) row {
	r.onDisk = measure
	return r
}

func table() []row {
	bulkMetrics := metrics{mbPerSecond, cpuPerGB, clientCPUPerGB, memory}
	partitioned := func(n int) row {
		return newRow(fmt.Sprint("bulk-", n), fmt.Sprintf("Bulk, 1 KiB records, %d partitions", n), logSystems, bulk(kib, n), bulkMetrics,
			report.Target{
				Text: "MB/s, over our own with 1 partition", Bound: 0.8,
				Of: ours(mbPerSecond), Over: report.Source{Row: peakRow, System: highwater, Metric: mbPerSecond},
			},
			atLeast(3, mbPerSecond, kafkaFsync), atLeast(3, mbPerSecond, jetStreamFsync))
	}
	transactional := func(n int) row {
		plain := fmt.Sprint("bulk-", n)
		r := newRow(fmt.Sprint("txn-", n), fmt.Sprintf("The same as %s, in transactions committed every 100 ms", plain),
			[]string{highwater, kafka}, transactions(n), append(metrics{commitInterval}, bulkMetrics...),
			report.Target{
				Text: "MB/s, over our own without transactions", Bound: 0.85,
				Of: ours(mbPerSecond), Over: report.Source{Row: plain, System: highwater, Metric: mbPerSecond},
			},
			below(110, commitInterval)) // fewer commits would make the rate easy
		r.baseline = plain
		return r
	}
	watched := func(name, under string, s spells) row {
		return newRow(name, "3,000 partitions, scraped and with the console open, under "+under, alone, observed(3000, s),
			metrics{mbPerSecond, mbUnpolled, longestScrape, longestPage, idleScrape, idlePage, cores, memory},
			below(1000, longestScrape), below(1000, longestPage),
			report.Target{Text: "MB/s, over that unpolled", Of: ours(mbPerSecond), Over: ours(mbUnpolled), Bound: 0.97})
	}
	encrypted := newRow("tls", "The same as "+peakRow+", with TLS on all ports", alone, bulk(kib, 1), bulkMetrics,
		report.Target{
			Text: "MB/s, over our own without TLS", Bound: 0.7,
			Of: ours(mbPerSecond), Over: report.Source{Row: peakRow, System: highwater, Metric: mbPerSecond},
		})
	encrypted.baseline, encrypted.tls = peakRow, true
	rows := []row{
		newRow(peakRow, "Bulk, 1 KiB records, 1 partition", allSystems, bulk(kib, 1), bulkMetrics,
			atLeast(0.8, mbPerSecond, disk), atLeast(1.2, mbPerSecond, kafka),
			atLeast(2, mbPerSecond, kafkaFsync), atLeast(2, mbPerSecond, jetStreamFsync),
			atMost(0.25, memory, kafka)).withDisk(diskRate),
		transactional(1),
		encrypted,
		partitioned(12),
		transactional(12),
		partitioned(100),
		newRow("small", "Bulk, 100-byte records, 1 partition", []string{highwater, kafka, jetStream}, bulk(100, 1),
			append(metrics{recordsPerSecond}, bulkMetrics...), atLeast(1.2, recordsPerSecond, kafka)),
		newRow("wait-1", "One writer that waits for each record", allSystems, waiting(1, 1), metrics{p50, p99, recordsPerSecond, allowance},
			report.Target{
				Text: "p50, over twice one fdatasync plus 0.3 ms", AtMost: true, Bound: 1,
				Of: ours(p50), Over: report.Source{System: disk, Metric: allowance},
			}).withDisk(diskLatency),
		newRow("wait-64", "64 such writers over 100 partitions", logSystems, waiting(64, 100),
			metrics{recordsPerSecond, p50, p99, cpuPerGB, clientCPUPerGB, memory},
			atLeast(3, recordsPerSecond, kafkaFsync), atLeast(3, recordsPerSecond, jetStreamFsync), atLeast(1, recordsPerSecond, kafka)),
		newRow(relayRow, "Producer to consumer, at half the slower peak", []string{highwater, kafka}, relay,
			metrics{p99, p50, longest, offered, recordsPerSecond, sentLate, cpuPerGB, memory}, atMost(1, p99, kafka)),
		newRow("read", "Reading from the start", []string{highwater, kafka}, readFromStart,
			metrics{mbPerSecond, p99Alone, p99Reading, cpuPerGB, clientCPUPerGB, memory},
			atLeast(1, mbPerSecond, kafka),
			report.Target{Text: "producers' p99, over that before", Of: ours(p99Reading), Over: ours(p99Alone), AtMost: true, Bound: 2}),
		newRow("idle", "3,000 idle partitions", alone, idle(3000), metrics{cores, memory, creating}, below(0.1, cores), below(400, memory)),
		watched("observed", "64 waiting writers over 100 of them", busy),
		watched("observed-swamped", "more bulk writes to all of them than the nodes can take", swamped),
		newRow("kill-10", "SIGKILL of a node, 10 partitions: until all are writable", alone, kill(10), metrics{seconds, undisturbed}, below(1, seconds)),
		newRow("kill-3000", "SIGKILL of a node, 3,000 partitions: until all are writable", alone, kill(3000), metrics{seconds, undisturbed}, below(2, seconds)),
		newRow("term", "SIGTERM of a node: the wait of writes", alone, terminate, metrics{longest, p99, p50}, below(200, longest)),
		newRow("start", "Start-up: until ready", alone, startUp, metrics{forming, restarting}, below(1, forming), below(1, restarting)),
		newRow("overload", "Producers that outrun the disk", alone, overload, metrics{memory, mbPerSecond}, below(overloadBudget, memory)),
	}
	rows = append(rows, tenfold("records", "records of 1 KiB", 48_000, manyRecords)...)
	rows = append(rows, tenfold("partitions", "partitions, created and given 1 MiB each", 30, manyPartitions)...)
	rows = append(rows, tenfold("alike", "such partitions, each with 109 KiB in flight", 30, manyAlike)...)
	return append(rows, tenfold("connections", "writers that wait for 100 records each", 30, manyWriters)...)
}

// tenfold returns a workload at one size, and at ten times that.
func tenfold(name, what string, n int, workload func(n int) func(*trial) error) []row {
	shown := metrics{seconds, memory}
	small := newRow("scale-"+name+"-1x", fmt.Sprint("Scaling: ", n, " ", what), alone, workload(n), shown)
	var goals targets
	for _, m := range shown {
		goals = append(goals, report.Target{
			Text: fmt.Sprintf("%s, over a tenth of the work", m), AtMost: true, Bound: 10,
			Of: ours(m), Over: report.Source{Row: small.Name, System: highwater, Metric: m},
		})
	}
	return []row{small, newRow("scale-"+name+"-10x", fmt.Sprint("Scaling: ", 10*n, " ", what), alone, workload(10*n), shown, goals...)}
}
