package settings

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"highwater/internal/units"
)

// Node holds the settings of one node. They are fixed while it runs.
type Node struct {
	AutoCreateTopics         bool
	NumPartitions            int
	DefaultReplicationFactor int // 0 means three, or fewer on a smaller cluster

	ProducerExpiration      time.Duration
	ProducerExpirationCheck time.Duration

	ReplicaLagTimeMax    time.Duration
	ElectionTimeout      time.Duration
	SessionTimeout       time.Duration
	AutoLeaderRebalance  bool
	LeaderImbalanceCheck time.Duration

	CacheBytes           int64
	DirectIO             bool
	MaxRequestBytes      int64
	QueuedRequestBytes   int64
	MaxDecompressedBytes int64
	FetchMaxBytes        int64
	MaxConnections       int
	MaxConnectionsPerIP  int
	HandshakeTimeout     time.Duration
	ConnectionsMaxIdle   time.Duration

	SuperUsers string // see SuperUserNames

	Console          bool
	HTTPAllowedHosts string // with commas between them
	PartitionMetrics bool
	Pprof            bool

	RetentionCheck time.Duration
	CleanerBackoff time.Duration
	CleanerBytes   int64
	ScrubInterval  time.Duration
	// Rates are in bytes per second, and 0 is no limit.
	CleanerRate, ScrubRate, CatchUpRate int64
	RoundsPerCore                       int
	MaxMoves                            int
	MinFreeBytes                        int64
	DiskTimeout                         time.Duration

	GroupInitialRebalanceDelay    time.Duration
	GroupMinSessionTimeout        time.Duration
	GroupMaxSessionTimeout        time.Duration
	GroupMaxSize                  int
	MaxGroups                     int
	OffsetMetadataMaxBytes        int64
	OffsetsRetention              time.Duration
	OffsetsRetentionCheckInterval time.Duration

	TransactionMaxTimeout     time.Duration
	TransactionalIDExpiration time.Duration
	MaxTransactionalIDs       int

	Monitor Monitor

	// TopicDefaults applies where a topic sets nothing.
	TopicDefaults Topic
}

// maxReplicas is the most that Kafka's protocol can carry.
const maxReplicas = math.MaxInt16

