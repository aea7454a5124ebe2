package admin

import "highwater/internal/types"

// The calls that change where replicas are. All but Recover are harmless to repeat. One that starts
// moves answers once they are recorded, and ListMoves then follows them.
var (
	ListMoves            = Call[struct{}, []Move]{"list_moves"}
	SetReplicationFactor = Call[FactorArgs, struct{}]{"set_replication_factor"}
	Drain                = Call[DrainArgs, struct{}]{"drain_node"}
	Remove               = Call[RemoveArgs, struct{}]{"remove_node"}
	Rebalance            = Call[RebalanceArgs, []Move]{"rebalance"}
	Recover              = Call[RecoverArgs, RecoverPlan]{"recover"}
)

// FactorArgs gives every partition of a topic a number of replicas.
type FactorArgs struct {
	Topic             string `json:"topic"`
	ReplicationFactor int    `json:"replication_factor"`
}

// DrainArgs moves all replicas off a node, or with Undo lets it take replicas again.
type DrainArgs struct {
	Node types.NodeID `json:"node"`
	Undo bool         `json:"undo,omitempty"`
}

// RemoveArgs takes a node out of the cluster for good.
type RemoveArgs struct {
	Node types.NodeID `json:"node"`
}

// RebalanceArgs evens out replicas and leaders, or with DryRun only plans that.
type RebalanceArgs struct {
	DryRun bool `json:"dry_run,omitempty"`
}
