package partition

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/fsm"
	"highwater/internal/diskspace"
	"highwater/internal/journal"
	"highwater/internal/notify"
	"highwater/internal/raftgroup"
	"highwater/internal/settings"
	"highwater/internal/tally"
	"highwater/internal/throttle"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/partition/cleaner"
	"highwater/partition/seglog"
	"highwater/transport"
)

// Host is what the replicas of a node share.
type Host struct {
	FS       vfs.FS
	Cache    *seglog.Cache
	Journal  *journal.Journal // may be nil
	Mesh     *transport.Mesh
	Ballots  *raftgroup.Ballots
	Settings settings.Node
	// CatchUp paces what the node sends to replicas that are behind or being repaired.
	CatchUp *throttle.Limiter
	Disk    *diskspace.Watcher
	// Changed is called when a replica starts or stops leading, gains an in-sync follower, or
	// fails. It must not block.
	Changed func()
	Tally   tally.Replicas

	turns turns
}

// Config describes one replica.
type Config struct {
	Dir        string // exists
	Group      types.RaftGroup
	Generation types.Generation
	Founders   []types.Member
	FirstTerm  types.Term // in which the founders start; zero stands for 1
	Settings   settings.Topic
	// Campaign makes the replica ask for votes at once, as the preferred leader does.
	Campaign bool
	Damage   *Damage
	Logger   hclog.Logger
}

// commitTimeout is how soon followers' high watermarks follow the leader's when writes pause.
const commitTimeout = 100 * time.Millisecond

// Replica is one run of a partition's replica. After a fault it stays stopped, and its owner
// closes it and opens another.
type Replica struct {
	host      *Host
	id        types.RaftGroup
	dir       string
	logger    hclog.Logger
	log       *seglog.Log
	group     *raftgroup.Group
	settings  atomic.Pointer[settings.Topic]
	damage    *Damage
	stopping  atomic.Bool  // its node is
	handOvers atomic.Int32 // under way; applied is notified when one ends

	summoned chan types.NodeID // the leader whose floor to reach
	copying  atomic.Bool       // from that leader
	cramped  atomic.Bool       // it has no room for that
	copied   *catchUp          // for Close to install
	appended atomic.Int64      // bytes
	fetched  atomic.Int64      // bytes

	checkpoints checkpointer
	cleaning    cleaning
	applied     notify.Signal
	began       notify.Signal // a Lead has
	watchers    watchers
	running     sync.WaitGroup

	mu        sync.RWMutex // guards the fields below, and the writes of lead
	state     *fsm.State
	lead      *Lead // nil unless leading
	lastToken token
	openers   openers
}

// Open recovers a replica from its directory, or starts one there.
func Open(host *Host, c Config) (*Replica, error) {
	if err := checkNotLost(host, c); err != nil {
		return nil, err
	}
	log, err := seglog.Open(c.Dir, seglog.Options{FS: host.FS, Cache: host.Cache, Journal: host.Journal})
	if err != nil {
		return nil, err
	}
	r := &Replica{
		host: host, id: c.Group, dir: c.Dir, logger: c.Logger, log: log, damage: c.Damage,
		summoned: make(chan types.NodeID), state: fsm.NewState(),
	}
	r.Configure(c.Settings)
	if err := r.start(c); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return r, nil
}

// checkNotLost keeps a replica whose files are gone from starting empty under its old name.
func checkNotLost(host *Host, c Config) error {
	ranBefore, err := host.Ballots.Has(c.Group)
	if err != nil || !ranBefore {
		return err
	}
	if exists, err := seglog.Exists(host.FS, c.Dir); err != nil || exists {
		return err
	}
	return fmt.Errorf("%w: it has voted, but %s holds no log", raftgroup.ErrLostState, c.Dir)
}

func (r *Replica) start(c Config) (err error) {
	if checkpoint, ok := r.log.Recovered(); ok {
		if r.state, err = fsm.Restore(checkpoint.State); err != nil {
			return err
		}
	}
	if r.cleaning.Cleaner, err = cleaner.Open(r.host.FS, r.dir, r.log); err != nil {
		return err
	}
	r.checkpoints.init(r.log, r.state.Applied().Index)
	recovered := raftgroup.Recovery{Index: r.state.Applied().Index, Term: r.state.Applied().Term}
	recovered.Configuration, recovered.ConfigurationIndex = r.state.Configuration()
	r.group, err = raftgroup.Start(raftgroup.Config{
		ID:            c.Group,
		Mesh:          r.host.Mesh,
		Ballots:       r.host.Ballots,
		Log:           logStore{r},
		Payloads:      logStore{r},
		Overlap:       logStore{r},
		Archive:       logStore{r},
		Apply:         r.apply,
		Recovered:     recovered,
		Generation:    c.Generation,
		Founders:      c.Founders,
		FirstTerm:     c.FirstTerm,
		CommitTimeout: commitTimeout,
		Campaign:      c.Campaign,
		Reluctant:     func() bool { return r.stopping.Load() || r.damage.Err() != nil },
		Disk:          r.host.Disk,
		CatchUp:       r.host.CatchUp,
		StallTimeout:  r.host.Settings.DiskTimeout,
		OnStall:       func(g *raftgroup.Group) { g.Fail(errDiskHung) }, // so that its clients are told to go elsewhere
		OnJoin:        r.host.Changed,
		Logger:        c.Logger,
	})
	if err != nil {
		return err
	}
	r.running.Go(r.followRole)
	r.running.Go(r.answerSummons)
	r.running.Go(func() { r.checkpoints.run(r.group) })
	return nil
}

// Close stops the replica. Unless it has failed, it leaves a checkpoint, so that the next Open has
// nothing to replay.
func (r *Replica) Close() error {
	r.group.Stop()
	r.cleaning.stop()
	r.running.Wait()
	if r.copied != nil {
		return r.closeAndInstall(r.copied)
	}
	var err error
	if errors.Is(r.group.Err(), raftgroup.ErrStopped) {
		r.mu.Lock()
		r.checkpoints.take(r.state)
		r.mu.Unlock()
		err = r.checkpoints.saveQueued()
	}
	return errors.Join(err, r.log.Close())
}

// Err returns the fault that has stopped the replica, or nil while it runs.
func (r *Replica) Err() error { return r.group.Err() }

// Settings returns the topic's settings.
func (r *Replica) Settings() settings.Topic { return *r.settings.Load() }

// Configure changes the topic's settings.
func (r *Replica) Configure(s settings.Topic) {
	r.settings.Store(&s)
	r.log.SetLimits(seglog.Limits{SegmentBytes: s.SegmentBytes, SegmentAge: s.SegmentAge})
}

// Maintain does what depends on time passing. The node calls it at least every 10 s, which spares
// every replica a timer of its own.
func (r *Replica) Maintain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checkpoints.takeIfStale(r.state)
}

// Peek runs f on this replica's state, which may be behind the leader's. It must not keep or change it.
func (r *Replica) Peek(f func(*fsm.State)) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	f(r.state)
}
