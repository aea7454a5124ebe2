package membership

import "iter"

// Description is a group as an administrator sees it. Its byte slices must not be changed.
type Description struct {
	State        State
	ProtocolType string
	Protocol     string // only if Stable
	Members      []MemberDescription
}

// MemberDescription is one member as an administrator sees it.
type MemberDescription struct {
	Identity
	ClientID   string
	ClientHost string
	Metadata   []byte // only if the group is Stable
	Assignment []byte // likewise
}

// Describe returns the group's state and members.
func (g *Group) Describe() Description {
	d := Description{State: g.state, ProtocolType: g.protocolType}
	if g.state == Stable {
		d.Protocol = g.protocol
	}
	for _, m := range g.members {
		each := MemberDescription{Identity: Identity{m.id, m.instanceID}, ClientID: m.clientID, ClientHost: m.clientHost}
		if g.state == Stable {
			each.Metadata, _ = m.metadata(g.protocol)
			each.Assignment = m.assignment
		}
		d.Members = append(d.Members, each)
	}
	return d
}

// Subscriptions yields every member's metadata under every protocol that it offers.
func (g *Group) Subscriptions() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, m := range g.members {
			for _, p := range m.protocols {
				if !yield(p.Metadata) {
					return
				}
			}
		}
	}
}
