package raftgroup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"highwater/internal/diskspace"
	"highwater/internal/notify"
	"highwater/internal/throttle"
	"highwater/internal/types"
	"highwater/transport"
)

// Log is the part of raft.LogStore that a Group needs.
type Log interface {
	LastIndex() (uint64, error)
	GetLog(index uint64, entry *raft.Log) error
	StoreLogs(entries []*raft.Log) error
	DeleteRange(first, last uint64) error
}

// Archive is what a Group must know of a log of records, whose older part Raft does not see.
// See transport.Host for the first two methods.
type Archive interface {
	Floor() types.Position
	Reach(leader types.Member, floor types.Position) bool
	// HoldsRecords reports whether an entry is of the kind that a full disk does without.
	HoldsRecords(entry *raft.Log) bool
	// Appended returns the bytes that the log has gained since the instance started.
	Appended() int64
}

// noArchive is that of a log which keeps every entry.
type noArchive struct{}

func (noArchive) Floor() types.Position                   { return types.Position{} }
func (noArchive) Reach(types.Member, types.Position) bool { return false }
func (noArchive) Appended() int64                         { return 0 }
func (noArchive) HoldsRecords(*raft.Log) bool             { return false }

// Config is what a Group needs.
type Config struct {
	ID types.RaftGroup
	// Generation completes the member that this instance is.
	Generation types.Generation
	Mesh       *transport.Mesh
	Ballots    *Ballots
	Log        Log
	// Payloads is for a Log whose entries come without their data, and nil otherwise.
	Payloads transport.Payloads
	// Overlap, if set, lets a leader sync its Log while it replicates.
	Overlap Overlap
	// Archive is for a partition's Log, and nil otherwise.
	Archive Archive
	// Apply gets committed commands and configurations, in order. An error stops the Group.
	Apply func([]*raft.Log) error
	// Recovered is how far the state machine has come before the start.
	Recovered Recovery
	// Founders are the group's first members. One that has never run writes them as entry 1.
	Founders []types.Member
	// FirstTerm is the term of that entry. Zero stands for 1.
	FirstTerm types.Term

	// CommitTimeout is how soon followers hear of a commit when no further entry follows it.
	CommitTimeout time.Duration
	// Campaign makes the instance ask for votes at once. That cannot depose a live leader.
	Campaign bool
	// Reluctant reports whether the instance refuses to be handed the leadership. It still votes,
	// and stands for election when there is no leader. It must not block.
	Reluctant func() bool
	// Disk says how much room the node has, and CatchUp paces appends to followers that are behind.
	// Both may be nil.
	Disk    *diskspace.Watcher
	CatchUp *throttle.Limiter
	// StallTimeout, if set, is how long a write may take before a leader falls silent, so that its
	// followers elect another. It then calls OnStall, if that is set.
	StallTimeout time.Duration
	OnStall      func(*Group)
	// OnJoin, if set, is called when a follower first catches up in a term. It must not block.
	OnJoin func()
	Logger hclog.Logger
}

// ErrStopped is the cause of a Group that ended by Stop.
var ErrStopped = errors.New("the replica has stopped")

// Group is a running Raft instance.
type Group struct {
	config   Config
	self     types.Member
	ballot   *ballotStore
	endpoint *transport.Endpoint
	raft     *raft.Raft    // set before started is closed
	started  chan struct{} // Raft's own goroutines may ask for it that early

	// ctx ends at Fail or Stop. It is the endpoint's own, so that there is no moment in which the
	// stores have stopped saving while a vote can still get out.
	ctx context.Context

	roleChanged notify.Signal
	progressed  notify.Signal
	roster      rosterCache
	watch       stallWatch
	stalls      atomic.Int32 // writes that are overdue
	syncing     sync.WaitGroup
	pacer       pacer
}

// Start opens the instance, and founds the group if this node is among its founders.
func Start(c Config) (*Group, error) {
	if c.Archive == nil {
		c.Archive = noArchive{}
	}
	g := &Group{config: c, self: c.Mesh.Self().Member, started: make(chan struct{})}
	g.self.Generation = c.Generation
	var err error
	if g.ballot, err = openBallot(g); err != nil {
		return nil, err
	}
	g.endpoint = c.Mesh.Endpoint(c.ID, c.Generation, (*host)(g), c.Payloads)
	g.ctx = g.endpoint.Context()

	snapshots := &recoverySnapshot{recovery: c.Recovered}
	last, err := lastEntry(c.Log)
	if err == nil {
		g.endpoint.Appending(positionOf(&last))
		g.raft, err = raft.NewRaft(g.raftConfig(), stateMachine{g}, guardedLog{g}, g.ballot, snapshots, g.endpoint)
	}
	if err != nil {
		g.Fail(fmt.Errorf("start Raft: %w", err))
		return nil, g.Err()
	}
	snapshots.withdrawn.Store(true)
	g.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.RaftState, raft.LeaderObservation:
			g.endpoint.Changed()
			g.roleChanged.Notify()
		}
		return false
	}))
	close(g.started)
	g.endpoint.Begin(c.Campaign)
	if err := g.Err(); err != nil {
		g.Stop()
		return nil, err
	}
	return g, nil
}

