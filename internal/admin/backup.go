package admin

import "highwater/internal/types"

// The calls behind backup and restore. Each is safe to repeat. They name a topic by its id, as a
// topic that is being restored has no name for clients, and a name may pass to another topic.
var (
	// FindLeader is for any node, and gives the one to which calls about a log go.
	FindLeader = Call[Log, types.NodeID]{"find_leader"}
	// DescribeLog is for the leader, which confirms with a majority that it still leads.
	DescribeLog = Call[DescribeLogArgs, LogState]{"describe_log"}
	// DescribeLogs is DescribeLog for up to MaxLogsPerCall logs. It fails unless the node leads them all.
	DescribeLogs = Call[[]Log, []LogState]{"describe_logs"}
	// ReadPositions is like DescribeLogs, and gives the groups' committed positions in each log, by name.
	ReadPositions = Call[[]Log, [][]GroupPosition]{"read_positions"}

	// BeginRestore is for any node. It creates a hidden topic, or finds the one that it created before.
	BeginRestore = Call[BeginRestoreArgs, RestoreTarget]{"begin_restore"}
	// RestoreBatches is for the leader, with the batches in Request.Data. The answer says that all
	// earlier batches are committed, and that these are on their way.
	RestoreBatches = Call[RestoreBatchesArgs, struct{}]{"restore_batches"}
	// EndLogRestore is for the leader. It fails unless the log is complete.
	EndLogRestore = Call[EndLogRestoreArgs, struct{}]{"end_log_restore"}
	// EndRestore is for any node, and shows the topic to clients.
	EndRestore = Call[types.TopicID, struct{}]{"end_restore"}
)

const (
	// MaxLogsPerCall is the most logs that one call asks about.
	MaxLogsPerCall = 64
	// MaxRestoreBatches is the most batches that one RestoreBatches call takes.
	MaxRestoreBatches = 4096
	// MaxRestoredEpoch leaves half of all leader epochs to the restored topic's own leaders.
	MaxRestoredEpoch types.LeaderEpoch = 1 << 30
)

// Log names a partition.
type Log struct {
	TopicID   types.TopicID     `json:"topic_id"`
	Partition types.PartitionID `json:"partition"`
}

// DescribeLogArgs asks about a log, and where one of its leader epochs ends.
type DescribeLogArgs struct {
	Log
	Epoch types.LeaderEpoch `json:"epoch"`
}

// LogState is the committed part of a log at one instant.
type LogState struct {
	Start         types.Offset      `json:"log_start_offset"`
	HighWatermark types.Offset      `json:"high_watermark"`
	LeaderEpoch   types.LeaderEpoch `json:"leader_epoch"`
	// EpochEnd follows the records of the epoch that was asked about, and of earlier ones.
	EpochEnd types.Offset `json:"epoch_end"`
	// TombstonesBefore is the offset below which compaction may have dropped tombstones.
	TombstonesBefore types.Offset `json:"tombstones_before"`
	SizeBytes        int64        `json:"size_bytes"`
	// TransactionsEnd follows the last batch or marker of a transaction, and is 0 if there never was one.
	TransactionsEnd types.Offset `json:"transactions_end"`
	// Open holds the transactions that have records and no marker, oldest first.
	Open []OpenTransaction `json:"open_transactions"`
	// Groups is how many have a position in the log.
	Groups int `json:"groups"`
}

// OpenTransaction says where a producer's unfinished transaction begins in a log.
type OpenTransaction struct {
	ProducerID  int64        `json:"producer_id,string"` // too large for many readers of JSON
	FirstOffset types.Offset `json:"first_offset"`
}

// GroupPosition is a group's committed offset in a log. Its texts need not be UTF-8.
type GroupPosition struct {
	Group    []byte            `json:"group"`
	Offset   types.Offset      `json:"offset"`
	Epoch    types.LeaderEpoch `json:"leader_epoch"`
	Metadata []byte            `json:"metadata"`
	// Withheld says that the caller may not describe the group, and so gets only its name.
	Withheld bool `json:"withheld,omitempty"`
}

// BeginRestoreArgs describes a topic to restore.
type BeginRestoreArgs struct {
	Topic string `json:"topic"`
	// Restore names the backup and the options. Only a call with the same name finds the topic again.
	Restore           string            `json:"restore"`
	Partitions        int               `json:"partitions"`
	ReplicationFactor int               `json:"replication_factor"`
	Settings          map[string]string `json:"settings"`
	// LastEpoch is the highest leader epoch to be restored. The topic's terms start above it.
	LastEpoch types.LeaderEpoch `json:"last_epoch"`
	DryRun    bool              `json:"dry_run"`
}

// RestoreStage says how far the restore of a topic has come.
type RestoreStage string

// The stages, in order.
const (
	RestoreNotBegun RestoreStage = "not_begun"
	RestoreBegun    RestoreStage = "begun"
	RestoreEnded    RestoreStage = "ended"
)

// RestoreTarget is the topic that a restore fills, or after a dry run would fill.
type RestoreTarget struct {
	ID                types.TopicID `json:"id"`
	Stage             RestoreStage  `json:"stage"`
	ReplicationFactor int           `json:"replication_factor"`
	// Settings holds every value in force, the node's defaults too.
	Settings map[string]string `json:"settings"`
}

// RestoreBatchesArgs says where the log must end for the batches to be appended. If it ends before
// that, the answer is OUT_OF_ORDER_SEQUENCE_NUMBER. Batches that it already covers are passed over.
type RestoreBatchesArgs struct {
	Log
	Follows types.Offset `json:"follows"`
}

// EndLogRestoreArgs gives a restored log's start, and the end that it must have reached. If it has
// not, the answer is OUT_OF_ORDER_SEQUENCE_NUMBER.
type EndLogRestoreArgs struct {
	Log
	Start types.Offset `json:"start"`
	End   types.Offset `json:"end"`
}
