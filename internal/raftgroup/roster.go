package raftgroup

import (
	"slices"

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

func (g *Group) isUp(m types.Member) bool {
	identity, up := g.config.Mesh.Up(m.Node)
	return up && identity.Member == m.Directory()
}
