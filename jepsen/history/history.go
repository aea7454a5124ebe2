package history

import (
	"time"

	"highwater/internal/types"
)

// History is one run.
type History struct {
	Setup
	// Load is when the workloads ran.
	Load   Span    `json:"load"`
	Faults []Fault `json:"faults"`
	// Calms are the times without a fault, each up to the next fault or the end of the load.
	Calms     []Span     `json:"calms"`
	Incidents []Incident `json:"incidents"`
	Replicas  []Replica  `json:"replicas"`
	Samples   []Sample   `json:"samples"`
	// Ops are in the order in which they ended.
	Ops []*Op `json:"-"`
}

// Setup is what was asked of a run.
type Setup struct {
	Began      time.Time     `json:"began"`
	Seed       uint64        `json:"seed"`
	Hosts      string        `json:"hosts"`
	Nodes      int           `json:"nodes"`
	Duration   time.Duration `json:"duration"`
	FaultNames []string      `json:"fault_names"`
	Partitions []string      `json:"partitions"`
	Groups     []string      `json:"groups"`
	// Once healed, a partition must take a write within PartitionLimit, and a group must commit
	// within GroupLimit.
	PartitionLimit time.Duration `json:"partition_limit"`
	GroupLimit     time.Duration `json:"group_limit"`
	// The run counts only with at least MinSends acknowledged.
	MinSends int `json:"min_sends"`
}

// Fault is one injected fault, from its start to its healing.
type Fault struct {
	Span
	Name   string         `json:"name"`
	Family string         `json:"family"`
	Nodes  []types.NodeID `json:"nodes"`
	Detail string         `json:"detail,omitempty"`
	// Effective says that the harness saw the fault's effect.
	Effective bool `json:"effective"`
}

// PowerFamily is the Family of power losses.
const PowerFamily = "power"

// IncidentKind is a kind of trouble that no operation shows.
type IncidentKind string

// The kinds.
const (
	Crashed      IncidentKind = "crashed"       // a node panicked, or ended with no fault to explain it
	NotRecovered IncidentKind = "not recovered" // a replica did not catch up
	Damaged      IncidentKind = "damaged"       // files that no fault harmed do not verify
	Aborted      IncidentKind = "aborted"       // the harness could not go on
)

// Incident is trouble that the harness met itself.
type Incident struct {
	At     time.Duration `json:"at"`
	Kind   IncidentKind  `json:"kind"`
	Detail string        `json:"detail"`
}

// Replica is what one node's files hold of a partition, after the run.
type Replica struct {
	Node      types.NodeID `json:"node"`
	Partition string       `json:"partition"`
	// HighWatermark is the one that the replica last reported.
	HighWatermark types.Offset `json:"high_watermark"`
	// Values are those of the records, by offset.
	Values []Value `json:"values"`
}

// Sample is what one replica said of itself during the run.
type Sample struct {
	At            time.Duration `json:"at"`
	Node          types.NodeID  `json:"node"`
	Partition     string        `json:"partition"`
	HighWatermark types.Offset  `json:"hw"`
	LogEnd        types.Offset  `json:"leo"`
}
