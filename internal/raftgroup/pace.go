package raftgroup

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/diskspace"
	"highwater/internal/types"
)

// keepingUp is how lately a follower must have reached the commit index to count as keeping up.
const keepingUp = 2 * time.Second

func (g *Group) disk(m types.Member) diskspace.Level { return g.config.Mesh.Disk(m.Node) }

// HasRoom reports whether this instance and a majority of the voters have room for more records.
func (g *Group) HasRoom() bool {
	full := func(m types.Member) bool { return g.disk(m) != diskspace.Ample }
	if !slices.ContainsFunc(g.Roster().Voters, full) {
		return true
	}
	// One that is down may have room, but then the full ones would take every record.
	return !full(g.self) && g.majorityOf(func(m types.Member) bool { return g.isUp(m) && !full(m) })
}

// majorityOf reports whether the leader and those of its followers that pass a test are a majority.
func (g *Group) majorityOf(passes func(types.Member) bool) bool {
	roster, count := g.Roster(), 0
	for _, m := range roster.Voters {
		if m == g.self || passes(m) {
			count++
		}
	}
	return count >= roster.majority()
}

func (h *host) Withholds(to types.Member, req *raft.AppendEntriesRequest) bool {
	<-h.started
	g, term := (*Group)(h), types.Term(req.Term)
	disk := g.disk(to)
	if disk < diskspace.Scarce || !slices.ContainsFunc(req.Entries, g.config.Archive.HoldsRecords) {
		return false
	}
	// Of two that are short of space, the one that is behind waits.
	serves := func(m types.Member) bool {
		ahead := g.endpoint.Progress(term, m).Match > g.endpoint.Progress(term, to).Match
		return g.isUp(m) && g.caughtUpWithin(term, m, keepingUp) && (g.disk(m) < diskspace.Scarce || g.disk(m) == diskspace.Scarce && ahead)
	}
	return disk >= diskspace.Exhausted || !slices.Contains(g.Roster().Voters, to) || g.majorityOf(serves)
}

// pacer charges a follower that is behind for what it is sent, less what the log has gained
// meanwhile. So its backlog shrinks at the limit's rate, however fast the producers are.
type pacer struct {
	mu   sync.Mutex             // guards seen
	seen map[types.NodeID]int64 // Archive.Appended, at the last paced append to that node
}

func (p *pacer) charge(to types.NodeID, size int, appended int64) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen == nil {
		p.seen = map[types.NodeID]int64{}
	}
	gained := appended - p.seen[to]
	p.seen[to] = appended
	return int(max(0, int64(size)-gained))
}

// Needs reports whether commits depend on a node's voter: without it, too few are keeping up.
func (g *Group) Needs(node types.NodeID) bool {
	term := g.Term()
	return slices.ContainsFunc(g.Roster().Voters, func(m types.Member) bool { return m.Node == node }) &&
		!g.majorityOf(func(m types.Member) bool { return m.Node != node && g.caughtUpWithin(term, m, keepingUp) })
}

// Pace never holds back a follower that is keeping up, or one that commits depend on.
func (h *host) Pace(to types.Member, req *raft.AppendEntriesRequest, size int) error {
	g, term := (*Group)(h), types.Term(req.Term)
	if g.config.CatchUp == nil || size == 0 || req.PrevLogEntry >= req.LeaderCommitIndex || g.caughtUpWithin(term, to, keepingUp) || g.Needs(to.Node) {
		return nil
	}
	return g.config.CatchUp.Wait(g.ctx, g.pacer.charge(to.Node, size, g.config.Archive.Appended()))
}
