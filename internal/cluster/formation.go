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

// form gives a new data directory its cluster.
//
// If any listed peer has a cluster, the node joins that one. Only when every listed peer answers
// that it has none does the one with the lowest id found it. So a node that lost its disk cannot
// found a second cluster, even while all the others are down.
func (c *Cluster) form(ctx context.Context) error {
	const patience = 2 * time.Second
	var reported string
	for started := time.Now(); ; {
		id, founders, waitingFor := decideFormation(c.mesh.Self(), c.survey(ctx))
		if id != "" {
			if err := c.dir.SetCluster(id, founders); err != nil {
				return err
			}
			c.mesh.SetCluster(id, founders)
			c.logger.Info("the data directory now belongs to a cluster", "cluster", id)
			return nil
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

// answer is what a listed peer said, or why it said nothing.
type answer struct {
	transport.Identity
	err error
}

// survey asks every listed peer who it is.
func (c *Cluster) survey(ctx context.Context) map[types.NodeID]answer {
	var mu sync.Mutex // guards answers
	answers := map[types.NodeID]answer{}
	var asking sync.WaitGroup
	for id, address := range c.listed {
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
	votes := map[string]int{}
	for _, a := range c.survey(ctx) {
		if a.err != nil || a.Cluster == "" || a.Cluster == c.ID() {
			continue
		}
		if votes[a.Cluster]++; votes[a.Cluster] > len(c.listed)/2 {
			return fmt.Errorf("data directory %s belongs to cluster %s, but the peers belong to cluster %s; check --data-dir and --peers",
				c.dir.Path, c.ID(), a.Cluster)
		}
	}
	return nil
}
