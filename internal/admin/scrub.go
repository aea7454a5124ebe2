package admin

import "highwater/internal/types"

// Scrub has every node check its replicas and repair them, and returns how far they have come.
// The first call with an id starts the scrub. A node ends one that nobody has asked about for a minute.
var Scrub = Call[ScrubArgs, ScrubStatus]{"scrub"}

// ScrubArgs name a scrub.
type ScrubArgs struct {
	ID    uint64 `json:"id,string"`       // random
	Topic string `json:"topic,omitempty"` // all topics if empty
}

// ScrubStatus is a scrub's progress. `cluster scrub --format json` prints the last one as is.
type ScrubStatus struct {
	Nodes []NodeScrub `json:"nodes"`
}

// ScrubState says how far a node is with a scrub.
type ScrubState string

// The states of a node's scrub.
const (
	ScrubRunning ScrubState = "running"
	ScrubDone    ScrubState = "done"
	ScrubSilent  ScrubState = "silent" // the node is up, but did not answer
	ScrubDown    ScrubState = "down"
)

// NodeScrub is one node's part in a scrub.
type NodeScrub struct {
	ID       types.NodeID `json:"id"`
	State    ScrubState   `json:"state"`
	Replicas int          `json:"replicas"`
	// Checked counts the replicas that are done with.
	Checked int `json:"checked_replicas"`
	// Bytes is the size of the replicas when the scrub began.
	Bytes        int64     `json:"bytes"`
	CheckedBytes int64     `json:"checked_bytes"`
	Findings     []Finding `json:"findings"`
	// Problem says why the node is silent.
	Problem string `json:"problem,omitempty"`
}

// Outcome is what has become of a damaged replica.
type Outcome string

// The outcomes of a Finding.
const (
	Repairing  Outcome = "repairing"
	Repaired   Outcome = "repaired" // in place
	Rebuilt    Outcome = "rebuilt"  // as a new replica
	Unrepaired Outcome = "unrepaired"
)

// Finding is a replica that was damaged, or offline.
type Finding struct {
	Topic     string            `json:"topic"`
	Partition types.PartitionID `json:"partition"`
	Outcome   Outcome           `json:"outcome"`
	// Damage says what was found first, or what remains if the outcome is Unrepaired.
	Damage string `json:"damage"`
	// Unreadable lists the offsets of which no good copy could be had.
	Unreadable []types.OffsetRange `json:"unreadable_offsets,omitempty"`
}
