package raftgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"highwater/internal/diskspace"
	"highwater/internal/types"
)

// Confirm returns nil only if this instance, leading in a term, had no successor when it was called.
func (g *Group) Confirm(ctx context.Context, term types.Term) error {
	return g.endpoint.Confirm(ctx, term, g.Roster().Voters)
}

// Progressed returns a channel that is closed when a follower next takes an append.
func (g *Group) Progressed() <-chan struct{} { return g.progressed.Next() }

// InSync returns the leader of a term, and the voters that have reached its commit index within maxLag.
func (g *Group) InSync(term types.Term, maxLag time.Duration) []types.NodeID {
	var inSync []types.NodeID
	for _, m := range g.Roster().Voters {
		if m == g.self || g.caughtUpWithin(term, m, maxLag) && !g.wiped(m) {
			inSync = append(inSync, m.Node)
		}
	}
	slices.Sort(inSync)
	return inSync
}

// wiped reports whether a member's node now runs on another directory. Were it to pass for in sync
// until it is removed, an operator might stop the node that the majority then rests on.
func (g *Group) wiped(m types.Member) bool {
	now, up := g.config.Mesh.Up(m.Node)
	return up && now.Member != m.Directory()
}

func (g *Group) caughtUpWithin(term types.Term, m types.Member, maxLag time.Duration) bool {
	caughtUp := g.endpoint.Progress(term, m).CaughtUp
	return !caughtUp.IsZero() && time.Since(caughtUp) <= maxLag
}

// Matches returns the last index that each other member is known to hold.
func (g *Group) Matches(term types.Term) map[types.NodeID]types.Index {
	roster, matches := g.Roster(), map[types.NodeID]types.Index{}
	for _, m := range slices.Concat(roster.Voters, roster.Learners) {
		if m != g.self {
			matches[m.Node] = g.endpoint.Progress(term, m).Match
		}
	}
	return matches
}

// Copies returns how many voters are known to hold a committed entry, the leader among them.
func (g *Group) Copies(term types.Term, index types.Index) int {
	copies := 0
	for _, m := range g.Roster().Voters {
		if m == g.self || g.endpoint.Progress(term, m).Match >= index {
			copies++
		}
	}
	return copies
}

// Replicated returns the index up to which a leader's followers have its log, counting those that
// have reached its commit index within maxLag. With no such follower, no index is too high.
func (g *Group) Replicated(maxLag time.Duration) types.Index {
	replicated := types.Index(math.MaxUint64)
	if term, leading := g.Leading(); leading {
		roster := g.Roster()
		for _, m := range slices.Concat(roster.Voters, roster.Learners) {
			if m != g.self && g.caughtUpWithin(term, m, maxLag) {
				replicated = min(replicated, g.endpoint.Progress(term, m).Match)
			}
		}
	}
	return replicated
}

// Successors returns the voters that could take over from the leader of a term without delay,
// the one with most of the log first.
func (g *Group) Successors(term types.Term) []types.Member {
	const maxLag = 2 * time.Second
	fit := slices.DeleteFunc(slices.Clone(g.Roster().Voters), func(m types.Member) bool {
		return m == g.self || !g.isUp(m) || g.disk(m) != diskspace.Ample || !g.caughtUpWithin(term, m, maxLag) || g.endpoint.Progress(term, m).Reluctant
	})
	slices.SortStableFunc(fit, func(a, b types.Member) int {
		return cmp.Compare(g.endpoint.Progress(term, b).Match, g.endpoint.Progress(term, a).Match)
	})
	return fit
}

// ErrNoSuccessor means that no other replica is fit to lead.
var ErrNoSuccessor = errors.New("no other replica is ready to lead")

// HandOver has a follower depose the leader of a term. The caller submits nothing meanwhile, and
// can simply go on after an error. Raft's own transfer is not used, as it can stick for good with
// every write refused.
func (g *Group) HandOver(ctx context.Context, term types.Term, to types.Member) error {
	err := g.progressed.Await(ctx, func() bool {
		return !g.Leads(term) || uint64(g.endpoint.Progress(term, to).Match) >= g.raft.LastIndex()
	})
	if err == nil && g.Leads(term) {
		err = g.endpoint.Nominate(ctx, term, to)
	}
	if err == nil {
		err = g.roleChanged.Await(ctx, func() bool { return !g.Leads(term) && g.Leader() != types.NoNode || g.Err() != nil })
	}
	if err != nil && g.Leads(term) {
		return fmt.Errorf("hand leadership to node %d: %w", to.Node, err)
	}
	return nil
}
