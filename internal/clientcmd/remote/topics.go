package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/suggest"
	"highwater/internal/types"
)

// Topic is what Kafka's metadata says of a topic. Replicas is the most that a partition has now, which
// differs from the replication factor during a move, and with too few nodes.
type Topic struct {
	Name            string        `json:"topic"`
	ID              types.TopicID `json:"id"`
	Partitions      int           `json:"partitions"`
	Replicas        int           `json:"replicas"`
	Leaderless      int           `json:"leaderless_partitions"`
	UnderReplicated int           `json:"under_replicated_partitions"`
}

// CheckPartition returns an error if the topic has no such partition.
func (t Topic) CheckPartition(p types.PartitionID) error {
	switch {
	case p >= 0 && int(p) < t.Partitions:
		return nil
	case t.Partitions == 1:
		return fmt.Errorf("topic %q has no partition %d; its only partition is 0", t.Name, p)
	}
	return fmt.Errorf("topic %q has no partition %d; choose one from 0 to %d", t.Name, p, t.Partitions-1)
}

// UnknownTopicError says that a topic does not exist.
type UnknownTopicError struct {
	Name    string
	Nearest string // empty if no topic has a similar name
}

func (e *UnknownTopicError) Error() string {
	if e.Nearest != "" {
		return fmt.Sprintf("topic %q does not exist; did you mean %q?", e.Name, e.Nearest)
	}
	return fmt.Sprintf("topic %q does not exist; see `highwater topic list`, or make it with `highwater topic create`", e.Name)
}

// Topics lists all topics by name.
func (c *Cluster) Topics(ctx context.Context) ([]Topic, error) {
	return c.metadata(ctx, nil, false)
}

// Topic looks a topic up, and never creates it.
func (c *Cluster) Topic(ctx context.Context, name string) (Topic, error) {
	return c.topic(ctx, name, false)
}

// TopicForWriting looks a topic up, and lets a cluster with auto.create.topics.enable create it.
func (c *Cluster) TopicForWriting(ctx context.Context, name string) (Topic, error) {
	return c.topic(ctx, name, true)
}

func (c *Cluster) topic(ctx context.Context, name string, mayCreate bool) (Topic, error) {
	topics, err := c.metadata(ctx, []kmsg.MetadataRequestTopic{{Topic: &name}}, mayCreate)
	if err == nil && len(topics) != 1 {
		err = kerr.UnknownTopicOrPartition
	}
	if err != nil {
		return Topic{}, c.TopicError(ctx, name, err)
	}
	return topics[0], nil
}

