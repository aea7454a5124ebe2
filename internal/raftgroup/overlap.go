package raftgroup

import (
	"slices"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
)

// Overlap is Log.StoreLogs in two halves.
//
// Raft stores a leader's entries, counts that copy, and only then sends them: two syncs in a row,
// during the first of which it also commits nothing. Given only the first half, it counts a copy that
// is not durable yet. That is safe as long as no commit can rest on it, so the transport holds back
// each follower's answer until the leader has synced the same entries.
type Overlap interface {
	AppendLogs(entries []*raft.Log) error
	// SyncThrough may run beside any other call.
	SyncThrough(index types.Index) error
}

// overlaps is false wherever the leader's copy alone could commit an entry.
func (g *Group) overlaps(entries []*raft.Log) bool {
	return g.config.Overlap != nil && g.isLeader() && len(g.Roster().Voters) > 1 &&
		!slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type == raft.LogConfiguration })
}

func (g *Group) appendAndSyncLater(entries []*raft.Log) error {
	err := g.write("append to the log", func() error { return g.config.Overlap.AppendLogs(entries) })
	if err == nil {
		last := types.Index(entries[len(entries)-1].Index)
		g.syncing.Go(func() { _ = (*host)(g).Durable(last) }) // the owner sees Done
	}
	return err
}

func (h *host) Durable(index types.Index) error {
	if h.config.Overlap == nil {
		return nil
	}
	return (*Group)(h).write("sync the log", func() error { return h.config.Overlap.SyncThrough(index) })
}
