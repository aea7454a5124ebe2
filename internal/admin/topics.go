package admin

import "highwater/internal/types"

// ConfirmTopics is for any node, and needs the controller. Unlike Kafka's metadata, which comes from
// a node that may be behind, it proves that a topic which it lacks is gone, if the caller may describe that name.
var ConfirmTopics = Call[struct{}, []ConfirmedTopic]{"confirm_topics"}

// MaxBatchBytes is for any node, and gives a topic's max.message.bytes to a producer, who may have no
// right to describe its other settings.
var MaxBatchBytes = Call[TopicArgs, int]{"max_batch_bytes"}

// TopicArgs names a topic.
type TopicArgs struct {
	Topic string `json:"topic"`
}

// ConfirmedTopic is a topic that clients see.
type ConfirmedTopic struct {
	Name       string        `json:"topic"`
	ID         types.TopicID `json:"id"`
	Partitions int           `json:"partitions"`
}
