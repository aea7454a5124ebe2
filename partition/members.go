package partition

import (
	"highwater/internal/raftgroup"
	"highwater/internal/types"
)

// Converge takes a leader's group one step toward the members that the metadata group wants it to have.
func (r *Replica) Converge(members []types.Member) {
	r.group.Converge(raftgroup.Roster{Voters: members})
}
