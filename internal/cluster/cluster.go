package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"highwater/internal/datadir"
	"highwater/internal/diskspace"
	"highwater/internal/notify"
	"highwater/internal/pki"
	"highwater/internal/raftgroup"
	"highwater/internal/settings"
	"highwater/internal/throttle"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/partition"
	"highwater/partition/seglog"
	"highwater/transport"
)

// Config is what a Cluster needs.
type Config struct {
	Dir      *datadir.Dir
	Listener net.Listener // for peers; the Cluster closes it
	// Credentials, unless nil, put mutual TLS between the nodes.
	Credentials *pki.Credentials
	// Address and PeerAddress are where clients and peers reach this node.
	Address, PeerAddress string
	Rack                 string
	// Peers holds the peer address of each listed node. Empty is a cluster of one.
	Peers map[types.NodeID]string
	// Seeds, in place of Peers, are the peer addresses of members of a cluster to join.
	Seeds    []string
	Disk     *diskspace.Watcher
	Settings settings.Node
	Logger   hclog.Logger

	protocols transport.Protocols // for a test to play another release
}

// Cluster is one node's part in its cluster.
type Cluster struct {
	dir      *datadir.Dir
	listed   map[types.NodeID]string
	seeds    []string
	disk     *diskspace.Watcher
	settings settings.Node
	logger   hclog.Logger
	started  time.Time

	mesh      *transport.Mesh
	ballots   *raftgroup.Ballots
	metadata  metadataGroup
	replicas  replicaSet
	leaders   leaderBoard
	scrubs    scrubs
	changing  *semaphore.Weighted // held while a change is planned and committed
	handOvers *semaphore.Weighted // a permit for each that is under way
	resigning atomic.Bool
	redirects atomic.Uint64 // producers sent to another node

	ctx     context.Context // ends at Close, or at a fault that the node cannot survive
	fail    context.CancelCauseFunc
	ending  sync.Once
	running sync.WaitGroup
}

// Start forms or rejoins the cluster, and returns once the node has opened its replicas. That needs
// no other node, unless the data directory is new.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{
		dir:       config.Dir,
		listed:    map[types.NodeID]string{config.Dir.Identity.Node: config.PeerAddress},
		seeds:     config.Seeds,
		disk:      config.Disk,
		settings:  config.Settings,
		logger:    config.Logger,
		ballots:   raftgroup.NewBallots(config.Dir.Ballots),
		leaders:   leaderBoard{ownChanged: make(chan struct{}, 1), byNode: map[types.NodeID]claims{}},
		handOvers: semaphore.NewWeighted(maxHandOvers),
		changing:  semaphore.NewWeighted(1),
	}
	maps.Copy(c.listed, config.Peers)
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	c.mesh = transport.NewMesh(transport.Config{
		Self: transport.Identity{
			Cluster: c.ID(), Member: c.dir.Identity.Member(), Listed: slices.Sorted(maps.Keys(c.listed)),
			Founders: c.dir.Identity.Founders, Address: config.Address, PeerAddress: config.PeerAddress, Rack: config.Rack,
			Protocols: config.protocols,
		},
		Listener:        config.Listener,
		Credentials:     config.Credentials,
		Disk:            c.disk,
		ElectionTimeout: c.settings.ElectionTimeout,
		SessionTimeout:  c.settings.SessionTimeout,
		Logger:          c.logger,
	})
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if c.ID() == "" {
		if err := c.form(ctx); err != nil {
			return err
		}
	}
	c.started = time.Now()
	if err := c.open(); err != nil {
		return err
	}
	handleJSON(c.mesh, methodCommit, c.serveCommit)
	handleJSON(c.mesh, methodSettle, c.serveSettle)
	handleJSON(c.mesh, methodReport, c.serveReport)
	handleJSON(c.mesh, methodSurvey, c.serveSurvey)
	handleJSON(c.mesh, methodElect, c.serveElect)
	handleJSON(c.mesh, methodAdmit, c.serveAdmit)
	c.mesh.Receive(c.serveVisit)
	c.mesh.Handle(methodWatch, c.serveWatch)
	for _, job := range []func(context.Context){
		c.control, c.publishClaims, c.watchPeers, c.maintain, c.watchForFaults, c.watchStanding, c.steerReplicas, c.disk.Run,
	} {
		c.running.Go(func() { job(c.ctx) })
	}
	c.startRetention()
	c.startCleaner()
	c.startScrubs()
	c.running.Go(func() { c.replicas.run(c.ctx, &c.metadata) })
	return c.awaitReady(ctx)
}

