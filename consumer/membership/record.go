package membership

import (
	"slices"
	"time"

	"highwater/internal/wire"
)

// Encode writes what a successor needs. It leaves out newcomers and invitations: no client has
// been told that it is a member, and one that nobody knows simply joins again.
func (g *Group) Encode(w *wire.Writer) {
	members := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return m.newcomer })
	state, protocol := g.state, g.protocol
	if len(members) == 0 {
		state, protocol = Empty, ""
	}
	w.Byte(byte(state))
	w.Int(int64(g.generation))
	w.Text(g.protocolType)
	w.Text(protocol)
	w.Count(len(members))
	for _, m := range members {
		w.Text(m.id)
		w.Text(m.instanceID)
		w.Bool(m == g.leader)
		w.Text(m.clientID)
		w.Text(m.clientHost)
		w.Int(m.sessionTimeout.Milliseconds())
		w.Int(m.rebalanceTimeout.Milliseconds())
		w.Count(len(m.protocols))
		for _, p := range m.protocols {
			w.Text(p.Name)
			w.Bytes(p.Metadata)
		}
		w.Bytes(m.assignment)
	}
}

// Restore reads what Encode wrote, and keeps slices of the input. Sessions and timeouts start
// afresh, which gives the members time to find their new coordinator. The group must not be used
// unless r.Finish succeeds.
func Restore(config Config, r *wire.Reader, now time.Time) *Group {
	const minMemberSize = 9
	g := New(config)
	g.state = State(r.Byte())
	g.generation = Generation(r.Int32())
	g.protocolType = r.Text()
	g.protocol = r.Text()
	for range r.Count(minMemberSize) {
		m := &member{id: r.Text(), instanceID: r.Text(), owesSync: g.state == CompletingRebalance}
		if r.Bool() {
			g.leader = m
		}
		m.profile = readProfile(r)
		m.assignment = r.Bytes()
		m.heard(now)
		if m.id == "" || g.byID[m.id] != nil || g.byInstance[m.instanceID] != nil {
			r.Fail()
		}
		g.add(m)
	}
	switch {
	case !g.coherent():
		r.Fail()
	case len(g.members) > config.MaxMembers:
		g.prepare(now, "the group has more members than group.max.size")
	case g.state == PreparingRebalance, g.state == CompletingRebalance:
		g.phaseEnds = now.Add(g.rebalanceTimeout())
		g.reason = "the previous coordinator began it"
	}
	return g
}

func readProfile(r *wire.Reader) profile {
	p := profile{
		clientID:         r.Text(),
		clientHost:       r.Text(),
		sessionTimeout:   time.Duration(r.Int32()) * time.Millisecond,
		rebalanceTimeout: time.Duration(r.Int32()) * time.Millisecond,
	}
	for range r.Count(2) {
		p.protocols = append(p.protocols, Protocol{Name: r.Text(), Metadata: r.Bytes()})
	}
	return p
}

// coherent reports whether a restored group keeps the invariants of Group.
func (g *Group) coherent() bool {
	if g.state > Stable || (g.state != Stable && g.assignedBytes > 0) {
		return false
	}
	switch g.state {
	case Empty:
		return len(g.members) == 0
	case PreparingRebalance:
		return len(g.members) > 0 &&
			slices.ContainsFunc(g.members[0].protocols, func(p Protocol) bool { return g.allSupport(p.Name) })
	default:
		return g.leader != nil && g.allSupport(g.protocol)
	}
}
