package cluster

import (
	"fmt"

	"github.com/hashicorp/raft"

	"highwater/fsm/metadata"
	"highwater/internal/datadir"
	"highwater/internal/raftgroup"
	"highwater/internal/types"
	"highwater/transport"
)

// MetadataCopy is a stopped node's copy of the metadata. Of two, the one with the higher LastTerm
// is the more complete, and then the one with the higher LastIndex.
type MetadataCopy struct {
	Cluster   string         `json:"cluster_id"`
	Node      types.NodeID   `json:"node"`
	LastTerm  types.Term     `json:"last_term"`
	LastIndex types.Index    `json:"last_index"`
	Nodes     []types.NodeID `json:"nodes"`
	Topics    int            `json:"topics"`
	Recovered bool           `json:"recovered"`
}

// RecoverMetadata makes a stopped node the only voter of the metadata group, which has lost its
// majority for good. Without confirm it only describes the node's copy.
func RecoverMetadata(dir *datadir.Dir, confirm bool) (MetadataCopy, error) {
	self := dir.Identity.Member()
	state, last, err := wholeState(dir.Metadata)
	if err == nil {
		err = checkProtocol(state, transport.NewestProtocol)
	}
	if err != nil {
		return MetadataCopy{}, fmt.Errorf("cannot read the metadata: %w; use another survivor", err)
	}
	if node, _ := state.Node(self.Node); node.Member() != self || node.Status == metadata.Leaving {
		return MetadataCopy{}, fmt.Errorf("the metadata in %s does not have node %d as a member: it was still joining, or is being removed; use another survivor",
			dir.Path, self.Node)
	}
	found := MetadataCopy{
		Cluster: dir.Identity.Cluster, Node: self.Node, LastTerm: types.Term(last.Term), LastIndex: types.Index(last.Index), Topics: len(state.Topics()),
	}
	for _, n := range state.Nodes() {
		found.Nodes = append(found.Nodes, n.ID)
	}
	if !confirm {
		return found, nil
	}
	ballots := raftgroup.NewBallots(dir.Ballots)
	era, err := ballots.Generation(types.MetadataGroup)
	if err != nil {
		return found, err
	}
	self.Generation = nextEra(max(era, state.Era()), self.Node)
	command, err := metadata.Command{BeginEra: &self.Generation}.Encode()
	if err == nil {
		// The terms of one era are above those of all earlier ones, and shared with no other.
		err = raftgroup.Refound(types.MetadataGroup, dir.Metadata, ballots, self, types.Term(self.Generation)<<32, command)
	}
	found.Recovered = err == nil
	return found, err
}

// nextEra differs from node to node. If two survivors are recovered by mistake, their groups thus
// never take each other's messages, and the one with the lower era stops.
func nextEra(era types.Generation, id types.NodeID) types.Generation {
	const span = 1 << 20
	return (era/span+1)*span + types.Generation(id)%span
}

// wholeState returns the state at the end of a store's log, all of which a sole voter will commit.
func wholeState(store *raftgroup.Store) (state *metadata.State, last raft.Log, err error) {
	checkpoint, err := store.Checkpoint()
	if err != nil {
		return nil, last, err
	}
	at, err := restoreApplied(checkpoint)
	if err != nil {
		return nil, last, err
	}
	end, err := store.LastIndex()
	for index := max(1, uint64(at.Index)); err == nil && index <= end; index++ {
		if err = store.GetLog(index, &last); err == nil && index > uint64(at.Index) && last.Type != raft.LogNoop {
			_, err = at.advance(&last)
		}
	}
	return at.state, last, err
}
