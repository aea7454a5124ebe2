package settings

import (
	"slices"
	"time"

	"highwater/internal/units"
)

// Topic holds the settings in force for one topic.
type Topic struct {
	MaxMessageBytes   int64
	MinInSyncReplicas int
	SegmentBytes      int64
	SegmentAge        time.Duration
	LogAppendTime     bool

	// Delete and Compact are the cleanup policy. At least one is set.
	Delete, Compact bool
	Retention       time.Duration // or Unlimited
	RetentionBytes  int64         // or Unlimited

	// KeepUnconsumed and RemoveConsumed say what the RetentionGroups mean for retention.
	KeepUnconsumed, RemoveConsumed bool
	MaxUnconsumedBytes             int64 // or Unlimited
	retentionGroups                string

	DeleteRetention  time.Duration
	MinCompactionLag time.Duration
	MinDirtyRatio    float64

	Alerts Alerts
}

// RetentionGroups returns the consumer groups that retention heeds.
func (t Topic) RetentionGroups() []string { return items(t.retentionGroups) }

const maxSize = 1024 * units.TiB

var topicTable = slices.Concat(logTable, alertTable)

var logTable = table[Topic]{
	{
		key: "max.message.bytes", nodeKey: "message.max.bytes", initial: "1048588",
		doc:  "The largest record batch that a producer may send, after compression.",
		bind: func(t *Topic) value { return size(&t.MaxMessageBytes, 0, 16*units.MiB) },
	},
	{
		key: "min.insync.replicas", nodeKey: "min.insync.replicas", initial: "1",
		doc:  "The fewest in-sync replicas that must hold a write with acks=all. A majority always must.",
		bind: func(t *Topic) value { return count(&t.MinInSyncReplicas, 1, maxReplicas) },
	},
	{
		key: "segment.bytes", nodeKey: "log.segment.bytes", initial: "1GiB",
		doc:  "The size at which a partition starts a new segment file.",
		bind: func(t *Topic) value { return size(&t.SegmentBytes, units.KiB, 2*units.GiB) },
	},
	{
		key: "segment.ms", nodeKey: "log.roll.ms", initial: "7d",
		doc:  "The age at which a partition starts a new segment file.",
		bind: func(t *Topic) value { return millis(&t.SegmentAge, time.Millisecond, forever) },
	},
	{
		key: "message.timestamp.type", nodeKey: "log.message.timestamp.type", initial: "CreateTime",
		doc:  "Whether a record keeps the producer's timestamp or gets the leader's.",
		bind: func(t *Topic) value { return either(&t.LogAppendTime, "CreateTime", "LogAppendTime") },
	},
	{
		key: "compression.type", nodeKey: "compression.type", initial: "producer",
		doc:  "Batches are stored as the producer compressed them.",
		bind: func(*Topic) value { return only(KindString, "producer") },
	},
	{
		key: "cleanup.policy", nodeKey: "log.cleanup.policy", initial: "delete",
		doc:  "Whether old records are removed by age and size, or once a later record has their key, or both.",
		bind: func(t *Topic) value { return oneOrBoth("compact", &t.Compact, "delete", &t.Delete) },
	},
	{
		key: "retention.ms", nodeKey: "log.retention.ms", initial: "7d",
		doc:  "The age of its newest record at which a segment is removed.",
		bind: func(t *Topic) value { return orUnlimited(&t.Retention, millis(&t.Retention, 0, forever)) },
	},
	{
		key: "retention.bytes", nodeKey: "log.retention.bytes", initial: "-1",
		doc:  "A partition's oldest segment is removed if the rest hold this much.",
		bind: func(t *Topic) value { return orUnlimited(&t.RetentionBytes, size(&t.RetentionBytes, 0, maxSize)) },
	},
	{
		key: "retention.groups", nodeKey: "log.retention.groups", initial: "",
		doc:  "The consumer groups whose committed offsets retention heeds.",
		bind: func(t *Topic) value { return names(&t.retentionGroups) },
	},
	{
		key: "retention.groups.policy", nodeKey: "log.retention.groups.policy", initial: "keep",
		doc:  "Whether records are kept until all those groups have committed them, or removed once they have, or both.",
		bind: func(t *Topic) value { return oneOrBoth("keep", &t.KeepUnconsumed, "remove", &t.RemoveConsumed) },
	},
	{
		key: "retention.groups.max.bytes", nodeKey: "log.retention.groups.max.bytes", initial: "10GiB",
		doc: "The size of a partition past which it no longer keeps expired records for those groups.",
		bind: func(t *Topic) value {
			return orUnlimited(&t.MaxUnconsumedBytes, size(&t.MaxUnconsumedBytes, 0, maxSize))
		},
	},
	{
		key: "delete.retention.ms", nodeKey: "log.cleaner.delete.retention.ms", initial: "1d",
		doc:  "How long a tombstone stays after it was first compacted.",
		bind: func(t *Topic) value { return millis(&t.DeleteRetention, 0, forever) },
	},
	{
		key: "min.compaction.lag.ms", nodeKey: "log.cleaner.min.compaction.lag.ms", initial: "0",
		doc:  "The age below which a record is not compacted.",
		bind: func(t *Topic) value { return millis(&t.MinCompactionLag, 0, forever) },
	},
	{
		key: "min.cleanable.dirty.ratio", nodeKey: "log.cleaner.min.cleanable.ratio", initial: "0.5",
		doc:  "The share of a log that must be new since its last compaction before the next.",
		bind: func(t *Topic) value { return fraction(&t.MinDirtyRatio) },
	},
}

// counterpart returns a topic setting's node key, or the reverse. People mix the two up.
func counterpart(key string) (string, bool) {
	for _, s := range topicTable {
		switch key {
		case s.key:
			return s.nodeKey, true
		case s.nodeKey:
			return s.key, true
		}
	}
	return "", false
}

// NormalizeTopic checks a topic setting, and returns its value in Kafka's plain form:
// 64MiB becomes 67108864.
func NormalizeTopic(key, value string) (string, error) {
	return topicTable.set(new(Topic), "topic", key, value)
}

// With returns t changed by the values set on a topic. One that it does not understand was set by a
// newer release, perhaps to keep records, so none is then removed.
func (t Topic) With(set map[string]string) Topic {
	t, understood := t.with(set)
	if !understood {
		t.Retention, t.RetentionBytes, t.RemoveConsumed, t.MinCompactionLag = Unlimited, Unlimited, false, forever
	}
	return t
}

func (t Topic) with(set map[string]string) (_ Topic, understood bool) {
	understood = true
	for key, text := range set {
		if s, ok := topicTable.find(key); !ok || !s.bind(&t).set(text) {
			understood = false
		}
	}
	return t, understood
}

// Describe lists every topic setting by key, for a topic with these values set on a node whose
// defaults are t. Default is the built-in one.
func (t Topic) Describe(set map[string]string) []Description {
	t, _ = t.with(set)
	all := topicTable.describe(t, defaultNode.TopicDefaults)
	for i := range all {
		if _, ok := set[all[i].Key]; ok {
			all[i].Source = SourceTopic
		}
	}
	return all
}

// TopicReference lists the topic settings for the manual.
func TopicReference() []Reference { return topicTable.reference() }
