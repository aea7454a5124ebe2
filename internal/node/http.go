package node

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/access"
	"highwater/internal/console"
	"highwater/internal/gate"
	"highwater/internal/metrics"
)

const (
	maxHTTPConnections = 256
	maxHTTPHeaderBytes = 16 << 10
	httpHeaderTime     = 5 * time.Second
	httpTransferTime   = 10 * time.Second
	httpIdleTime       = time.Minute
)

// route is a part of what the HTTP port serves.
type route struct {
	pattern string
	handler http.Handler
	// anyHost spares it the check of the Host header, for probes and scrapers, which may use any name.
	anyHost bool
	// Under --auth only an open route serves those who have not signed in, and needs is what a user
	// must be allowed on the cluster. The console has none, as it decides for each thing that it shows.
	open  bool
	needs access.Operation
}

// site is what the HTTP port serves. It answers from before the node has joined its cluster.
type site struct {
	ready   atomic.Bool // whether the node serves clients
	doorman doorman
	console *console.Console
	metrics *metrics.Exporter
}

func newSite(c Config) *site {
	s := &site{console: console.New()}
	s.metrics = metrics.New(metrics.Config{Partitions: c.Settings.PartitionMetrics, Ready: s.ready.Load, Logger: c.Logger})
	return s
}

func (s *site) routes(c Config) []route {
	var pages http.Handler = s.console
	if !c.Settings.Console {
		pages = http.NotFoundHandler()
	}
	return []route{
		{pattern: "GET /healthz", handler: http.HandlerFunc(answerOK), anyHost: true, open: true},
		{pattern: "GET /readyz", handler: http.HandlerFunc(s.answerReady), anyHost: true, open: true},
		{pattern: "GET /metrics", handler: s.metrics, anyHost: true, needs: access.Describe},
		{pattern: "GET /debug/pprof/", handler: profiles(c.Settings.Pprof), needs: access.Alter},
		{pattern: "/", handler: pages},
	}
}

// Routes returns the patterns of all that the HTTP port serves.
func Routes() []string {
	all := console.Routes()
	for _, r := range new(site).routes(Config{}) {
		if r.pattern != "/" { // the console's
			all = append(all, r.pattern)
		}
	}
	return all
}

// profiles leaves out pprof's page of the command line, which may hold the webhook's secret.
func profiles(enabled bool) http.Handler {
	mux := http.NewServeMux()
	if enabled {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}

func (s *site) answerReady(w http.ResponseWriter, r *http.Request) {
	if !s.ready.Load() {
		http.Error(w, "not serving clients", http.StatusServiceUnavailable)
		return
	}
	answerOK(w, r)
}

func (s *site) server(c Config) *http.Server {
	mux, names := http.NewServeMux(), ownHostNames(c)
	for _, r := range s.routes(c) {
		if c.Auth && !r.open {
			r.handler = s.doorman.admit(r.needs, r.handler)
		}
		if !r.anyHost {
			r.handler = names.guard(r.handler)
		}
		mux.Handle(r.pattern, r.handler)
	}
	// A newcomer is always let in, or idle connections could make the probes fail.
	lobby := gate.NewLobby(maxHTTPConnections, 0)
	return &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: httpHeaderTime,
		ReadTimeout:       httpTransferTime,
		WriteTimeout:      httpTransferTime,
		IdleTimeout:       httpIdleTime,
		MaxHeaderBytes:    maxHTTPHeaderBytes,
		ErrorLog:          c.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		ConnState: func(c net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				lobby.Enter(context.Background(), c)
			case http.StateActive, http.StateIdle:
				lobby.Renew(c)
			case http.StateClosed, http.StateHijacked:
				lobby.Leave(c)
			}
		},
	}
}

func answerOK(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, "ok\n") // a client that has left needs no answer
}
