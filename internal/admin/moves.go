package admin

import "highwater/internal/types"

// Move is a partition on its way from one placement to another. The first node of a placement is
// its preferred leader.
type Move struct {
	Topic     string            `json:"topic"`
	Partition types.PartitionID `json:"partition"`
	From      []types.NodeID    `json:"from"`
	To        []types.NodeID    `json:"to"`
	// Adding is To without From. Removing is the nodes that hold a replica now, and will not.
	Adding   []types.NodeID `json:"adding"`
	Removing []types.NodeID `json:"removing"`
	Phase    MovePhase      `json:"phase"`
	// Reason says what a blocked move waits for.
	Reason string `json:"reason,omitempty"`
	// TotalBytes is the size of the leader's log, once for each of Adding.
	CopiedBytes int64 `json:"copied_bytes"`
	TotalBytes  int64 `json:"total_bytes"`
}

// MovePhase is how far a Move has come.
type MovePhase string

// The phases.
const (
	MovePlanned   MovePhase = "planned"   // in a plan, which is all that a dry run makes
	MoveQueued    MovePhase = "queued"    // its leader is busy with other moves
	MoveCopying   MovePhase = "copying"   // new replicas are learning the log
	MoveSwitching MovePhase = "switching" // they have it, and the old ones are leaving
	MoveBlocked   MovePhase = "blocked"   // until a node is back; see Reason
)

// RecoverArgs asks to bring back partitions that have lost their majority for good.
type RecoverArgs struct {
	// Topic narrows it to one topic, and Partition to one of that topic's partitions. Without
	// them it covers every partition that has no majority, the coordinators' shards too.
	Topic     string             `json:"topic,omitempty"`
	Partition *types.PartitionID `json:"partition,omitempty"`
	// Confirm carries the plan out. Without it nothing changes.
	Confirm bool `json:"confirm,omitempty"`
	// AllowEmpty lets a partition of which no copy is left start again without records.
	AllowEmpty bool `json:"allow_empty,omitempty"`
}

// RecoverPlan says what a recovery would do, or has done.
type RecoverPlan struct {
	Partitions []Recovery `json:"partitions"`
}

// Recovery is the way back for one partition.
type Recovery struct {
	Topic     string            `json:"topic"`
	Partition types.PartitionID `json:"partition"`
	// Survivor has the most complete copy that is left, or is -1 if there is none.
	Survivor types.NodeID `json:"survivor"`
	// LogEndOffset is where the survivor's log ends, and so where the partition goes on.
	LogEndOffset types.Offset `json:"log_end_offset"`
	// Lost are the replicas that do not answer, cannot be opened, or hold nothing.
	Lost []types.NodeID `json:"lost"`
	// Risk says what may be lost, in words for an operator.
	Risk string `json:"risk"`
	// Done is false without Confirm, and without AllowEmpty if there is no survivor.
	Done bool `json:"done"`
}
