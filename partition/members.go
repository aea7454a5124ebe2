package partition

import (
	"context"
	"slices"

	"highwater/fsm"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
)

// Placement is the voters that the metadata group wants a partition to have, in one of its epochs.
type Placement struct {
	Epoch   uint64
	Members []types.Member
}

// Follows reports at little cost whether the leader has nothing to do for a placement.
func (l *Lead) Follows(p Placement) bool {
	var recorded uint64
	l.r.Peek(func(s *fsm.State) { recorded = s.PlacementEpoch() })
	roster := l.r.group.Roster()
	return recorded == p.Epoch && len(roster.Learners) == 0 && len(roster.Voters) == len(p.Members) &&
		!slices.ContainsFunc(p.Members, func(m types.Member) bool { return !roster.Has(m) })
}

// Converge takes the partition one step toward a placement. With hold it adds no learner.
//
// The placement's epoch goes into the log first. Every later leader has applied that before it
// acts, so one whose metadata is behind waits for it instead of undoing the changes.
func (l *Lead) Converge(ctx context.Context, p Placement, hold bool) (raftgroup.Step, error) {
	var recorded uint64
	var configuration []byte
	var index types.Index
	l.r.Peek(func(s *fsm.State) {
		recorded = s.PlacementEpoch()
		configuration, index = s.Configuration()
	})
	if recorded == p.Epoch {
		goal := raftgroup.Goal{Roster: raftgroup.Roster{Voters: p.Members}, MinInSync: len(p.Members), Hold: hold}
		return l.r.group.Converge(l.term, goal, configuration, index), nil
	}
	if recorded > p.Epoch {
		return raftgroup.Step{Action: raftgroup.Commit}, nil
	}
	w, err := l.Propose(ctx, fsm.Place{Epoch: p.Epoch})
	if err == nil {
		_, err = w.Wait(ctx)
	}
	if err != nil {
		return raftgroup.Step{}, err
	}
	return l.Converge(ctx, p, hold)
}

// Standing is a replica's own account of its log and its group.
type Standing struct {
	Member       types.Member   `json:"member"`
	Term         types.Term     `json:"term"`
	LastTerm     types.Term     `json:"last_term"`
	LastIndex    types.Index    `json:"last_index"`
	LogEndOffset types.Offset   `json:"log_end_offset"`
	Size         int64          `json:"size"`
	Voters       []types.Member `json:"voters"`
	// Leader is the node that it has lately heard from as the leader, or NoNode.
	Leader types.NodeID `json:"leader"`
	// Good holds, only from a leader, the voters that answer it and keep up.
	Good []types.Member `json:"good,omitempty"`
}

// Standing asks no peer.
func (r *Replica) Standing() Standing {
	last := r.log.Last()
	s := Standing{
		Member: r.group.Self(), Term: r.group.Term(), Voters: r.group.Roster().Voters, Leader: r.group.Leader(),
		LastTerm: last.Term, LastIndex: last.Index, LogEndOffset: last.NextOffset, Size: r.log.Size(),
	}
	if term, leading := r.group.Leading(); leading {
		s.Good = slices.DeleteFunc(slices.Clone(s.Voters), func(m types.Member) bool { return !r.group.Good(term, m) })
	}
	return s
}

// Votes reports whether the replica is a voter. Having the entry that says so, it has all before.
func (r *Replica) Votes() bool { return slices.Contains(r.group.Roster().Voters, r.group.Self()) }
