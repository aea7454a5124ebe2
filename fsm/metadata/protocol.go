package metadata

import "highwater/internal/types"

// Protocol returns the cluster's: the newest that every registered node has said that it speaks.
// Nothing of a later protocol may be stored or replicated. It never falls, since what was written
// under it stays.
func (s *State) Protocol() types.Protocol { return s.protocol }

// CheckProtocol refuses a node that could not read all that the cluster may have written.
func (s *State) CheckProtocol(id types.NodeID, newest types.Protocol) error {
	if newest < s.protocol {
		return Refuse(ErrUnsafe, "the cluster has moved on to protocol %d, and node %d speaks only up to %d; run a newer release of Highwater, on the same files",
			s.protocol, id, newest)
	}
	return nil
}

// raiseProtocol counts nodes that are down or leaving too: they may yet read the logs.
func (s *State) raiseProtocol() {
	if len(s.nodes) == 0 {
		return
	}
	lowest := s.nodes[0].Protocol
	for _, n := range s.nodes {
		lowest = min(lowest, n.Protocol)
	}
	s.protocol = max(s.protocol, lowest)
}
