package cluster

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/internal/wire"
	"highwater/transport"
)

// methodWatch answers once the node's claims differ from the edition that the caller has.
const methodWatch transport.Method = "leaders.watch"

// Leadership is who leads a partition, as far as this node knows.
type Leadership struct {
	Leader types.NodeID // NoNode if none is known to be up
	Epoch  types.LeaderEpoch
	ISR    []types.NodeID
}

// claim is a node's word that it leads a partition.
type claim struct {
	term types.Term
	isr  []types.NodeID
}

// claims is all that one node leads. It never changes; a new edition replaces it.
type claims struct {
	edition uint64 // random, so that a restart cannot repeat one
	groups  map[types.RaftGroup]claim
	stale   bool // the node has stopped answering since
}

// leaderBoard holds every node's claims. Leaders change too often, and matter too much, to go
// through the metadata group: each node asks each other node directly.
type leaderBoard struct {
	ownChanged chan struct{} // a replica here has news
	published  notify.Signal // this node's claims have changed
	changed    notify.Signal // anybody's have

	mu     sync.RWMutex // guards byNode
	byNode map[types.NodeID]claims
}

func (b *leaderBoard) get(node types.NodeID) claims {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.byNode[node]
}

func (b *leaderBoard) set(node types.NodeID, c claims) {
	b.mu.Lock()
	b.byNode[node] = c
	b.mu.Unlock()
	b.changed.Notify()
}

// Leadership returns the claim with the highest term. A deposed leader may still make a lower one.
func (c *Cluster) Leadership(t *metadata.Topic, p types.PartitionID) Leadership {
	group := t.Serial.Group(p)
	best := Leadership{Leader: types.NoNode, Epoch: types.NoLeaderEpoch}
	c.leaders.mu.RLock()
	defer c.leaders.mu.RUnlock()
	for _, node := range t.Partitions[p].Replicas {
		all := c.leaders.byNode[node]
		switch claim, ok := all.groups[group]; {
		case !ok || claim.term.Epoch() < best.Epoch:
		case all.stale:
			best = Leadership{Leader: types.NoNode, Epoch: claim.term.Epoch()}
		default:
			best = Leadership{Leader: node, Epoch: claim.term.Epoch(), ISR: claim.isr}
		}
	}
	return best
}

// LeadershipChanged returns a channel that is closed when any partition's Leadership next changes.
func (c *Cluster) LeadershipChanged() <-chan struct{} { return c.leaders.changed.Next() }

// publishClaims keeps this node's claims current. It also ticks, as a follower leaves the in-sync
// set by doing nothing.
func (c *Cluster) publishClaims(ctx context.Context) {
	for {
		started := time.Now()
		groups := map[types.RaftGroup]claim{}
		for _, s := range c.replicas.all() {
			if lead := s.lead(); lead != nil {
				groups[s.label.Group()] = claim{lead.Term(), lead.InSync()}
			}
		}
		old := c.leaders.get(c.Self())
		if old.groups == nil || !maps.EqualFunc(groups, old.groups, sameClaim) {
			c.leaders.set(c.Self(), claims{edition: rand.Uint64() | 1, groups: groups})
			c.leaders.published.Notify()
		}
		// A storm of elections is to cost only a share of one core here.
		if !notify.Sleep(ctx, min(10*time.Since(started), tick)) {
			return
		}
		select {
		case <-c.leaders.ownChanged:
		case <-time.After(notify.UntilTick(min(c.replicas.rest(), max(tick, c.settings.ReplicaLagTimeMax/2)))):
		case <-ctx.Done():
		}
	}
}

func sameClaim(a, b claim) bool { return a.term == b.term && slices.Equal(a.isr, b.isr) }

// watchTime is how long a watch waits for news. Its end shows the caller that the line is alive.
const watchTime = 10 * time.Second

func (c *Cluster) serveWatch(ctx context.Context, _ types.NodeID, body []byte) ([]byte, error) {
	known, err := decodeWatch(body)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, watchTime)
	defer cancel()
	if c.leaders.published.Await(ctx, func() bool { return c.leaders.get(c.Self()).edition != known }) != nil {
		return nil, nil
	}
	return c.leaders.get(c.Self()).encode(), nil
}

// watchPeers follows the claims of every other node.
func (c *Cluster) watchPeers(ctx context.Context) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watched := map[types.NodeID]bool{}
	_ = c.mesh.Await(ctx, func() bool { // until ctx ends
		for _, node := range c.mesh.Peers() {
			if !watched[node] {
				watched[node] = true
				watchers.Go(func() { c.watchPeer(ctx, node) })
			}
		}
		return false
	})
}

func (c *Cluster) watchPeer(ctx context.Context, node types.NodeID) {
	for ctx.Err() == nil && !c.State().Removed(node) {
		peersChanged := c.mesh.Changed()
		known := c.leaders.get(node)
		reply, err := c.mesh.Call(ctx, node, methodWatch, encodeWatch(known.edition))
		if err == nil && len(reply) == 0 {
			continue
		}
		if err == nil {
			var fresh claims
			if fresh, err = decodeClaims(reply); err == nil {
				c.leaders.set(node, fresh)
				continue
			}
		}
		if !known.stale {
			c.leaders.set(node, claims{groups: known.groups, stale: true})
		}
		retry := tick
		if _, up := c.mesh.Up(node); up {
			retry = 10 * time.Millisecond // it is starting, and does not serve the call yet
		}
		select {
		case <-peersChanged:
		case <-time.After(retry):
		case <-ctx.Done():
		}
	}
}

func encodeWatch(edition uint64) []byte {
	var w wire.Writer
	w.Uint(edition)
	return w.Encoded()
}

func decodeWatch(body []byte) (edition uint64, err error) {
	r := wire.NewReader(body)
	return r.Uint(), r.Finish()
}

func (c claims) encode() []byte {
	var w wire.Writer
	w.Uint(c.edition)
	w.Count(len(c.groups))
	for group, claim := range c.groups {
		w.Uint(uint64(group))
		w.Uint(uint64(claim.term))
		w.Count(len(claim.isr))
		for _, node := range claim.isr {
			w.Int(int64(node))
		}
	}
	return w.Encoded()
}

func decodeClaims(body []byte) (claims, error) {
	r := wire.NewReader(body)
	c := claims{edition: r.Uint(), groups: map[types.RaftGroup]claim{}}
	for range r.Count(3) {
		group, cl := types.RaftGroup(r.Uint()), claim{term: types.Term(r.Uint())}
		for range r.Count(1) {
			cl.isr = append(cl.isr, types.NodeID(r.Int32()))
		}
		c.groups[group] = cl
	}
	return c, r.Finish()
}