var ownTable = table[Node]{
	{
		key: "auto.create.topics.enable", initial: "false",
		doc:  "Whether a client that asks for an unknown topic creates it.",
		bind: func(n *Node) value { return boolean(&n.AutoCreateTopics) },
	},
	{
		key: "num.partitions", initial: "1",
		doc:  "The partitions of a topic created without a count.",
		bind: func(n *Node) value { return count(&n.NumPartitions, 1, 10_000) },
	},
	{
		key: "default.replication.factor", initial: "0",
		doc:  "The replicas of a topic created without a count. 0 means three, or fewer on a smaller cluster.",
		bind: func(n *Node) value { return count(&n.DefaultReplicationFactor, 0, maxReplicas) },
	},
	{
		key: "producer.id.expiration.ms", initial: "1d",
		doc:  "How long a partition remembers a producer that does not write. A retry after that is stored again, so keep it above the producers' delivery.timeout.ms.",
		bind: func(n *Node) value { return millis(&n.ProducerExpiration, time.Millisecond, 365*units.Day) },
	},
	{
		key: "producer.id.expiration.check.interval.ms", initial: "10m",
		doc:  "How often leaders look for idle producers.",
		bind: func(n *Node) value { return millis(&n.ProducerExpirationCheck, 10*time.Millisecond, units.Day) },
	},
	{
		key: "replica.lag.time.max.ms", initial: "10s",
		doc:  "How long a follower may stay behind the high watermark before it leaves the in-sync set.",
		bind: func(n *Node) value { return millis(&n.ReplicaLagTimeMax, 100*time.Millisecond, units.Day) },
	},
	{
		key: "raft.election.timeout.ms", initial: "1s",
		doc:  "How long followers wait for a silent leader, and a leader for a silent majority. Raise it on slow machines or networks.",
		bind: func(n *Node) value { return millis(&n.ElectionTimeout, 50*time.Millisecond, time.Hour) },
	},
	{
		key: "broker.session.timeout.ms", initial: "3s",
		doc:  "How long a node may be silent before it counts as down.",
		bind: func(n *Node) value { return millis(&n.SessionTimeout, 100*time.Millisecond, time.Hour) },
	},
	{
		key: "auto.leader.rebalance.enable", initial: "true",
		doc:  "Whether leadership moves back to each partition's first replica.",
		bind: func(n *Node) value { return boolean(&n.AutoLeaderRebalance) },
	},
	{
		key: "leader.imbalance.check.interval.seconds", initial: "30s",
		doc:  "How often a node looks for leadership to move back.",
		bind: func(n *Node) value { return duration(&n.LeaderImbalanceCheck, time.Second, time.Second, units.Day) },
	},
	{
		key: "log.cache.bytes", initial: "32MiB",
		doc:  "Memory for the newest entries of all partitions, which followers and consumers read most.",
		bind: func(n *Node) value { return size(&n.CacheBytes, 0, units.TiB) },
	},
	{
		key: "log.direct.io.enable", initial: "true",
		doc:  "Whether reads and writes of 128 KiB or more go around the page cache, on Linux. That saves CPU, but consumers that lag then each read the disk.",
		bind: func(n *Node) value { return boolean(&n.DirectIO) },
	},
	{
		key: "log.retention.check.interval.ms", initial: "30s",
		doc:  "How often a leader looks for records that retention removes.",
		bind: func(n *Node) value { return millis(&n.RetentionCheck, time.Millisecond, forever) },
	},
	{
		key: "log.cleaner.backoff.ms", initial: "15s",
		doc:  "How long the cleaner sleeps when no log needs compacting.",
		bind: func(n *Node) value { return millis(&n.CleanerBackoff, time.Millisecond, forever) },
	},
	{
		key: "log.cleaner.dedupe.buffer.size", initial: "64MiB",
		doc:  "Memory for the keys of a log that is being compacted. With more keys than fit, it takes several passes.",
		bind: func(n *Node) value { return size(&n.CleanerBytes, 4*units.KiB, units.TiB) },
	},
	{
		key: "log.cleaner.io.max.bytes.per.second", initial: "0",
		doc:  "The most that the cleaner reads and writes in a second. 0 is no limit.",
		bind: func(n *Node) value { return size(&n.CleanerRate, 0, units.TiB) },
	},
	{
		key: "log.scrub.interval.ms", initial: "7d",
		doc:  "How often each replica's checksums are checked in the background.",
		bind: func(n *Node) value { return millis(&n.ScrubInterval, time.Millisecond, forever) },
	},
	{
		key: "log.scrub.bytes.per.second", initial: "8MiB",
		doc:  "The most that the background scrub reads in a second. 0 is no limit.",
		bind: func(n *Node) value { return size(&n.ScrubRate, 0, units.TiB) },
	},
	{
		key: "replica.catchup.bytes.per.second", initial: "256MiB",
		doc:  "The most that a node sends in a second to replicas that are catching up. 0 is no limit.",
		bind: func(n *Node) value { return size(&n.CatchUpRate, 0, units.TiB) },
	},
	{
		key: "raft.rounds.per.core", initial: "16",
		doc:  "How many of the partitions that a node leads replicate at once, for each core. The others gather their writes meanwhile. Raise it if nodes are far apart.",
		bind: func(n *Node) value { return count(&n.RoundsPerCore, 1, 100_000) },
	},
	{
		key: "replica.moves.max", initial: "8",
		doc:  "How many of the partitions that a node leads copy themselves to new replicas at once, in moves.",
		bind: func(n *Node) value { return count(&n.MaxMoves, 1, 10_000) },
	},
	{
		key: "log.disk.min.free.bytes", initial: "256MiB",
		doc:  "The free space below which a node refuses new records. Votes, commits and trims use the rest. 0 is no floor.",
		bind: func(n *Node) value { return size(&n.MinFreeBytes, 0, maxSize) },
	},
	{
		key: "log.disk.timeout.ms", initial: "10s",
		doc:  "How long a write to a log may take before that replica gives up its leadership.",
		bind: func(n *Node) value { return millis(&n.DiskTimeout, 100*time.Millisecond, time.Hour) },
	},
	{
		key: "socket.request.max.bytes", initial: "100MiB",
		doc:  "The largest request that a client may send.",
		bind: func(n *Node) value { return size(&n.MaxRequestBytes, units.KiB, units.GiB) },
	},
	{
		key: "queued.max.request.bytes", initial: "64MiB",
		doc:  "Memory for requests in progress. Past it, the node stops reading from clients until some finish.",
		bind: func(n *Node) value { return size(&n.QueuedRequestBytes, units.KiB, units.TiB) },
	},
	{
		key: "message.max.decompressed.bytes", initial: "64MiB",
		doc:  "The most that one compressed batch may expand to.",
		bind: func(n *Node) value { return size(&n.MaxDecompressedBytes, units.KiB, units.GiB) },
	},
	{
		key: "fetch.max.bytes", initial: "16MiB",
		doc:  "The most record bytes in one fetch reply. A larger first batch is still sent whole.",
		bind: func(n *Node) value { return size(&n.FetchMaxBytes, units.KiB, units.GiB) },
	},
	{
		key: "max.connections", initial: "10000",
		doc:  "The most client connections at once.",
		bind: func(n *Node) value { return count(&n.MaxConnections, 1, math.MaxInt32) },
	},
	{
		key: "max.connections.per.ip", initial: "5000",
		doc:  "The most client connections from one IP address.",
		bind: func(n *Node) value { return count(&n.MaxConnectionsPerIP, 1, math.MaxInt32) },
	},
	{
		key: "connections.max.handshake.ms", initial: "10s",
		doc:  "How long a new client connection may take over its TLS handshake and its login together.",
		bind: func(n *Node) value { return millis(&n.HandshakeTimeout, 100*time.Millisecond, time.Hour) },
	},
	{
		key: "connections.max.idle.ms", initial: "10m",
		doc:  "How long a client connection may be idle before the node closes it.",
		bind: func(n *Node) value { return millis(&n.ConnectionsMaxIdle, 100*time.Millisecond, forever) },
	},
	{
		key: "super.users", initial: "",
		doc:  "The users whom no access rule binds on this node.",
		bind: func(n *Node) value { return principals(&n.SuperUsers) },
	},
	{
		key: "console.enable", initial: "true",
		doc:  "Whether the HTTP port serves the web console, through which anyone who reaches it can read every record.",
		bind: func(n *Node) value { return boolean(&n.Console) },
	},
	{
		key: "http.allowed.hosts", initial: "",
		doc:  "Further host names by which browsers may reach the console, such as a proxy's, or * for any.",
		bind: func(n *Node) value { return names(&n.HTTPAllowedHosts) },
	},
	{
		key: "metrics.partitions.enable", initial: "true",
		doc:  "Whether /metrics has series for single partitions. Sums by node, topic and group remain without them.",
		bind: func(n *Node) value { return boolean(&n.PartitionMetrics) },
	},
	{
		key: "pprof.enable", initial: "false",
		doc:  "Whether the HTTP port serves Go's profiles under /debug/pprof/.",
		bind: func(n *Node) value { return boolean(&n.Pprof) },
	},
	{
		key: "group.initial.rebalance.delay.ms", initial: "3s",
		doc:  "How long an empty group waits for more members before its first assignment.",
		bind: func(n *Node) value { return millis(&n.GroupInitialRebalanceDelay, 0, time.Hour) },
	},
	{
		key: "group.min.session.timeout.ms", initial: "6s",
		doc:  "The shortest session timeout that a group member may ask for.",
		bind: func(n *Node) value { return millis(&n.GroupMinSessionTimeout, time.Millisecond, units.Day) },
	},
	{
		key: "group.max.session.timeout.ms", initial: "30m",
		doc:  "The longest session timeout that a group member may ask for.",
		bind: func(n *Node) value { return millis(&n.GroupMaxSessionTimeout, time.Millisecond, units.Day) },
	},
	{
		key: "group.max.size", initial: "1000",
		doc:  "The most members in one group.",
		bind: func(n *Node) value { return count(&n.GroupMaxSize, 1, 10_000) },
	},
	{
		key: "max.groups", initial: "100000",
		doc:  "The most groups in the cluster.",
		bind: func(n *Node) value { return count(&n.MaxGroups, 1, math.MaxInt32) },
	},
	{
		key: "offset.metadata.max.bytes", initial: "4KiB",
		doc:  "The longest metadata in an offset commit.",
		bind: func(n *Node) value { return size(&n.OffsetMetadataMaxBytes, 0, math.MaxInt16) },
	},
	{
		key: "offsets.retention.minutes", initial: "7d",
		doc:  "How long an empty group keeps its offsets.",
		bind: func(n *Node) value { return duration(&n.OffsetsRetention, time.Minute, time.Millisecond, forever) },
	},
	{
		key: "offsets.retention.check.interval.ms", initial: "10m",
		doc:  "How often coordinators look for expired offsets.",
		bind: func(n *Node) value { return millis(&n.OffsetsRetentionCheckInterval, time.Millisecond, forever) },
	},
	{
		key: "transaction.max.timeout.ms", initial: "15m",
		doc: "The longest transaction timeout that a producer may ask for.",
		bind: func(n *Node) value {
			return millis(&n.TransactionMaxTimeout, time.Millisecond, math.MaxInt32*time.Millisecond)
		},
	},
	{
		key: "transactional.id.expiration.ms", initial: "7d",
		doc:  "How long a transactional id is remembered after its last transaction.",
		bind: func(n *Node) value { return millis(&n.TransactionalIDExpiration, time.Millisecond, forever) },
	},
	{
		key: "max.transactional.ids", initial: "100000",
		doc:  "The most transactional ids in the cluster.",
		bind: func(n *Node) value { return count(&n.MaxTransactionalIDs, 1, math.MaxInt32) },
	},
}

