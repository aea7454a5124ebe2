package transport

import (
	"fmt"

	"highwater/internal/types"
)

// The protocols that this release speaks. docs/compatibility.md says when they rise.
const (
	OldestProtocol types.Protocol = 1
	NewestProtocol types.Protocol = 1
)

// Protocols is the range that a node speaks.
type Protocols struct{ Oldest, Newest types.Protocol }

// negotiate returns the newest protocol that both sides speak. Each side comes to the same.
func (own Protocols) negotiate(other Protocols) (types.Protocol, error) {
	agreed := min(own.Newest, other.Newest)
	if agreed < max(own.Oldest, other.Oldest) {
		return 0, fmt.Errorf("it speaks peer protocol %d to %d, and this node %d to %d; upgrade one release at a time",
			other.Oldest, other.Newest, own.Oldest, own.Newest)
	}
	return agreed, nil
}

// Protocol returns the one that this node speaks with another, if that is up. A message that only
// concerns those two may use all of it. Whatever is stored must go by the cluster's protocol instead.
func (m *Mesh) Protocol(id types.NodeID) (types.Protocol, bool) {
	other, up := m.Up(id)
	agreed, err := m.Self().Protocols.negotiate(other.Protocols)
	return agreed, up && err == nil
}
