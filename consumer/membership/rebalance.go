package membership

import (
	"fmt"
	"slices"
	"time"
)

// Deadline returns when Tick next has something to do, or the zero time if it never has.
func (g *Group) Deadline() time.Time {
	next := g.phaseEnds
	for _, m := range g.members {
		if m.mortal() {
			next = earlier(next, m.expires)
		}
	}
	for _, i := range g.invited {
		next = earlier(next, i.expires)
	}
	return next
}

// earlier returns the earlier of two times, where the zero time stands for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// Tick acts on the timeouts that have run out.
func (g *Group) Tick(now time.Time) {
	g.invited = slices.DeleteFunc(g.invited, func(i invitation) bool { return !now.Before(i.expires) })
	g.evict(now, "timed out", func(m *member) bool { return m.mortal() && !now.Before(m.expires) })
	if g.state != PreparingRebalance && g.phaseOver(now) {
		g.evict(now, "did not ask for its assignment", func(m *member) bool { return m.owesSync })
	}
	g.advance(now)
}

func (g *Group) phaseOver(now time.Time) bool {
	return !g.phaseEnds.IsZero() && !now.Before(g.phaseEnds)
}

// evict removes the members that match, and rebalances if there were any.
func (g *Group) evict(now time.Time, why string, match func(*member) bool) {
	var gone *member
	for _, m := range slices.Clone(g.members) {
		if match(m) {
			g.remove(m)
			gone = m
		}
	}
	if gone != nil {
		g.rebalance(now, gone, why)
	}
}

// rebalance makes all members join again, because of what one did. It does nothing if they are at it already.
func (g *Group) rebalance(now time.Time, cause *member, what string) {
	if g.state != PreparingRebalance {
		g.prepare(now, fmt.Sprintf("member %q %s", cause.id, what))
	}
}

func (g *Group) prepare(now time.Time, reason string) {
	g.phaseEnds = now.Add(g.rebalanceTimeout())
	if g.state == Empty {
		g.delayLimit = g.phaseEnds
	} else {
		g.revision++
	}
	g.state, g.reason, g.assignedBytes = PreparingRebalance, reason, 0
	for _, m := range g.members {
		m.assignment, m.owesSync = nil, false
		if m.onSync != nil {
			m.heard(now)
			m.answerSync(SyncResult{Err: ErrRebalanceInProgress})
		}
	}
}

// delaying reports whether the group is in its initial delay, which lets members that start
// together share one rebalance.
func (g *Group) delaying() bool { return !g.delayLimit.IsZero() }

func (g *Group) rebalanceTimeout() time.Duration {
	longest := time.Millisecond // so that a wait which starts over ends later than it began
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

// joined counts the members that wait for the next generation.
func (g *Group) joined() int {
	n := 0
	for _, m := range g.members {
		if m.onJoin != nil {
			n++
		}
	}
	return n
}

// advance starts the next generation if there is nobody left to wait for, or no time. Every call
// that can remove such a reason to wait ends with it.
func (g *Group) advance(now time.Time) {
	if g.state != PreparingRebalance {
		return
	}
	allIn := g.joined() == len(g.members) && len(g.invited) == 0 && !g.delaying()
	if !allIn && len(g.members) > 0 && !g.phaseOver(now) {
		return
	}
	g.delayLimit = time.Time{}

	// A static member keeps its place for as long as its session lasts.
	g.evict(now, "did not join in time", func(m *member) bool { return m.onJoin == nil && m.instanceID == "" })
	switch {
	case len(g.members) == 0:
		g.generation++
		g.revision++
		g.state, g.protocol, g.phaseEnds = Empty, "", time.Time{}
	case g.joined() == 0:
		g.phaseEnds = now.Add(g.rebalanceTimeout()) // there is nobody who could lead
	default:
		g.beginGeneration(now)
	}
}

func (g *Group) beginGeneration(now time.Time) {
	if g.leader == nil || g.leader.onJoin == nil {
		g.leader = g.members[slices.IndexFunc(g.members, func(m *member) bool { return m.onJoin != nil })]
	}
	g.generation++
	g.revision++
	g.state, g.protocol = CompletingRebalance, g.vote()
	g.phaseEnds = now.Add(g.rebalanceTimeout())
	for _, m := range g.members {
		m.newcomer, m.owesSync = false, true
		m.heard(now)
		m.answerJoin(g.joinResult(m))
	}
}

// vote chooses the protocol. Each member votes for its favourite among those that all support,
// and the leader's preference breaks a tie.
func (g *Group) vote() string {
	var candidates []string
	for _, p := range g.leader.protocols {
		if g.allSupport(p.Name) {
			candidates = append(candidates, p.Name)
		}
	}
	votes := make([]int, len(candidates))
	for _, m := range g.members {
		for _, p := range m.protocols {
			if i := slices.Index(candidates, p.Name); i >= 0 {
				votes[i]++
				break
			}
		}
	}
	return candidates[slices.Index(votes, slices.Max(votes))]
}
