package raftgroup

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
	"highwater/transport"
)

// Goal is what a leader steers its group toward.
type Goal struct {
	Roster
	// MinInSync is how many voters must stay in sync when one that is in sync leaves.
	MinInSync int
	// Hold keeps a new learner out for now, as it would start to copy the log.
	Hold bool
}

// Action is what a group's leader does next, or why it does nothing.
type Action int

// The actions. Those before Commit change Raft's configuration, and those after it leave it at rest.
const (
	AddLearner Action = iota
	Promote
	Remove
	Commit   // the last change is not committed and applied yet
	Copy     // a learner is catching up
	Held     // by Goal.Hold
	Blocked  // a member is down, or a voter that is needed is behind
	Abdicate // the leader is the one to leave, and its owner should hand over
	Reached
)

// Step is an Action, and the member that it is about.
type Step struct {
	Action Action
	Member types.Member
}

// maxVoterLag is how recently a member must have had all committed entries to count as a good copy.
const maxVoterLag = time.Second

// Converge takes the leader of a term one step toward a goal. Call it again and again: Raft takes
// one change at a time. The configuration is the last that the state machine has applied.
func (g *Group) Converge(term types.Term, goal Goal, configuration []byte, index types.Index) Step {
	current := g.Roster()
	applied, err := transport.DecodeConfiguration(configuration)
	if err != nil || !slices.Equal(applied.Servers, current.source) || !g.Leads(term) {
		return Step{Action: Commit}
	}
	step := nextStep(current, goal, g.self, g.isUp, func(m types.Member) bool { return g.Good(term, m) })

	// Raft turns the change down if the configuration is no longer the one that it was chosen for.
	const patience = 10 * time.Millisecond
	var change raft.Future
	var news string
	switch id, address := serverID(step.Member), serverAddress(step.Member); step.Action {
	case AddLearner:
		change, news = g.raft.AddNonvoter(id, address, uint64(index), patience), "adding a replica as a learner"
	case Promote:
		change, news = g.raft.AddVoter(id, address, uint64(index), patience), "giving a replica its vote"
	case Remove:
		change, news = g.raft.RemoveServer(id, uint64(index), patience), "removing a replica from the group"
	default:
		return step
	}
	if wasQueued(change) {
		g.config.Logger.Info(news, "member", step.Member)
	}
	return step
}

// Good reports whether a member is the leader of a term, or answers it and keeps up.
func (g *Group) Good(term types.Term, m types.Member) bool {
	return m == g.self || g.isUp(m) && g.caughtUpWithin(term, m, maxVoterLag)
}

// nextStep adds before it takes away, so the group never has fewer good copies than it must.
func nextStep(current *Roster, goal Goal, self types.Member, up, good func(types.Member) bool) Step {
	for _, m := range current.Learners {
		if !goal.Has(m) {
			return Step{Remove, m}
		}
	}
	wait := Step{Action: Reached}
	for _, m := range slices.Concat(goal.Voters, goal.Learners) {
		step := admit(current, goal, m, up, good)
		if step.Action == Remove {
			step = dismiss(current, 0, step.Member, self, good)
		}
		if step.Action <= Remove {
			return step
		}
		if step.Action < wait.Action && slices.Contains(goal.Voters, m) {
			wait = step
		}
	}
	if wait.Action != Reached {
		return wait
	}
	// Those that are of no use go first, and the leader last.
	leaving := slices.DeleteFunc(slices.Clone(current.Voters), goal.Has)
	for _, due := range []func(types.Member) bool{
		func(m types.Member) bool { return !good(m) },
		func(m types.Member) bool { return m != self },
		good,
	} {
		if i := slices.IndexFunc(leaving, due); i >= 0 {
			return dismiss(current, goal.MinInSync, leaving[i], self, good)
		}
	}
	return wait
}

// admit returns the step that brings a wanted member closer to its place.
//
// A node has one replica of a group. So a member's former self, in a lost directory or of an
// earlier generation, can never answer again, and removing it first costs nothing.
func admit(current *Roster, goal Goal, m types.Member, up, good func(types.Member) bool) Step {
	former := slices.IndexFunc(current.Voters, func(v types.Member) bool { return v.Node == m.Node })
	switch {
	case slices.Contains(current.Voters, m), current.Has(m) && slices.Contains(goal.Learners, m):
		return Step{Reached, m}
	case !up(m):
		return Step{Blocked, m}
	case former >= 0:
		return Step{Remove, current.Voters[former]}
	case !current.Has(m) && goal.Hold:
		return Step{Held, m}
	case !current.Has(m):
		return Step{AddLearner, m}
	case good(m):
		return Step{Promote, m}
	}
	return Step{Copy, m}
}

// dismiss returns the step that takes a voter out, if the others can do without it.
func dismiss(current *Roster, minInSync int, m, self types.Member, good func(types.Member) bool) Step {
	rest := slices.DeleteFunc(slices.Clone(current.Voters), func(v types.Member) bool { return v == m })
	behind := slices.DeleteFunc(slices.Clone(rest), good)
	needed := len(rest)/2 + 1
	if good(m) {
		needed = max(needed, minInSync)
	}
	switch enough := len(rest)-len(behind) >= needed; {
	case !enough && len(behind) > 0:
		return Step{Blocked, behind[0]}
	case !enough:
		return Step{Blocked, m}
	case m == self:
		return Step{Abdicate, m}
	}
	return Step{Remove, m}
}
