package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/types"
	"highwater/jepsen/direct"
	"highwater/jepsen/history"
	"highwater/jepsen/host"
)

// segmentBytes is so small that each partition starts a segment every few seconds.
const segmentBytes = "16384"

// Partition is one partition under test.
type Partition struct {
	Topic    string
	ID       int32
	Replicas []types.NodeID
}

// Name is the partition's name in a history, and that of its directory.
func (p Partition) Name() string { return partitionName(p.Topic, p.ID) }

func partitionName(topic string, id int32) string { return fmt.Sprintf("%s-%d", topic, id) }

// Layout lists the partitions, by topic and id.
type Layout []Partition

// NewLayout has a topic for each of the replication factors 1, 3 and 5 that the nodes allow.
// The only unreplicated partition lies on the keeper, whose data must not be destroyed.
func NewLayout(nodes int, keeper types.NodeID) Layout {
	l := Layout{{"rf1", 0, []types.NodeID{keeper}}}
	for _, topic := range []struct{ replicas, partitions int }{{3, 3}, {5, 2}} {
		for id := 0; id < topic.partitions && topic.replicas <= nodes; id++ {
			p := Partition{Topic: fmt.Sprint("rf", topic.replicas), ID: int32(id)}
			for r := range topic.replicas {
				p.Replicas = append(p.Replicas, types.NodeID((len(l)+r)%nodes+1))
			}
			l = append(l, p)
		}
	}
	return l
}

// Topics returns the topics' names, the one with most replicas last.
func (l Layout) Topics() []string {
	var topics []string
	for _, p := range l {
		topics = append(topics, p.Topic)
	}
	return slices.Compact(topics)
}

// Names returns the partitions' names.
func (l Layout) Names() []string {
	var names []string
	for _, p := range l {
		names = append(names, p.Name())
	}
	return names
}

// On returns the partitions of which a node has a replica.
func (l Layout) On(id types.NodeID) Layout {
	return slices.DeleteFunc(slices.Clone(l), func(p Partition) bool { return !slices.Contains(p.Replicas, id) })
}

func (l Layout) of(topic string) Layout {
	return slices.DeleteFunc(slices.Clone(l), func(p Partition) bool { return p.Topic != topic })
}

// Create makes the topics.
func (l Layout) Create(ctx context.Context, hosts host.Cluster) error {
	const patience = 30 * time.Second
	conn := direct.To(hosts, 1, patience)
	defer conn.Close()
	for _, name := range l.Topics() {
		topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1,
			Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "segment.bytes", Value: new(segmentBytes)}}}
		for _, p := range l.of(name) {
			assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p.ID}
			for _, id := range p.Replicas {
				assignment.Replicas = append(assignment.Replicas, int32(id))
			}
			topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
		}
		request := kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.CreateTopicsRequestTopic{topic}}
		err := direct.Await(ctx, hosts.Info().Scale(patience), func() error {
			response, err := request.RequestWith(ctx, conn)
			if err == nil {
				err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
			}
			if errors.Is(err, kerr.TopicAlreadyExists) { // from an attempt that timed out
				return nil
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("create topic %s: %w", name, err)
		}
	}
	return nil
}

func encode(v history.Value) string { return strconv.FormatInt(int64(v), 10) }

// Decode returns the value in a record's bytes or a commit's metadata.
func Decode(text string) history.Value {
	v, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return history.NoValue
	}
	return history.Value(v)
}