func (c *Cluster) open() error {
	files := vfs.OS
	if c.settings.DirectIO {
		files = vfs.Direct
	}
	c.replicas = replicaSet{dir: c.dir, logger: c.logger, host: &partition.Host{
		Cache:    seglog.NewCache(c.settings.CacheBytes),
		Journal:  c.dir.Journal,
		Mesh:     c.mesh,
		Ballots:  c.ballots,
		Settings: c.settings,
		Disk:     c.disk,
		CatchUp:  throttle.New(c.settings.CatchUpRate),
		Changed:  func() { notify.Poke(c.leaders.ownChanged) },
	}}
	c.replicas.host.FS = vfs.TimeSyncs(files, &c.Tally().Syncs)
	if err := c.replicas.load(); err != nil {
		return err
	}
	era, err := c.ballots.Generation(types.MetadataGroup)
	if err != nil {
		return adviseRebuild(err)
	}
	err = c.metadata.start(raftgroup.Config{
		Generation:   era,
		Disk:         c.disk,
		StallTimeout: c.settings.DiskTimeout,
		Mesh:         c.mesh,
		Ballots:      c.ballots,
		Founders:     c.dir.Identity.Founders,
		Reluctant:    c.resigning.Load,
		Campaign:     c.Self() == c.mesh.Self().Listed[0],
		Logger:       c.logger.With("group", "metadata"),
	}, c.dir.Metadata)
	if err != nil {
		return fmt.Errorf("cannot start the metadata group: %w", adviseRebuild(err))
	}
	c.dialPeers()
	return nil
}

// adviseRebuild adds the way out of damage, unless the files are intact and this release is too old.
func adviseRebuild(err error) error {
	if errors.Is(err, types.ErrNewerFormat) {
		return err
	}
	return fmt.Errorf("%w; %s", err, datadir.HowToRebuild)
}

func (c *Cluster) watchForFaults(ctx context.Context) {
	if err := c.checkNotForeign(ctx); err != nil {
		c.fail(err)
	}
	select {
	case <-c.metadata.group.Done():
		c.end(func() error { return fmt.Errorf("the metadata group has stopped: %w", c.metadata.group.Err()) })
	case <-ctx.Done():
	}
}

// end fails the node with what a last step returns, unless another has been taken.
func (c *Cluster) end(step func() error) { c.ending.Do(func() { c.fail(step()) }) }

func (c *Cluster) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	slow := time.AfterFunc(5*time.Second, func() {
		if _, registered := c.State().Node(c.Self()); !registered {
			c.logger.Warn("waiting for the metadata group to register this node; a majority of the nodes must be up")
		}
	})
	defer slow.Stop()
	err := c.replicas.await(ctx, 1)
	if err == nil {
		// The first client should not be told that a peer is down which has merely not been asked.
		ctx, cancel := context.WithTimeout(ctx, tick)
		defer cancel()
		_ = c.leaders.changed.Await(ctx, func() bool {
			return !slices.ContainsFunc(c.mesh.Peers(), func(id types.NodeID) bool { return c.leaders.get(id).edition == 0 })
		})
	}
	if fault := c.Err(); fault != nil {
		return fault
	}
	return err
}

// Done is closed when the node must stop. Err then says why.
func (c *Cluster) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns the fault that the node cannot survive, or nil.
func (c *Cluster) Err() error { return context.Cause(c.ctx) }

// Close stops every replica and connection.
func (c *Cluster) Close() {
	c.fail(errors.New("the node is stopping"))
	c.running.Wait()
	c.replicas.closeAll()
	if c.metadata.group != nil {
		c.metadata.group.Stop()
	}
	c.mesh.Close()
}
