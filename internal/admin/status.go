package admin

import "highwater/internal/types"

// TopicStatus is a topic as its replicas see it. `topic describe --format json` prints it as is.
type TopicStatus struct {
	Topic string        `json:"topic"`
	ID    types.TopicID `json:"id"`
	// ReplicationFactor is the most replicas that any partition has when there are nodes enough.
	ReplicationFactor int `json:"replication_factor"`
	// Settings holds the values set on this topic; the others have their defaults. It is null for a
	// caller who may not describe them.
	Settings   map[string]string `json:"settings"`
	Partitions []PartitionStatus `json:"partitions"`
}

// PartitionStatus gives the leader's view of a partition, and each replica's own.
// Without a leader that answers, Leader is -1 and the offsets are the highest that a replica
// reports, or null if none does.
type PartitionStatus struct {
	Partition        types.PartitionID `json:"partition"`
	Leader           types.NodeID      `json:"leader"`
	LeaderEpoch      types.LeaderEpoch `json:"leader_epoch"`
	ISR              []types.NodeID    `json:"isr"`
	LogStartOffset   *types.Offset     `json:"log_start_offset"`
	HighWatermark    *types.Offset     `json:"high_watermark"`
	LastStableOffset *types.Offset     `json:"last_stable_offset"`
	Replicas         []ReplicaStatus   `json:"replicas"`
	// MovingTo is the placement that a move under way leads to. It is empty if there is none.
	MovingTo []types.NodeID `json:"moving_to"`
}

// Role is what a replica does in its Raft group.
type Role string

// The roles. A learner copies the log but has no vote yet.
const (
	RoleLeader    Role = "leader"
	RoleFollower  Role = "follower"
	RoleCandidate Role = "candidate"
	RoleLearner   Role = "learner"
	RoleOffline   Role = "offline" // its node answers, but the replica is not running
	RoleUnknown   Role = "unknown" // its node does not answer
)

// ReplicaStatus is what one replica reports of itself. The figures are null if it is offline or unknown.
type ReplicaStatus struct {
	ID               types.NodeID  `json:"id"`
	Role             Role          `json:"role"`
	Term             *types.Term   `json:"term"`
	LogStartOffset   *types.Offset `json:"log_start_offset"`
	LogEndOffset     *types.Offset `json:"log_end_offset"`
	HighWatermark    *types.Offset `json:"high_watermark"`
	LastStableOffset *types.Offset `json:"last_stable_offset"`
	LastIndex        *types.Index  `json:"last_index"`
	CommitIndex      *types.Index  `json:"commit_index"`
	SizeBytes        *int64        `json:"size_bytes"`
	// Problem says why the replica is offline, or what damage it has found.
	Problem string `json:"problem,omitempty"`
}

// ClusterStatus is the cluster as one node sees it. `cluster status --format json` prints it as is.
type ClusterStatus struct {
	ClusterID  string       `json:"cluster_id"`
	AnsweredBy types.NodeID `json:"answered_by"`
	// Auth says whether that node makes clients log in, and holds them to the access rules.
	Auth bool `json:"auth"`
	// Controller is the leader of the metadata group, or -1.
	Controller types.NodeID `json:"controller"`
	Nodes      []NodeStatus `json:"nodes"`
	Topics     int          `json:"topics"`
	Partitions int          `json:"partitions"`
	// Protocol is the newest that all nodes speak. It rises once the last has been upgraded.
	Protocol types.Protocol `json:"protocol"`
	// InternalPartitions are the shards of the coordinators. The two counts below include
	// them, so that zero means that every copy is in place.
	InternalPartitions int `json:"internal_partitions"`
	Leaderless         int `json:"leaderless_partitions"`
	UnderReplicated    int `json:"under_replicated_partitions"`
	// Moves counts the partitions that are moving, internal ones too.
	Moves int `json:"moves"`
	// ShortTopics have fewer replicas than they should, for lack of nodes. They do not count as under-replicated.
	ShortTopics []ShortTopic `json:"short_topics"`
}

// ShortTopic is a topic some of whose Partitions have fewer Replicas than their replication Factor.
type ShortTopic struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	Replicas   int    `json:"replicas"`
	Factor     int    `json:"replication_factor"`
}

// NodeState is where a node stands in its cluster.
type NodeState string

// The states.
const (
	NodeActive   NodeState = "active"
	NodeDraining NodeState = "draining" // it gives up its replicas, and gets no new ones
	NodeLeaving  NodeState = "leaving"  // its removal has begun
)

// NodeStatus describes one node.
type NodeStatus struct {
	ID          types.NodeID `json:"id"`
	Up          bool         `json:"up"`
	State       NodeState    `json:"state"`
	Address     string       `json:"address"`
	PeerAddress string       `json:"peer_address"`
	Rack        string       `json:"rack"`
	// Protocol is the newest that the node speaks, as it last registered.
	Protocol types.Protocol `json:"protocol"`
	// Voter says whether the node votes in the metadata group.
	Voter    bool `json:"metadata_voter"`
	Replicas int  `json:"replicas"`
	Leaders  int  `json:"leaders"`
	// InternalReplicas are those of the coordinator shards, which Replicas leaves out.
	InternalReplicas int `json:"internal_replicas"`
	// Disk says how much room the node has: ample, low, scarce or exhausted. It is empty if it is down.
	Disk string `json:"disk,omitempty"`
}