// never turns one of Raft's timers off. They would wake each idle instance many times a second, and
// could not start an election before a lease has run out. The transport keeps the time instead.
const never = 100 * 365 * 24 * time.Hour

func (g *Group) raftConfig() *raft.Config {
	// The library logs every retry of every group. We log what changed instead.
	logger := hclog.NewNullLogger()
	if g.config.Logger.IsTrace() {
		logger = g.config.Logger.Named("raft")
	}
	return &raft.Config{
		ProtocolVersion:          raft.ProtocolVersionMax,
		LocalID:                  raft.ServerID(g.self.String()),
		HeartbeatTimeout:         never,
		ElectionTimeout:          never,
		LeaderLeaseTimeout:       never,
		PreVoteDisabled:          true, // the transport polls the voters before it lets Raft stand
		CommitTimeout:            g.config.CommitTimeout,
		MaxAppendEntries:         transport.MaxAppendEntries,
		BatchApplyCh:             true,
		TrailingLogs:             math.MaxUint64,
		SnapshotThreshold:        math.MaxUint64,
		SnapshotInterval:         24 * time.Hour,
		NoSnapshotRestoreOnStart: true,
		NoLegacyTelemetry:        true,
		Logger:                   logger,
	}
}

// Fail cuts the instance off from its peers, its stores and its state machine before it returns.
// The owner sees Done, and must still call Stop.
func (g *Group) Fail(cause error) {
	g.endpoint.Cut(cause)
	g.roleChanged.Notify()
	g.progressed.Notify()
}

// Stop ends the instance, and waits until it has left its stores and its state machine.
func (g *Group) Stop() {
	g.Fail(ErrStopped)
	_ = g.raft.Shutdown().Error() // always nil
	g.syncing.Wait()
	g.watch.stop()
}

// Context ends once the instance has failed or stopped.
func (g *Group) Context() context.Context { return g.ctx }

// Done is closed once the instance has failed or stopped.
func (g *Group) Done() <-chan struct{} { return g.ctx.Done() }

// Err returns why the instance has ended, or nil while it runs.
func (g *Group) Err() error { return context.Cause(g.ctx) }

// Self returns this instance as a member of its group.
func (g *Group) Self() types.Member { return g.self }

// Term returns the instance's current term.
func (g *Group) Term() types.Term { return types.Term(g.ballot.term.Load()) }

// Leading returns the term in which the instance believes that it leads. It may be deposed already.
func (g *Group) Leading() (types.Term, bool) {
	// Raft leaves the leader's state before it raises its term.
	term := g.Term()
	return term, g.raft.State() == raft.Leader && g.Term() == term && g.ctx.Err() == nil
}

// Leads reports whether the instance believes that it leads in a given term.
func (g *Group) Leads(term types.Term) bool {
	current, leading := g.Leading()
	return leading && current == term
}

// Campaigning reports whether the instance is asking for votes.
func (g *Group) Campaigning() bool { return g.endpoint.Campaigning() }

// Leader returns the node that this instance takes for the leader, or NoNode.
func (g *Group) Leader() types.NodeID {
	_, id := g.raft.LeaderWithID()
	leader, err := types.ParseMember(string(id))
	if err != nil || g.ctx.Err() != nil {
		return types.NoNode
	}
	return leader.Node
}

// RoleChanged returns a channel that is closed when the instance's role or leader next changes,
// or when it ends.
func (g *Group) RoleChanged() <-chan struct{} { return g.roleChanged.Next() }

// Submit queues a command for the leader's log, in call order. It gives no word of the outcome:
// an instance that does not lead drops the command. An error means that it was not queued.
func (g *Group) Submit(ctx context.Context, data, extensions []byte) error {
	const patience = 100 * time.Millisecond
	for {
		if err := errors.Join(ctx.Err(), g.Err()); err != nil {
			return err
		}
		future := g.raft.ApplyLog(raft.Log{Data: data, Extensions: extensions}, patience)
		if wasQueued(future) {
			return nil
		}
	}
}

// wasQueued tells a command that Raft took from one that timed out at its door, without waiting.
// Only the second kind has a future that is complete from the start, and that is a plain value.
func wasQueued(future raft.Future) bool { return reflect.TypeOf(future).Kind() == reflect.Pointer }
