package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/transport"
)

// maxMetadataVoters bounds the metadata group's voters. Further nodes follow it as learners.
const maxMetadataVoters = 5

// form gives a new data directory its cluster: the one that admits it if it has seeds, and otherwise
// that of its listed peers.
func (c *Cluster) form(ctx context.Context) error {
	const patience = 2 * time.Second
	attempt := c.tryPeers
	if len(c.seeds) > 0 {
		attempt = c.trySeeds
	} else if len(c.listed) == 1 {
		notify.Sleep(ctx, callerTime)
	}
	var reported string
	for started := time.Now(); ; {
		waitingFor, err := attempt(ctx)
		if waitingFor == "" || err != nil {
			return err
		}
		if waitingFor != reported && time.Since(started) > patience && ctx.Err() == nil {
			reported = waitingFor
			c.logger.Warn("cannot form the cluster yet", "reason", waitingFor)
		}
		if !notify.Sleep(ctx, min(20*time.Millisecond+time.Since(started)/20, 250*time.Millisecond)) {
			return ctx.Err()
		}
	}
}

// callerTime is how long a node that lists no peer listens before it founds a cluster. It may have
// lost its directory after others joined it, and those dial it more often than this.
const callerTime = 400 * time.Millisecond

// tryPeers joins the cluster that any listed peer has. Only when every listed peer answers that it
// has none does the one with the lowest id found it. So a node that lost its disk cannot found a
// second cluster, even while all the others are down.
func (c *Cluster) tryPeers(ctx context.Context) (waitingFor string, err error) {
	answers := c.identify(ctx, c.listed)
	id, founders, waitingFor := decideFormation(c.mesh.Self(), answers)
	known := id != "" && slices.ContainsFunc(slices.Collect(maps.Values(answers)), func(a answer) bool { return a.Cluster == id })
	if !known {
		if claimed, waitingFor, err := c.tryCaller(ctx); claimed {
			return waitingFor, err
		}
	}
	if id == "" {
		return waitingFor, nil
	}
	return "", c.setCluster(id, founders)
}

func (c *Cluster) setCluster(id string, founders []types.Member) error {
	if err := c.dir.SetCluster(id, founders); err != nil {
		return err
	}
	c.mesh.SetCluster(id, founders)
	c.logger.Info("the data directory now belongs to a cluster", "cluster", id)
	return nil
}

// answer is what a listed peer said, or why it said nothing.
type answer struct {
	transport.Identity
	err error
}

// identify asks peers who they are.
func (c *Cluster) identify(ctx context.Context, peers map[types.NodeID]string) map[types.NodeID]answer {
	var mu sync.Mutex // guards answers
	answers := map[types.NodeID]answer{}
	var asking sync.WaitGroup
	for id, address := range peers {
		if id == c.Self() {
			continue
		}
		asking.Go(func() {
			identity, err := c.mesh.Identify(ctx, address)
			if err == nil && identity.Node != id {
				err = fmt.Errorf("the node at %s has id %d", address, identity.Node)
			}
			mu.Lock()
			defer mu.Unlock()
			answers[id] = answer{identity, err}
		})
	}
	asking.Wait()
	return answers
}

// decideFormation returns a cluster to join or to found, with its founders, or else what to wait for.
func decideFormation(self transport.Identity, answers map[types.NodeID]answer) (id string, founders []types.Member, waitingFor string) {
	fresh := []types.Member{self.Member}
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		switch a := answers[node]; {
		case a.err != nil:
			waitingFor = fmt.Sprintf("node %d does not answer, and a new cluster needs every listed peer: %v", node, a.err)
		case a.Cluster != "" && id != "" && a.Cluster != id:
			return "", nil, fmt.Sprintf("the listed peers belong to different clusters, %s and %s; check --peers", id, a.Cluster)
		case a.Cluster != "":
			id, founders = a.Cluster, a.Founders
		case !slices.Equal(a.Listed, self.Listed):
			waitingFor = fmt.Sprintf("node %d lists the peers %v, and this node %v; give all the same --peers", node, a.Listed, self.Listed)
		default:
			fresh = append(fresh, a.Member)
		}
	}
	switch {
	case id != "":
		return id, founders, ""
	case waitingFor != "":
		return "", nil, waitingFor
	case self.Node != self.Listed[0]:
		return "", nil, fmt.Sprintf("node %d, which has the lowest id, has yet to found it", self.Listed[0])
	}
	return randomID().String(), fresh[:min(len(fresh), maxMetadataVoters)], ""
}

// randomID returns an id in the style of Kafka's, which never starts with a dash.
func randomID() types.TopicID {
	for {
		var id types.TopicID
		_, _ = rand.Read(id[:]) // it never fails
		if id.String()[0] != '-' {
			return id
		}
	}
}

// checkNotForeign fails if most of the listed nodes agree on a cluster that is not this
// directory's. Where they are split, nobody can tell who is wrong: both sides log it, and refuse each other.
func (c *Cluster) checkNotForeign(ctx context.Context) error {
	if err := c.checkSeeds(ctx); err != nil {
		return err
	}
	// Another cluster may have the addresses of removed nodes by now.
	listed := maps.Clone(c.listed)
	maps.DeleteFunc(listed, func(id types.NodeID, _ string) bool { return c.State().Removed(id) })
	votes := map[string]int{}
	for _, a := range c.identify(ctx, listed) {
		if a.err != nil || a.Cluster == "" || a.Cluster == c.ID() {
			continue
		}
		if votes[a.Cluster]++; votes[a.Cluster] > len(listed)/2 {
			return fmt.Errorf("data directory %s belongs to cluster %s, but the peers belong to cluster %s; check --data-dir and --peers",
				c.dir.Path, c.ID(), a.Cluster)
		}
	}
	return nil
}
