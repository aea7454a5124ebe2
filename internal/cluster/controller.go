package cluster

import (
	"context"
	"slices"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/notify"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/transport"
)

// tick paces the checks that depend on time passing. The transport's rolls keep the same time.
const tick = 200 * time.Millisecond

// control keeps this node's peers in step with the metadata, and does the controller's duties
// whenever it leads the metadata group.
func (c *Cluster) control(ctx context.Context) {
	var last outlook
	for ctx.Err() == nil {
		roleChanged, peersChanged, applied := c.metadata.group.RoleChanged(), c.mesh.Changed(), c.metadata.changed.Next()
		c.dialPeers()
		if term, leading := c.metadata.group.Leading(); leading {
			c.registerNodes(ctx)
			c.seatNodes(ctx, term)
			if now := c.outlook(); now != last && c.keepUp(ctx, now.state) {
				last = now
			}
		}
		select {
		case <-roleChanged:
		case <-peersChanged:
		case <-applied:
		case <-time.After(notify.UntilTick(tick)):
		case <-ctx.Done():
		}
	}
}

// dialPeers connects to the listed nodes and the registered ones, but not to removed ones. A node
// that is both is tried at both addresses: the operator may have moved it while there was no
// controller, or it may have come back elsewhere with --join.
func (c *Cluster) dialPeers() {
	state := c.State()
	addresses := map[types.NodeID][]string{}
	for id, address := range c.listed {
		addresses[id] = []string{address}
	}
	// Until a new data directory reaches its own registration, the nodes that it sees may be long gone.
	if self, _ := state.Node(c.Self()); self.Incarnation == c.dir.Identity.Incarnation {
		for _, n := range state.Nodes() {
			addresses[n.ID] = slices.Compact(append(addresses[n.ID], n.PeerAddress))
		}
	}
	for id, list := range addresses {
		if !state.Removed(id) {
			c.mesh.AddPeer(id, list...)
		}
	}
	for _, id := range c.mesh.Peers() {
		if state.Removed(id) {
			c.mesh.RemovePeer(id)
		}
	}
}

// decree commits one of the controller's own commands, and reports whether it took effect.
func (c *Cluster) decree(ctx context.Context, command metadata.Command) bool {
	ctx, cancel := context.WithTimeout(ctx, c.settings.SessionTimeout)
	defer cancel()
	o, err := c.metadata.commit(ctx, command)
	if err == nil && o.Refusal != nil {
		err = o.Refusal
	}
	if err != nil {
		c.logger.Debug("the controller cannot change the metadata yet", "error", err)
	}
	return err == nil
}

// outlook is what upkeep depends on. Planning it takes time in a large cluster.
type outlook struct {
	state *metadata.State
	up    int
}

func (c *Cluster) outlook() outlook {
	o := outlook{state: c.State()}
	for _, n := range o.state.Nodes() {
		if c.isUp(n.ID) {
			o.up++
		}
	}
	return o
}

// keepUp starts the moves that draining and new nodes call for, and reports whether it has.
func (c *Cluster) keepUp(ctx context.Context, state *metadata.State) bool {
	plan := state.PlanUpkeep(c.shardReplicas(), c.isUp)
	return len(plan) == 0 || c.decree(ctx, metadata.Command{Reassign: plan})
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
		// A node that is too old stops by itself, and must not keep the others from being registered.
		if up && !state.Removed(id) && identity.Protocols.Newest >= state.Protocol() && !registered(state, nodeOf(identity)) {
			changed = append(changed, nodeOf(identity))
		}
	}
	if len(changed) == 0 || !c.decree(ctx, metadata.Command{RegisterNodes: changed}) {
		return
	}
	for _, n := range changed {
		c.logger.Info("registered a node", "node", n.ID, "address", n.Address, "directory", n.Incarnation, "protocol", n.Protocol)
	}
}

func nodeOf(i transport.Identity) metadata.Node {
	return metadata.Node{ID: i.Node, Incarnation: i.Incarnation, Address: i.Address, PeerAddress: i.PeerAddress, Rack: i.Rack, Protocol: i.Protocols.Newest}
}

// registered reports whether the metadata has all that a node says of itself.
func registered(state *metadata.State, n metadata.Node) bool {
	known, ok := state.Node(n.ID)
	known.Status = metadata.Active
	return ok && known == n
}

// seatNodes takes the metadata group one step toward its roster, and forgets the nodes that have left it.
func (c *Cluster) seatNodes(ctx context.Context, term types.Term) {
	group, at := c.metadata.group, c.metadata.current.Load()
	current := group.Roster()
	goal := raftgroup.Goal{Roster: metadataRoster(at.state.Nodes(), current, group.Self().Generation, c.isUp)}
	switch step := group.Converge(term, goal, at.Configuration, at.ConfigurationIndex); {
	case step.Action == raftgroup.Abdicate:
		c.handOverMetadata(ctx)
	case step.Action > raftgroup.Commit:
		for _, n := range at.state.Nodes() {
			seated := slices.ContainsFunc(slices.Concat(current.Voters, current.Learners), func(m types.Member) bool { return m.Node == n.ID })
			if n.Status == metadata.Leaving && !seated && c.decree(ctx, metadata.Command{ForgetNode: &n.ID}) {
				c.logger.Info("removed a node", "node", n.ID)
			}
		}
	}
}

// metadataRoster keeps the vote with the nodes that have it, and gives free seats to the lowest ids
// that are up. A seat is free only once the node that is leaving has given it up.
func metadataRoster(nodes []metadata.Node, current *raftgroup.Roster, era types.Generation, up func(types.NodeID) bool) raftgroup.Roster {
	votes := map[types.NodeID]bool{}
	for _, m := range current.Voters {
		votes[m.Node] = true
	}
	var wanted raftgroup.Roster
	for _, n := range nodes {
		m := types.Member{Node: n.ID, Incarnation: n.Incarnation, Generation: era}
		switch {
		case n.Status == metadata.Leaving:
		case votes[n.ID] || len(votes) < maxMetadataVoters && up(n.ID):
			votes[n.ID] = true
			wanted.Voters = append(wanted.Voters, m)
		default:
			wanted.Learners = append(wanted.Learners, m)
		}
	}
	return wanted
}