// ordered lists pairs of node settings of which the first must not exceed the second.
var ordered = [][2]string{
	{"message.max.bytes", "socket.request.max.bytes"},
	{"message.max.bytes", "message.max.decompressed.bytes"},
	{"group.min.session.timeout.ms", "group.max.session.timeout.ms"},
}

var (
	nodeTable   = slices.Concat(ownTable, monitorTable, topicDefaultRows())
	defaultNode = nodeTable.defaults()
)

func topicDefaultRows() table[Node] {
	rows := make(table[Node], len(topicTable))
	for i, s := range topicTable {
		rows[i] = setting[Node]{
			key: s.nodeKey, initial: s.initial, doc: s.doc,
			bind: func(n *Node) value { return s.bind(&n.TopicDefaults) },
		}
	}
	return rows
}

// DefaultNode returns the settings of a node on which nothing is set.
func DefaultNode() Node { return defaultNode }

// Set changes one setting, or nothing if it returns an error. Call Validate after the last.
func (n *Node) Set(key, value string) error {
	_, err := nodeTable.set(n, "node", key, value)
	return err
}

// Validate checks that the settings fit each other.
func (n Node) Validate() error {
	for _, pair := range ordered {
		if low, high := n.number(pair[0]), n.number(pair[1]); low > high {
			return fmt.Errorf("%w: %s (%d) exceeds %s (%d); lower the first or raise the second",
				ErrInvalid, pair[0], low, pair[1], high)
		}
	}
	return nil
}

func (n Node) number(key string) int64 {
	s, _ := nodeTable.find(key)
	value, _ := strconv.ParseInt(s.bind(&n).get(), 10, 64)
	return value
}

// Describe lists every node setting by key.
func (n Node) Describe() []Description { return nodeTable.describe(n, defaultNode) }

// NodeReference lists the node settings for the manual, but for those that TopicReference names.
func NodeReference() []Reference { return slices.Concat(ownTable, monitorTable).reference() }

// Ordered lists the pairs of node settings in which the first may not exceed the second.
func Ordered() [][2]string { return slices.Clone(ordered) }
