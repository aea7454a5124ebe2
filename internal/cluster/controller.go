package cluster

import (
	"context"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/transport"
)

// tick paces the checks that depend on time passing.
const tick = 250 * time.Millisecond

// control does the controller's duties whenever this node leads the metadata group.
func (c *Cluster) control(ctx context.Context) {
	for ctx.Err() == nil {
		roleChanged, peersChanged, applied := c.metadata.group.RoleChanged(), c.mesh.Changed(), c.metadata.changed.Next()
		for _, n := range c.State().Nodes() {
			c.mesh.AddPeer(n.ID, n.PeerAddress)
		}
		if _, leading := c.metadata.group.Leading(); leading {
			c.registerNodes(ctx)
			c.metadata.group.Converge(metadataRoster(c.State().Nodes(), c.metadata.group.Roster()))
		}
		select {
		case <-roleChanged:
		case <-peersChanged:
		case <-applied:
		case <-time.After(tick):
		case <-ctx.Done():
		}
	}
}

// registerNodes records what each node says of itself. It believes only the connections that the
// controller has dialled, so a stray process with a live node's id cannot take that node's place.
func (c *Cluster) registerNodes(ctx context.Context) {
	state := c.State()
	var changed []metadata.Node
	for _, id := range append(c.mesh.Peers(), c.Self()) {
		identity, up := c.mesh.Up(id)
		if !up && len(state.Nodes()) == 0 && time.Since(c.started) < c.settings.SessionTimeout {
			return // a new cluster's first topic should not miss a node that is a moment late
		}
		if known, _ := state.Node(id); up && known != nodeOf(identity) {
			changed = append(changed, nodeOf(identity))
		}
	}
	if len(changed) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, c.settings.SessionTimeout)
	defer cancel()
	if _, err := c.metadata.commit(ctx, metadata.Command{RegisterNodes: changed}); err != nil {
		c.logger.Debug("cannot register nodes yet", "error", err)
		return
	}
	for _, n := range changed {
		c.logger.Info("registered a node", "node", n.ID, "address", n.Address, "directory", n.Incarnation)
	}
}

func nodeOf(i transport.Identity) metadata.Node {
	return metadata.Node{ID: i.Node, Incarnation: i.Incarnation, Address: i.Address, PeerAddress: i.PeerAddress, Rack: i.Rack}
}

// metadataRoster keeps the vote with the nodes that have it, and gives free seats to the lowest ids.
func metadataRoster(nodes []metadata.Node, current *raftgroup.Roster) raftgroup.Roster {
	votes := map[types.NodeID]bool{}
	for _, m := range current.Voters {
		votes[m.Node] = true
	}
	var wanted raftgroup.Roster
	for _, n := range nodes {
		if votes[n.ID] || len(votes) < maxMetadataVoters {
			votes[n.ID] = true
			wanted.Voters = append(wanted.Voters, n.Member())
		} else {
			wanted.Learners = append(wanted.Learners, n.Member())
		}
	}
	return wanted
}
