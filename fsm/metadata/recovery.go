package metadata

import (
	"slices"

	"highwater/internal/types"
)

// Revive founds a partition's Raft group anew, with one voter, after it has lost its majority.
//
// Every replica becomes a new member, the survivor too. Lost replicas that turn up together can
// still elect one of their own, in any term, and so must find nobody whom they know.
type Revive struct {
	Group types.RaftGroup `json:"group"`
	// Epoch is the placement for which the choice was made.
	Epoch Epoch `json:"epoch"`
	// Founder is the survivor. With Empty it is any node, which starts without records.
	Founder types.NodeID `json:"founder"`
	Empty   bool         `json:"empty,omitempty"`
	Term    types.Term   `json:"term"`
}

// Revival is what a partition remembers of its last Revive.
type Revival struct {
	// Generation is the one that all replicas took. An older replica may hold records that no
	// other has, so its node sets it aside and never deletes it.
	Generation types.Generation `json:"generation"`
	Term       types.Term       `json:"term"`
	// Survivor is the member whose files the founder goes on with, if any.
	Survivor *types.Member `json:"survivor,omitempty"`
}

func (d draft) revive(c Revive) error {
	p := d.partition(c.Group)
	if p == nil {
		return errTopicGone
	}
	holds := slices.Contains(p.Replicas, c.Founder)
	if p.Epoch != c.Epoch || !holds && !c.Empty {
		return d.outdated(c.Group)
	}
	revival := &Revival{Term: c.Term}
	if !c.Empty {
		revival.Survivor = new(d.Member(*p, c.Founder))
	}
	if !holds {
		to := slices.Concat([]types.NodeID{c.Founder}, p.Wanted()[1:])
		if err := d.reassign(Reassign{Group: c.Group, Epoch: c.Epoch, To: to, Factor: p.Factor()}); err != nil {
			return err
		}
	}
	p.Epoch++
	p.renew(p.Replicas...)
	revival.Generation = types.Generation(p.Epoch)
	p.Revival, p.Founders = revival, []types.Member{d.Member(*p, c.Founder)}
	return nil
}

// Era returns the generation of all the metadata group's members. A new era begins when an operator
// makes one survivor the group's only voter, and so drops whatever the lost majority had committed
// beyond that node's log.
func (s *State) Era() types.Generation { return s.era }

// eraGap is more topics, or placements of one partition, than a survivor can have missed.
const eraGap = 10_000

// beginEra leaves room for what the dropped commands may have used up: the serials that name Raft
// groups, and the epochs that leaders have recorded in their partitions' logs.
func (d draft) beginEra(era types.Generation) {
	d.era = era
	d.lastSerial += eraGap
	for group := range d.base.Partitions() {
		d.partition(group).Epoch += eraGap
	}
}
