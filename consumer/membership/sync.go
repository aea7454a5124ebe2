package membership

import (
	"slices"
	"time"
)

// SyncRequest asks for a member's assignment. The group keeps the byte slices.
type SyncRequest struct {
	Identity
	Generation   Generation
	ProtocolType string            // checked unless empty
	Protocol     string            // checked unless empty
	Assignments  map[string][]byte // by member id; only the leader's count
}

// SyncResult gives a member its assignment.
type SyncResult struct {
	Err          error
	ProtocolType string
	Protocol     string
	Assignment   []byte
}

// Sync calls reply exactly once: at once, or from the later call that ends the wait. The reply
// must not call the group.
func (g *Group) Sync(now time.Time, r SyncRequest, reply func(SyncResult)) {
	m, err := g.checkSync(&r)
	if err != nil {
		reply(SyncResult{Err: err})
		return
	}
	m.answerSync(SyncResult{Err: ErrRebalanceInProgress}) // an earlier attempt, which the client gave up
	m.onSync, m.owesSync = reply, false
	if !slices.ContainsFunc(g.members, func(m *member) bool { return m.owesSync }) {
		g.phaseEnds = time.Time{}
	}
	switch {
	case g.state == Stable:
		g.deliver(now, m)
	case m == g.leader:
		g.assign(now, r.Assignments)
	}
}

func (g *Group) checkSync(r *SyncRequest) (*member, error) {
	m, err := g.current(r.Identity, r.Generation)
	switch {
	case err != nil:
		return nil, err
	case r.ProtocolType != "" && r.ProtocolType != g.protocolType, r.Protocol != "" && r.Protocol != g.protocol:
		return nil, ErrInconsistentProtocol
	case g.state == PreparingRebalance:
		return nil, ErrRebalanceInProgress
	}
	return m, nil
}

// assign takes the leader's assignments. A member that it left out gets an empty one.
func (g *Group) assign(now time.Time, assignments map[string][]byte) {
	total := 0
	for _, m := range g.members {
		total += len(assignments[m.id])
	}
	if total > 0 && total > min(g.config.MaxAssignedBytes, g.config.Spare()) {
		g.leader.heard(now)
		g.leader.answerSync(SyncResult{Err: ErrAssignmentTooLarge})
		g.rebalance(now, g.leader, "sent assignments that are too large")
		return
	}
	g.state, g.assignedBytes = Stable, total
	g.revision++
	for _, m := range g.members {
		m.assignment = assignments[m.id]
		if m.onSync != nil {
			g.deliver(now, m)
		}
	}
}

func (g *Group) deliver(now time.Time, m *member) {
	m.heard(now)
	m.answerSync(SyncResult{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.assignment})
}
