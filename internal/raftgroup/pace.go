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

// HasRoom reports whether the leader of a term and a majority of the voters have room for more
// records. A voter that has not said otherwise has.
func (g *Group) HasRoom(term types.Term) bool {
	if g.config.Disk.Level() != diskspace.Ample {
		return false
	}
	roster, full := g.Roster(), 0
	for _, m := range roster.Voters {
		if g.endpoint.Progress(term, m).Disk != diskspace.Ample {
			full++
		}
	}
	if full == 0 {
		return true
	}
	// One that is down may be said to have room, but then the full ones would take every record.
	return g.majorityOf(func(m types.Member) bool { return g.isUp(m) && g.endpoint.Progress(term, m).Disk == diskspace.Ample })
}

// majorityOf reports whether the leader and those of its followers that pass a test are a majority.
func (g *Group) majorityOf(passes func(types.Member) bool) bool {
	roster, count := g.Roster(), 0
	for _, m := range roster.Voters {
		if m == g.self || passes(m) {
			count++
		}
	}
	return count >= roster.Majority()
}

func (h *host) Withholds(to types.Member, req *raft.AppendEntriesRequest) bool {
	<-h.started
	g, term := (*Group)(h), types.Term(req.Term)
	follower := g.endpoint.Progress(term, to)
	if follower.Disk < diskspace.Scarce || !slices.ContainsFunc(req.Entries, g.config.Archive.HoldsRecords) {
		return false
	}
	// Of two that are short of space, the one that is behind waits.
	return follower.Disk >= diskspace.Exhausted || !slices.Contains(g.Roster().Voters, to) || g.majorityOf(func(m types.Member) bool {
		other := g.endpoint.Progress(term, m)
		return g.isUp(m) && (other.Disk < diskspace.Scarce || other.Disk == diskspace.Scarce && other.Match > follower.Match)
	})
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

// Pace never holds back a follower that is keeping up, or one that commits depend on.
func (h *host) Pace(to types.Member, req *raft.AppendEntriesRequest, size int) error {
	g, term := (*Group)(h), types.Term(req.Term)
	keepsUp := func(m types.Member) bool { return g.caughtUpWithin(term, m, keepingUp) }
	if g.config.CatchUp == nil || size == 0 || req.PrevLogEntry >= req.LeaderCommitIndex || keepsUp(to) {
		return nil
	}
	if slices.Contains(g.Roster().Voters, to) && !g.majorityOf(keepsUp) {
		return nil
	}
	return g.config.CatchUp.Wait(g.ctx, g.pacer.charge(to.Node, size, g.config.Archive.Appended()))
}
