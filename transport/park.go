package transport

import (
	"github.com/hashicorp/raft"

	"highwater/internal/types"
)

// Appending must be called before the instance stores entries, with the last of them, and before it
// starts, with the last that it has.
func (e *Endpoint) Appending(end types.Position) {
	e.mu.Lock()
	e.end = end
	e.mu.Unlock()
	e.stirred.Notify()
}

// park reports whether an append says nothing new, so that it can be answered here. If the follower
// also has the whole log and knows that it is committed, park first waits until there is news: Raft
// would otherwise come back with the same append after each CommitTimeout.
//
// The answer carries no entry, so Raft counts nothing toward a commit by it.
func (e *Endpoint) park(to types.Member, req *raft.AppendEntriesRequest) bool {
	if len(req.Entries) > 0 {
		return false
	}
	stirred := e.stirred.Next()
	replicates := e.host.Replicates(types.Term(req.Term), to)
	e.mu.Lock()
	defer e.mu.Unlock()
	f := e.followers[to]
	if f == nil || f.refused || e.term != types.Term(req.Term) || f.Match != types.Index(req.PrevLogEntry) || f.told < req.LeaderCommitIndex {
		return false
	}
	if replicates && e.end.Index == f.Match && req.LeaderCommitIndex == req.PrevLogEntry {
		f.parked = true
		e.mu.Unlock()
		select {
		case <-stirred:
		case <-e.ctx.Done():
		}
		e.mu.Lock()
		if !f.parked {
			return false // it has restarted, or is in a later term
		}
		f.parked = false
	}
	if req.LeaderCommitIndex > 0 {
		f.CaughtUp = later(f.CaughtUp, f.lastAnswer())
	}
	return true
}

// unpark has the next append to a follower go out, whatever it says. The caller holds e.mu.
func (e *Endpoint) unpark(f *follower) {
	f.Progress, f.parked = f.progress(), false
	e.stirred.Notify()
}
