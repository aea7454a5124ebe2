package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"highwater/consumer"
	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/cluster"
	"highwater/internal/coordination"
	"highwater/internal/gate"
	"highwater/internal/monitor"
	"highwater/internal/notify"
	"highwater/internal/settings"
	"highwater/internal/tally"
	"highwater/internal/transaction"
)

const (
	// maxDecompressions bounds the batches being validated at once, and so their decoders' memory.
	maxDecompressions = 8
	// maxTimeSearches does the same for ListOffsets, which reads and decompresses a batch.
	maxTimeSearches = 4
	// maxStrangers bounds the connections that are shaking hands or logging in. Each has strangerGrace
	// for that, however many others come.
	maxStrangers     = 1024
	strangerGrace    = time.Second
	acceptRetryDelay = 100 * time.Millisecond
)

// Config is what a Server needs.
type Config struct {
	Cluster      *cluster.Cluster
	Groups       *consumer.Coordinator
	Transactions *transaction.Coordinator
	Monitor      *monitor.Monitor
	Guard        *access.Guard
	Settings     settings.Node
	Logger       hclog.Logger
}

// Server answers Kafka clients for one node.
type Server struct {
	cluster      *cluster.Cluster
	host         coordination.Host
	transactions *transaction.Coordinator
	groups       *consumer.Coordinator
	monitor      *monitor.Monitor
	guard        *access.Guard
	settings     settings.Node
	logger       hclog.Logger
	apis         []api

	memory         *budgets
	lanes          lanes
	meters         meters
	connections    *gate.Count
	lobby          *gate.Lobby
	decompressions *semaphore.Weighted
	timeSearches   *semaphore.Weighted

	// lastScrub is the scrub that was last asked about here.
	lastScrub atomic.Pointer[admin.ScrubArgs]
	// lastWarning is the second, in Unix time, in which warn last logged.
	lastWarning atomic.Int64
}

// NewServer returns a server that is ready to Serve.
func NewServer(c Config) *Server {
	s := &Server{
		cluster:        c.Cluster,
		host:           coordination.NewHost(c.Cluster, c.Logger),
		transactions:   c.Transactions,
		groups:         c.Groups,
		monitor:        c.Monitor,
		guard:          c.Guard,
		settings:       c.Settings,
		logger:         c.Logger,
		memory:         newBudgets(c.Settings),
		lanes:          newLanes(c.Settings),
		connections:    gate.NewCount(c.Settings.MaxConnections, c.Settings.MaxConnectionsPerIP),
		lobby:          gate.NewLobby(maxStrangers, strangerGrace),
		meters:         meters{policy: c.Cluster.Policy},
		decompressions: semaphore.NewWeighted(int64(min(runtime.GOMAXPROCS(0), maxDecompressions))),
		timeSearches:   semaphore.NewWeighted(maxTimeSearches),
	}
	s.apis = s.servedAPIs()
	return s
}

// Serve answers the clients of l until ctx ends. It then closes l, sends the replies that are
// ready or nearly so, and returns nil once every connection is closed.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	var running sync.WaitGroup
	defer running.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() {
		<-serving.Done()
		_ = l.Close()
	})

	for {
		socket, err := l.Accept()
		switch {
		case err == nil:
			if s.admit(serving, socket) {
				running.Go(func() {
					defer s.connections.Remove(socket)
					s.serveConn(serving, socket)
				})
			}
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("accepting Kafka clients: %w", err)
		default: // such as a lack of file descriptors, which passes
			s.warn("cannot accept a connection", "error", err)
			notify.Sleep(ctx, acceptRetryDelay)
		}
	}
}

// admit counts a new connection and gives it a place among the strangers, or closes it.
func (s *Server) admit(ctx context.Context, socket net.Conn) bool {
	switch err := s.connections.Add(socket); {
	case err == nil:
		s.lobby.Enter(ctx, socket)
		return true
	case errors.Is(err, gate.ErrAddressFull):
		s.warn("refused a connection; raise max.connections.per.ip", "client", socket.RemoteAddr(), "limit", s.settings.MaxConnectionsPerIP)
	default:
		s.warn("refused a connection; raise max.connections", "client", socket.RemoteAddr(), "limit", s.settings.MaxConnections)
	}
	_ = socket.Close()
	return false
}

// Connections returns how many clients are connected.
func (s *Server) Connections() int64 { return int64(s.connections.Open()) }

// Latencies yields the times that requests have taken, by the key of their API.
func (s *Server) Latencies() iter.Seq2[int16, *tally.Histogram] {
	return func(yield func(int16, *tally.Histogram) bool) {
		for _, a := range s.apis {
			if !yield(a.key, a.latency) {
				return
			}
		}
	}
}

func (s *Server) findAPI(key int16) *api {
	for i := range s.apis {
		if s.apis[i].key == key {
			return &s.apis[i]
		}
	}
	return nil
}

// warn logs what a client can cause at will: one warning a second, and the rest at debug level.
func (s *Server) warn(message string, args ...any) {
	level, now := hclog.Debug, time.Now().Unix()
	if s.lastWarning.Swap(now) != now {
		level = hclog.Warn
	}
	s.logger.Log(level, message, args...)
}
