package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/consumer"
	"highwater/internal/cluster"
	"highwater/internal/console"
	"highwater/internal/console/search"
	"highwater/internal/coordination"
	"highwater/internal/datadir"
	"highwater/internal/diskspace"
	"highwater/internal/journal"
	"highwater/internal/kafka"
	"highwater/internal/metrics"
	"highwater/internal/monitor"
	"highwater/internal/pki"
	"highwater/internal/settings"
	"highwater/internal/transaction"
	"highwater/internal/types"
)

// Config describes a node, as the flags of `highwater-node run` do.
type Config struct {
	ID      types.NodeID
	DataDir string

	Listen, PeerListen, HTTPListen string
	// Advertise and PeerAdvertise are where others reach the node, if not where it listens.
	Advertise, PeerAdvertise string
	Rack                     string
	// Peers holds the peer address of each node, this one too. Empty is a cluster of one.
	Peers map[types.NodeID]string
	// Join, in place of Peers, holds the peer addresses of members of a cluster to join.
	Join []string

	TLS pki.Files
	// Auth makes clients prove who they are, and obey the access rules.
	Auth bool
	// AdminPassword, if set, is that of the super user admin on this node.
	AdminPassword string
	// Insecure lets the node listen beyond loopback without TLS or Auth.
	Insecure bool

	Settings settings.Node
	Logger   hclog.Logger
}

// resignTime bounds how long a stopping node tries to hand its partitions over.
const resignTime = 5 * time.Second

// Run runs a node until ctx ends, and then hands its leadership over. Its errors are fit for an operator.
func Run(ctx context.Context, c Config) error {
	credentials, err := protect(c)
	if err != nil {
		return err
	}
	if credentials != nil {
		watching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		defer watcher.Wait()
		defer stop()
		watcher.Go(func() { credentials.Watch(watching) })
	}
	for {
		if err := run(ctx, c, credentials); !errors.Is(err, cluster.ErrRestart) {
			return err
		}
	}
}

func run(ctx context.Context, c Config, credentials *pki.Credentials) (err error) {
	// On a full disk this frees the reserve, which opening the directory may need.
	disk := diskspace.Watch(c.DataDir, c.Settings.MinFreeBytes, c.Logger)
	dir, err := datadir.Open(c.DataDir, c.ID)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	dir.Logger = c.Logger
	defer tidyJournal(dir.Journal, c.Logger)()
	ls, err := listen(c, credentials)
	if err != nil {
		return err
	}
	defer ls.close()
	address, peerAddress, err := ls.addresses(c)
	if err != nil {
		return err
	}
	checkCoverage(credentials, address, c.Logger)

	var serving sync.WaitGroup
	defer serving.Wait()
	pages := newSite(c)
	pages.metrics.Watch(credentials)
	web := pages.server(c)
	serving.Go(func() { _ = web.Serve(ls.http) }) // it ends with Close
	defer func() { _ = web.Close() }()

	member, err := cluster.Start(ctx, cluster.Config{
		Dir: dir, Listener: ls.peer, Credentials: credentials, Address: address, PeerAddress: peerAddress, Rack: c.Rack,
		Peers: c.Peers, Seeds: c.Join, Disk: disk, Settings: c.Settings, Logger: c.Logger,
	})
	if err != nil {
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	defer member.Close()
	c.Logger.Info("ready", "node", c.ID, "cluster", member.ID(), "clients", address, "peers", peerAddress, "http", ls.http.Addr(),
		"tls", credentials != nil, "auth", c.Auth)
	return serve(ctx, c, member, ls, pages, address)
}

// tidyJournal keeps room in the journal until stop, which comes after the replicas have closed.
func tidyJournal(j *journal.Journal, logger hclog.Logger) (stop func()) {
	for _, flaw := range j.Flaws() {
		logger.Warn("replayed a journal with damage", "damage", flaw)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		j.Run(ctx, func(err error) {
			logger.Warn("the journal has a fault; each partition syncs its own files meanwhile", "error", err)
		})
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// serve answers clients until ctx ends or the node fails.
func serve(ctx context.Context, c Config, member *cluster.Cluster, ls listeners, pages *site, address string) error {
	guard, err := newGuard(ctx, c, member)
	if err != nil {
		return err
	}
	// Clients are served until the handover is done, so that their writes in flight get answers.
	clients, stopClients := context.WithCancel(context.WithoutCancel(ctx))
	var coordinating sync.WaitGroup
	defer coordinating.Wait()
	defer stopClients()
	host := coordination.NewHost(member, c.Logger)
	groups, transactions := consumer.New(host, c.Settings), transaction.New(host, c.Settings)
	coordinating.Go(func() { groups.Run(clients) })
	coordinating.Go(func() { transactions.Run(clients) })
	flags := clientFlags(c, address)
	watch := monitor.New(member, groups, c.Settings, flags, c.Logger)
	coordinating.Go(func() { watch.Run(clients) })
	server := kafka.NewServer(kafka.Config{Cluster: member, Groups: groups, Transactions: transactions, Monitor: watch, Guard: guard, Settings: c.Settings, Logger: c.Logger})
	served := make(chan error, 1)
	go func() { served <- server.Serve(clients, ls.client) }()
	pages.console.Attach(&console.Node{ID: c.ID, Flags: flags, Guard: guard, Monitor: watch, Search: search.New(member).Step})
	defer pages.console.Attach(nil)
	pages.metrics.Attach(&metrics.Node{Cluster: member, Monitor: watch, Clients: server})
	defer pages.metrics.Attach(nil)
	pages.doorman.guard.Store(guard)
	pages.ready.Store(true)

	select {
	case err := <-served:
		return err
	case <-member.Done():
		pages.ready.Store(false)
	case <-ctx.Done():
		pages.ready.Store(false)
		c.Logger.Info("stopping: handing leadership over")
		resigning, cancel := context.WithTimeout(clients, resignTime)
		defer cancel()
		member.Resign(resigning)
	}
	stopClients()
	return errors.Join(member.Err(), <-served)
}

// clientFlags take the commands that a node suggests to its address.
func clientFlags(c Config, address string) []string {
	if c.TLS.Enabled() {
		return []string{"--brokers", address, "--tls"}
	}
	return []string{"--brokers", address}
}
