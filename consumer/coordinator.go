package consumer

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/cluster"
	"highwater/internal/notify"
	"highwater/internal/settings"
	"highwater/internal/types"
)

const (
	// requestTimeout bounds the wait for other nodes. It outlasts an election, and is short of the
	// shortest usual session, whose heartbeats queue behind a commit on the same connection.
	requestTimeout = 4 * time.Second

	// A wait for a leader looks again at these intervals, besides whenever leadership moves.
	firstPause   = 5 * time.Millisecond
	longestPause = 250 * time.Millisecond
)

// Coordinator serves the groups of the shards that this node leads, and applies other
// coordinators' commands to the partitions that it leads. It is safe for concurrent use.
type Coordinator struct {
	host     host
	settings settings.Node
	logger   hclog.Logger

	// wanted asks Run to look for shards to take over.
	wanted chan struct{}

	shardsMu sync.RWMutex // guards shards
	shards   map[types.RaftGroup]*shard
}

// New returns a node's coordinator. It takes other nodes' calls at once, and serves groups during Run.
func New(member *cluster.Cluster, s settings.Node, logger hclog.Logger) *Coordinator {
	c := newCoordinator(clusterHost{member}, s, logger)
	member.Handle(methodOrder, func(ctx context.Context, _ types.NodeID, body []byte) ([]byte, error) {
		return c.serveOrder(ctx, body)
	})
	return c
}

func newCoordinator(h host, s settings.Node, logger hclog.Logger) *Coordinator {
	return &Coordinator{host: h, settings: s, logger: logger, wanted: make(chan struct{}, 1), shards: map[types.RaftGroup]*shard{}}
}

// Run takes over each shard that this node comes to lead, until ctx ends.
func (c *Coordinator) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()

	// Each term gets one shard at most. A second would use the sequence numbers of the first again.
	taken := map[types.RaftGroup]types.Term{}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		changed := c.host.leadershipChanged()
		ids := c.shardIDs()
		for _, id := range ids {
			l, err := c.host.lead(id)
			if err != nil || l.Term() <= taken[id] {
				continue
			}
			taken[id] = l.Term()
			s, err := loadShard(c, id, len(ids), l)
			if err != nil {
				c.logger.Error("cannot serve the groups of a shard", "shard", id.Partition(), "error", err)
				continue
			}
			c.shardsMu.Lock()
			c.shards[id] = s
			c.shardsMu.Unlock()
			running.Go(func() { s.run(ctx) })
		}
		select {
		case <-changed:
		case <-c.wanted:
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// shardIDs lists the shards. There are none before the first group is looked for.
func (c *Coordinator) shardIDs() []types.RaftGroup {
	topic := c.host.metadata().Coordinators()
	if topic == nil {
		return nil
	}
	ids := make([]types.RaftGroup, len(topic.Partitions))
	for p := range ids {
		ids[p] = topic.Serial.Group(types.PartitionID(p))
	}
	return ids
}

// shardID returns a group's shard. Stored records and fences depend on this hash, so it cannot change.
func (c *Coordinator) shardID(group string) (types.RaftGroup, bool) {
	topic := c.host.metadata().Coordinators()
	if topic == nil {
		return 0, false
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(group)) // a hash takes everything
	return topic.Serial.Group(types.PartitionID(hash.Sum32() % uint32(len(topic.Partitions)))), true
}

// Locate returns the node that coordinates a group.
func (c *Coordinator) Locate(ctx context.Context, group string) (types.NodeID, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := c.host.makeShards(ctx); err != nil {
		return types.NoNode, fmt.Errorf("%w (%s)", ErrNoCoordinator, err.Error())
	}
	for pause := c.pauser(); ; {
		if id, ok := c.shardID(group); ok {
			if leader := c.host.leader(id); leader != types.NoNode {
				return leader, nil
			}
		}
		if !pause(ctx) {
			return types.NoNode, ErrNoCoordinator
		}
	}
}

// shardOf returns the shard of a group that this node coordinates.
func (c *Coordinator) shardOf(ctx context.Context, group string) (*shard, error) {
	if len(group) > maxGroupIDBytes {
		return nil, ErrInvalidGroupID
	}
	id, ok := c.shardID(group)
	if !ok {
		return nil, ErrNotCoordinator
	}
	s, err := c.awaitShard(ctx, id)
	if err != nil {
		return nil, ErrNotCoordinator // the one answer that clients expect from every group API
	}
	return s, nil
}

// namedShardOf is shardOf for the APIs that refuse the empty group id. Old clients commit under it.
func (c *Coordinator) namedShardOf(ctx context.Context, group string) (*shard, error) {
	if group == "" {
		return nil, ErrInvalidGroupID
	}
	return c.shardOf(ctx, group)
}

var errLedElsewhere = errors.New("another node leads the shard")

// awaitShard returns a shard that this node leads. It waits out an election, and the loading after it.
func (c *Coordinator) awaitShard(ctx context.Context, id types.RaftGroup) (*shard, error) {
	if s := c.served(id); s != nil {
		return s, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for pause := c.pauser(); ; {
		if leader := c.host.leader(id); leader != types.NoNode && leader != c.host.self() {
			return nil, errLedElsewhere
		}
		notify.Poke(c.wanted)
		if !pause(ctx) {
			return nil, ErrUnavailable
		}
		if s := c.served(id); s != nil {
			return s, nil
		}
	}
}

func (c *Coordinator) served(id types.RaftGroup) *shard {
	c.shardsMu.RLock()
	defer c.shardsMu.RUnlock()
	if s := c.shards[id]; s != nil && !s.over() {
		return s
	}
	return nil
}

// release forgets a shard whose term is over.
func (c *Coordinator) release(s *shard) {
	c.shardsMu.Lock()
	defer c.shardsMu.Unlock()
	if c.shards[s.id] == s {
		delete(c.shards, s.id)
	}
}

// pauser returns the wait between two attempts to reach a leader. It reports false once ctx has ended.
func (c *Coordinator) pauser() func(context.Context) bool {
	next := firstPause
	return func(ctx context.Context) bool {
		select {
		case <-c.host.leadershipChanged():
		case <-time.After(next):
			next = min(2*next, longestPause)
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
}
