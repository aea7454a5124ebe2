package membership

import (
	"slices"
	"strings"
	"time"
)

// maxProtocols is how many assignment protocols one member may offer.
const maxProtocols = 32

// JoinRequest asks to enter a group, or its next generation. The group keeps the byte slices.
type JoinRequest struct {
	Identity         // MemberID is empty on a first join
	ClientID         string
	ClientHost       string
	SessionTimeout   time.Duration
	RebalanceTimeout time.Duration
	ProtocolType     string
	Protocols        []Protocol // most preferred first

	TakesInvitation   bool // the client understands ErrMemberIDRequired
	CanSkipAssignment bool // the client understands JoinResult.SkipAssignment
}

// JoinResult tells a member its generation.
type JoinResult struct {
	Err            error
	MemberID       string
	Generation     Generation
	ProtocolType   string
	Protocol       string
	LeaderID       string
	Members        []Subscription // for the leader only
	SkipAssignment bool           // the leader is to keep the assignments that exist
}

// Subscription is what the leader learns of one member.
type Subscription struct {
	Identity
	Metadata []byte
}

func refusedJoin(memberID string, err error) JoinResult {
	return JoinResult{Err: err, MemberID: memberID, Generation: NoGeneration}
}

func (r *JoinRequest) profile() profile {
	return profile{
		clientID:         r.ClientID,
		clientHost:       r.ClientHost,
		sessionTimeout:   r.SessionTimeout,
		rebalanceTimeout: max(r.RebalanceTimeout, 0),
		protocols:        r.Protocols,
	}
}

// Join calls reply exactly once: at once, or from the later call that ends the wait. The reply
// must not call the group.
func (g *Group) Join(now time.Time, r JoinRequest, reply func(JoinResult)) {
	if err := g.join(now, &r, reply); err != nil {
		reply(refusedJoin(r.MemberID, err))
	}
	g.advance(now)
}

// join either returns an error or takes charge of the reply.
func (g *Group) join(now time.Time, r *JoinRequest, reply func(JoinResult)) error {
	if r.SessionTimeout < g.config.MinSessionTimeout || r.SessionTimeout > g.config.MaxSessionTimeout {
		return ErrInvalidSessionTimeout
	}
	if !g.compatible(r) {
		return ErrInconsistentProtocol
	}
	switch static := g.byInstance[r.InstanceID]; {
	case r.MemberID == "" && static != nil:
		return g.replace(now, static, r, reply)
	case r.MemberID == "" && r.InstanceID == "" && r.TakesInvitation:
		return g.invite(now, r, reply)
	case r.MemberID == "":
		return g.admit(now, g.newID(r), r, reply)
	case r.InstanceID == "" && g.uninvite(r.MemberID):
		return g.admit(now, r.MemberID, r, reply)
	}
	m, err := g.find(r.Identity)
	if err != nil {
		return err
	}
	return g.rejoin(now, m, r, reply)
}

// compatible reports whether the group would still have a protocol that all members support.
func (g *Group) compatible(r *JoinRequest) bool {
	if r.ProtocolType == "" || len(r.Protocols) > maxProtocols {
		return false
	}
	if len(g.members) > 0 && r.ProtocolType != g.protocolType {
		return false
	}
	return slices.ContainsFunc(r.Protocols, func(p Protocol) bool { return g.allSupport(p.Name) })
}

func (g *Group) allSupport(protocol string) bool {
	for _, m := range g.members {
		if _, ok := m.metadata(protocol); !ok {
			return false
		}
	}
	return true
}

func (g *Group) newID(r *JoinRequest) string {
	prefix := r.ClientID
	if r.InstanceID != "" {
		prefix = r.InstanceID
	}
	// Clients send the id back after decoding it, which would change a broken character.
	return strings.ToValidUTF8(prefix[:min(len(prefix), maxIDPrefix)], "") + "-" + g.config.Unique()
}

// seatFree reports whether one more member may join. During a rebalance the seats go to those who
// join first, which is also how a group shrinks to a lowered limit.
func (g *Group) seatFree() bool {
	if g.state != PreparingRebalance {
		return len(g.members) < g.config.MaxMembers
	}
	return g.joined() < g.config.MaxMembers
}

// fits reports whether the members' names and subscriptions may grow by so many bytes.
func (g *Group) fits(growth int) bool {
	return growth <= 0 || (g.memberBytes+growth <= g.config.MaxMemberBytes && growth <= g.config.Spare())
}

