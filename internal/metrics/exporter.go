package metrics

import (
	"cmp"
	"iter"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"highwater/internal/cluster"
	"highwater/internal/monitor"
	"highwater/internal/pki"
	"highwater/internal/quota"
	"highwater/internal/tally"
)

// maxScrapes bounds the scrapes under way, each of which takes memory for all its series. One more gets 503.
const maxScrapes = 4

// Config is what an Exporter needs.
type Config struct {
	// Partitions asks for the series of single partitions.
	Partitions bool
	Ready      func() bool
	Logger     hclog.Logger
}

// Node is the parts of a node that serves clients.
type Node struct {
	Cluster *cluster.Cluster
	Monitor *monitor.Monitor
	Clients Clients
}

// Clients is the Kafka server, as far as it has figures.
type Clients interface {
	Connections() int64
	Meters() iter.Seq2[string, *quota.Meter]
	Latencies() iter.Seq2[int16, *tally.Histogram]
}

// Exporter answers scrapes. Until a Node is attached, they hold only the figures of the process.
type Exporter struct {
	http.Handler
	config  Config
	process *prometheus.Registry
	node    atomic.Pointer[Node]
	tls     atomic.Pointer[pki.Credentials]
}

// New returns an Exporter with no Node attached.
func New(c Config) *Exporter {
	e := &Exporter{config: c, process: prometheus.NewRegistry()}
	e.process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	e.Handler = promhttp.HandlerFor(prometheus.GathererFunc(e.gather), promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		ErrorLog:            c.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}), // a scraper has hung up
	})
	return e
}

// Attach adds a node's figures to the scrapes from now on, or with nil takes them out.
func (e *Exporter) Attach(n *Node) { e.node.Store(n) }

// Watch adds the figures of a node's certificate, unless it has none.
func (e *Exporter) Watch(c *pki.Credentials) { e.tls.Store(c) }

func (e *Exporter) gather() ([]*dto.MetricFamily, error) {
	var p page
	p.gauge("highwater_ready", "1 while the node serves clients, as /readyz says.").add(oneIf(e.config.Ready()))
	p.certificate(e.tls.Load())
	if n := e.node.Load(); n != nil {
		p.membership(n.Cluster)
		p.clients(n.Clients)
		p.work(n.Cluster.Tally(), &n.Cluster.Dir().JournalSyncs)
		p.snapshot(n.Monitor.Local(), e.config.Partitions)
	}
	all, err := e.process.Gather()
	all = append(all, p.filled()...)
	slices.SortFunc(all, func(a, b *dto.MetricFamily) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return all, err
}
