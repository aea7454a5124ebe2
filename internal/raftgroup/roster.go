package raftgroup

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
)

// Roster is the members of a group. Learners copy the log, but do not vote or count toward a commit.
type Roster struct {
	Voters, Learners []types.Member

	source []raft.Server // what it was parsed from
}

// Has reports whether a member is a voter or a learner.
func (r *Roster) Has(m types.Member) bool {
	return slices.Contains(r.Voters, m) || slices.Contains(r.Learners, m)
}

// Majority returns how many voters it takes to commit.
func (r *Roster) Majority() int { return len(r.Voters)/2 + 1 }

func serverID(m types.Member) raft.ServerID           { return raft.ServerID(m.String()) }
func serverAddress(m types.Member) raft.ServerAddress { return raft.ServerAddress(m.String()) }

// Roster returns the latest configuration in this instance's log, committed or not.
func (g *Group) Roster() *Roster {
	servers := g.raft.GetConfiguration().Configuration().Servers
	if cached := g.roster.Load(); cached != nil && slices.Equal(cached.source, servers) {
		return cached
	}
	r := &Roster{source: servers}
	for _, s := range servers {
		m, err := types.ParseMember(string(s.ID))
		if err != nil {
			m = types.Member{Node: types.NoNode} // it still counts toward the majority
		}
		if s.Suffrage == raft.Voter {
			r.Voters = append(r.Voters, m)
		} else {
			r.Learners = append(r.Learners, m)
		}
	}
	g.roster.Store(r)
	return r
}

// Converge takes the leader's group one step toward a wanted roster, if a step is due. Call it
// again and again: Raft takes one change at a time.
//
// A node that returns with a new data directory is a new member. Its old self is removed, which
// costs nothing as that can never answer again. The new one then learns the log, and votes only
// once it has caught up.
func (g *Group) Converge(wanted Roster) {
	term, leading := g.Leading()
	if !leading {
		return
	}
	// Raft turns the change down while another is under way, and the next call asks again.
	const patience = 10 * time.Millisecond
	current := g.Roster()
	for _, m := range slices.Concat(wanted.Voters, wanted.Learners) {
		settled := slices.Contains(current.Voters, m) || current.Has(m) && slices.Contains(wanted.Learners, m)
		// The wanted roster may be stale. What the node says of itself is not.
		if settled || !g.isUp(m) {
			continue
		}
		switch old, replaced := current.formerSelf(m); {
		case replaced:
			g.config.Logger.Info("removing a replica whose node has a new data directory", "member", old)
			g.raft.RemoveServer(serverID(old), 0, patience)
		case !current.Has(m):
			g.config.Logger.Info("adding a replica as a learner", "member", m)
			g.raft.AddNonvoter(serverID(m), serverAddress(m), 0, patience)
		case g.caughtUpWithin(term, m, time.Second):
			g.config.Logger.Info("giving a replica its vote", "member", m)
			g.raft.AddVoter(serverID(m), serverAddress(m), 0, patience)
		default:
			continue
		}
		return
	}
}

func (r *Roster) formerSelf(m types.Member) (types.Member, bool) {
	for _, old := range slices.Concat(r.Voters, r.Learners) {
		if old.Node == m.Node && old != m {
			return old, true
		}
	}
	return types.Member{}, false
}

func (g *Group) isUp(m types.Member) bool {
	identity, up := g.config.Mesh.Up(m.Node)
	return up && identity.Member == m.Directory()
}