// invite hands out a member id without adding a member. A client that loses the reply and asks
// again so leaves no ghost behind that would be assigned partitions.
func (g *Group) invite(now time.Time, r *JoinRequest, reply func(JoinResult)) error {
	if !g.seatFree() || g.config.Spare() < invitationBytes {
		return ErrGroupFull
	}
	if len(g.invited) > 2*g.config.MaxMembers {
		g.invited = slices.Delete(g.invited, 0, 1) // its owner, if there still is one, asks for another
	}
	id := g.newID(r)
	g.invited = append(g.invited, invitation{id: id, expires: now.Add(r.SessionTimeout)})
	reply(refusedJoin(id, ErrMemberIDRequired))
	return nil
}

// admit adds a member that the group has not had.
func (g *Group) admit(now time.Time, id string, r *JoinRequest, reply func(JoinResult)) error {
	m := &member{
		id: id, instanceID: r.InstanceID, profile: r.profile(),
		newcomer: true, expires: now.Add(newcomerTimeout), onJoin: reply,
	}
	if !g.seatFree() || !g.fits(m.bytes()) {
		return ErrGroupFull
	}
	g.protocolType = r.ProtocolType
	g.add(m)
	g.rebalance(now, m, "joined")
	if g.delaying() {
		g.phaseEnds = earlier(now.Add(g.config.InitialDelay), g.delayLimit)
	}
	return nil
}

// rejoin handles the join of a member that the group has.
func (g *Group) rejoin(now time.Time, m *member, r *JoinRequest, reply func(JoinResult)) error {
	unchanged := m.offers(r.Protocols)
	// Such a member has only missed its reply. But a leader that joins a stable group asks for a
	// rebalance: that is how it reacts to new partitions.
	if unchanged && (g.state == CompletingRebalance || (g.state == Stable && m != g.leader)) {
		m.heard(now)
		reply(g.joinResult(m))
		return nil
	}
	if g.state == PreparingRebalance && m.onJoin == nil && !g.seatFree() {
		g.remove(m)
		return ErrGroupFull
	}
	if err := g.update(m, m.id, r); err != nil {
		return err
	}
	m.answerJoin(refusedJoin(m.id, ErrRebalanceInProgress)) // an earlier attempt, which the client gave up
	m.onJoin = reply
	if unchanged {
		g.rebalance(now, m, "asked for it")
	} else {
		g.rebalance(now, m, "changed its subscription")
	}
	return nil
}

// replace gives a static member's place to its restarted process, and fences the old one.
func (g *Group) replace(now time.Time, m *member, r *JoinRequest, reply func(JoinResult)) error {
	oldID := m.id
	if err := g.update(m, g.newID(r), r); err != nil {
		return err
	}
	m.answerJoin(refusedJoin(oldID, ErrFencedInstance))
	m.answerSync(SyncResult{Err: ErrFencedInstance})
	m.heard(now)
	g.revision++

	// While a rebalance completes, the leader is assigning to the old id, so it has to start over.
	if g.state != Stable || g.vote() != g.protocol {
		m.onJoin = reply
		g.rebalance(now, m, "was restarted")
		return nil
	}
	result := g.joinResult(m)
	if m == g.leader {
		// A stable group takes no new assignments, so the leader must not compute any. A client
		// that cannot be told so is made to believe that another member leads.
		result.SkipAssignment = r.CanSkipAssignment
		if !r.CanSkipAssignment {
			result.LeaderID, result.Members = oldID, nil
		}
	}
	reply(result)
	return nil
}

// update gives a member an id and the profile in its request, if there is room for them.
func (g *Group) update(m *member, id string, r *JoinRequest) error {
	p := r.profile()
	growth := len(id) + p.bytes() - len(m.id) - m.profile.bytes()
	if !g.fits(growth) {
		return ErrGroupFull
	}
	delete(g.byID, m.id)
	m.id, m.profile = id, p
	g.byID[id] = m
	g.memberBytes += growth
	return nil
}

func (g *Group) joinResult(m *member) JoinResult {
	r := JoinResult{
		MemberID: m.id, Generation: g.generation, LeaderID: g.leader.id,
		ProtocolType: g.protocolType, Protocol: g.protocol,
	}
	if m == g.leader {
		for _, each := range g.members {
			metadata, _ := each.metadata(g.protocol)
			r.Members = append(r.Members, Subscription{Identity{each.id, each.instanceID}, metadata})
		}
	}
	return r
}
