package node

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

const maxHTTPConnections = 256

// newHTTPServer answers /healthz while the process runs, and /readyz while it serves clients.
func newHTTPServer(ready *atomic.Bool, logger hclog.Logger) *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", answerOK)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if !ready.Load() {
			http.Error(w, "not serving clients", http.StatusServiceUnavailable)
			return
		}
		answerOK(w, r)
	})
	var open atomic.Int64
	return &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateNew && open.Add(1) > maxHTTPConnections {
				_ = c.Close() // the server then finds it closed, and reports that state
			} else if state == http.StateClosed {
				open.Add(-1)
			}
		},
	}
}

func answerOK(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, "ok\n") // a client that has left needs no answer
}
