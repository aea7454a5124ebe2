package raftgroup

import (
	"slices"
	"sync/atomic"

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

// majority returns how many voters it takes to commit.
func (r *Roster) majority() int { return len(r.Voters)/2 + 1 }

func serverID(m types.Member) raft.ServerID           { return raft.ServerID(m.String()) }
func serverAddress(m types.Member) raft.ServerAddress { return raft.ServerAddress(m.String()) }

// rosterCache spares Roster the future that Raft allocates each time it is asked. Raft changes its
// configuration only after it has stored one or cut its log, and before it applies the entry there.
type rosterCache struct {
	change  atomic.Pointer[types.Index] // where the log last did so; a new pointer each time
	applied atomic.Uint64
	last    atomic.Pointer[cachedRoster]
}

type cachedRoster struct {
	*Roster
	after *types.Index // the change that was applied before it was read
	final bool         // false if that was not applied yet
}

func (c *rosterCache) mayChange(at uint64) { c.change.Store(new(types.Index(at))) }

// Roster returns the latest configuration in this instance's log, committed or not.
func (g *Group) Roster() *Roster {
	c := &g.roster
	change, last := c.change.Load(), c.last.Load()
	if last != nil && last.final && last.after == change {
		return last.Roster
	}
	next := &cachedRoster{after: change, final: change == nil || types.Index(c.applied.Load()) >= *change}
	if servers := g.raft.GetConfiguration().Configuration().Servers; last != nil && slices.Equal(last.source, servers) {
		next.Roster = last.Roster
	} else {
		next.Roster = parseRoster(servers)
	}
	c.last.Store(next)
	return next.Roster
}

func parseRoster(servers []raft.Server) *Roster {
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
	return r
}

func (g *Group) isUp(m types.Member) bool {
	identity, up := g.config.Mesh.Up(m.Node)
	return up && identity.Member == m.Directory()
}