func (c *Cluster) metadata(ctx context.Context, only []kmsg.MetadataRequestTopic, mayCreate bool) ([]Topic, error) {
	return Ask(ctx, c, func(ctx context.Context, node kmsg.Requestor) ([]Topic, error) {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics, request.AllowAutoTopicCreation = only, mayCreate
		reply, err := request.RequestWith(ctx, node)
		if err != nil {
			return nil, err
		}
		topics := make([]Topic, 0, len(reply.Topics))
		for _, t := range reply.Topics {
			var message *string
			if t.ErrorCode == kerr.TopicAuthorizationFailed.Code && t.Topic != nil {
				message = new(hiddenTopic(*t.Topic, mayCreate))
			}
			if err := Refused(t.ErrorCode, message); err != nil && only != nil {
				return nil, err
			}
			if t.Topic != nil {
				topics = append(topics, summarize(t))
			}
		}
		slices.SortFunc(topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
		return topics, nil
	})
}

// hiddenTopic words a denial by Metadata, which does not say whether the topic exists.
func hiddenTopic(name string, mayCreate bool) string {
	if mayCreate {
		return fmt.Sprintf("no rule lets this user write to topic %q, or create it if it does not exist", name)
	}
	return fmt.Sprintf("no rule lets this user do anything with topic %q, whether or not it exists", name)
}

func summarize(t kmsg.MetadataResponseTopic) Topic {
	topic := Topic{Name: *t.Topic, ID: t.TopicID, Partitions: len(t.Partitions)}
	for _, p := range t.Partitions {
		topic.Replicas = max(topic.Replicas, len(p.Replicas))
		if p.Leader < 0 {
			topic.Leaderless++
		}
		if len(p.ISR) < len(p.Replicas) {
			topic.UnderReplicated++
		}
	}
	return topic
}

// TopicError turns a node's "unknown topic" into an *UnknownTopicError that suggests the nearest
// name. Other errors pass unchanged.
func (c *Cluster) TopicError(ctx context.Context, name string, err error) error {
	if !errors.Is(err, kerr.UnknownTopicOrPartition) && !errors.Is(err, kerr.InvalidTopicException) {
		return err
	}
	topics, _ := c.Topics(ctx) // without them there is just no suggestion
	var names []string
	for _, t := range topics {
		if t.Name != name {
			names = append(names, t.Name)
		}
	}
	nearest, _ := suggest.Nearest(name, names)
	return &UnknownTopicError{Name: name, Nearest: nearest}
}

// MaxMessageBytes returns the size of the largest batch that a topic takes.
func (c *Cluster) MaxMessageBytes(ctx context.Context, topic string) (int, error) {
	limit, err := Call(ctx, c, admin.MaxBatchBytes, admin.TopicArgs{Topic: topic})
	if errors.Is(err, kerr.UnsupportedVersion) {
		return c.kafkaMaxMessageBytes(ctx, topic)
	}
	return limit, c.TopicError(ctx, topic, err)
}

// kafkaMaxMessageBytes asks another kind of server, and takes Kafka's default if that will not say.
func (c *Cluster) kafkaMaxMessageBytes(ctx context.Context, topic string) (int, error) {
	const key = "max.message.bytes"
	value, err := Ask(ctx, c, func(ctx context.Context, node kmsg.Requestor) (string, error) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		request.Resources = []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{key}},
		}
		reply, err := request.RequestWith(ctx, node)
		if err != nil {
			return "", err
		}
		for _, resource := range reply.Resources {
			if err := Refused(resource.ErrorCode, resource.ErrorMessage); err != nil {
				return "", err
			}
			for _, config := range resource.Configs {
				if config.Name == key && config.Value != nil {
					return *config.Value, nil
				}
			}
		}
		return "", nil
	})
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return 1<<20 + 12, nil
	} else if err != nil {
		return 0, c.TopicError(ctx, topic, err)
	}
	limit, err := strconv.ParseInt(value, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("topic %q reports %q as its %s", topic, value, key)
	}
	return int(limit), nil
}

// DescribeTopic returns what each replica of a topic reports. It needs no quorum.
func (c *Cluster) DescribeTopic(ctx context.Context, name string) (*admin.TopicStatus, error) {
	reply, err := c.call(ctx, admin.Request{Method: admin.DescribeTopic, Topic: name})
	if err != nil {
		return nil, c.TopicError(ctx, name, err)
	}
	if reply.Topic == nil {
		return nil, errEmptyReply
	}
	return reply.Topic, nil
}

// Describe returns the cluster as the first node to answer sees it. It needs no quorum.
func (c *Cluster) Describe(ctx context.Context) (*admin.ClusterStatus, error) {
	reply, err := c.call(ctx, admin.Request{Method: admin.DescribeCluster})
	if err != nil {
		return nil, err
	}
	if reply.Cluster == nil {
		return nil, errEmptyReply
	}
	return reply.Cluster, nil
}

// Call makes one of Highwater's own calls, on several nodes if the first is slow. So it must be
// safe to repeat.
func Call[Args, Result any](ctx context.Context, c *Cluster, call admin.Call[Args, Result], args Args) (result Result, err error) {
	reply, err := c.call(ctx, *call.Request(args))
	if err != nil {
		return result, err
	}
	return call.Result(reply)
}

var errEmptyReply = errors.New("the node's answer is empty; check that client and node have the same --version")

func (c *Cluster) call(ctx context.Context, call admin.Request) (*admin.Response, error) {
	return Ask(ctx, c, func(ctx context.Context, node kmsg.Requestor) (*admin.Response, error) {
		return callNode(ctx, node, call)
	})
}

// callNode takes a copy of the request: franz-go writes the version into it, and several nodes may be asked at once.
func callNode(ctx context.Context, node kmsg.Requestor, request admin.Request) (*admin.Response, error) {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, node)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == admin.Key }) {
		return nil, &RefusalError{Code: kerr.UnsupportedVersion, Message: "this command needs a Highwater node, and the broker is another kind of Kafka server"}
	}
	raw, err := node.Request(ctx, &request)
	if err != nil {
		return nil, err
	}
	reply := raw.(*admin.Response)
	return reply, Refused(reply.ErrorCode, &reply.ErrorMessage)
}
