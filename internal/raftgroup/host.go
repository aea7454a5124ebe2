package raftgroup

import (
	"github.com/hashicorp/raft"

	"highwater/internal/diskspace"
	"highwater/internal/types"
)

// host is the Group as its transport sees it.
type host Group

func (h *host) Term() types.Term      { return (*Group)(h).Term() }
func (h *host) Stalled() bool         { return h.stalls.Load() > 0 }
func (h *host) Floor() types.Position { return h.config.Archive.Floor() }

func (h *host) running() bool {
	select {
	case <-h.started:
		return true
	default:
		return false
	}
}

func (h *host) Role() raft.RaftState {
	if !h.running() {
		return raft.Follower
	}
	return h.raft.State()
}

func (h *host) KnowsLeader() bool {
	if !h.running() {
		return false
	}
	address, _ := h.raft.LeaderWithID()
	return address != ""
}

func (h *host) Members() (voters, learners []types.Member) {
	<-h.started
	roster := (*Group)(h).Roster()
	return roster.Voters, roster.Learners
}

func (h *host) Reach(leader types.Member, floor types.Position) bool {
	return h.config.Archive.Reach(leader, floor)
}

func (h *host) Reluctant() bool {
	return h.config.Reluctant() || h.Stalled() || (*Group)(h).disk(h.self) != diskspace.Ample
}

func (h *host) Replicates(term types.Term, to types.Member) bool {
	<-h.started
	g := (*Group)(h)
	return g.Leads(term) && g.Roster().Has(to)
}

func (h *host) Progressed(joined bool) {
	h.progressed.Notify()
	if joined && h.config.OnJoin != nil {
		h.config.OnJoin()
	}
}
