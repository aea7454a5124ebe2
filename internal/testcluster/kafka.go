package testcluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/types"
)

// Kafka returns a franz-go client with its default settings but for opts. It is closed with the test.
func (c *Cluster) Kafka(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(c.nodes[0].clientOptions(kgo.SeedBrokers(c.Brokers()...)), opts...)...)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(client.Close)
	return client
}

// CreateTopic creates a topic with settings given as KEY=VALUE. A count of -1 means the default.
func (c *Cluster) CreateTopic(name string, partitions, replicas int, settings ...string) {
	c.t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	client := c.Kafka()
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, int32(partitions), int16(replicas), configs, name); err != nil {
		c.t.Fatalf("creating topic %s: %v", name, err)
	}
}

// Request sends one request to this node, on a connection of its own, and does not retry.
// Any goroutine may call it.
func (n *Node) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	client, err := kgo.NewClient(n.clientOptions(kgo.SeedBrokers(n.Addr), kgo.MaxVersions(nil))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.SeedBrokers()[0].Request(ctx, request)
}

// Describe asks this node, once, for a topic's status.
func (n *Node) Describe(topic string) (admin.TopicStatus, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	answer, err := n.Request(ctx, &admin.Request{Method: admin.DescribeTopic, Topic: topic})
	if err != nil {
		return admin.TopicStatus{}, fmt.Errorf("node %d: %w", n.ID, err)
	}
	response := answer.(*admin.Response)
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return admin.TopicStatus{}, fmt.Errorf("node %d: %w: %s", n.ID, err, response.ErrorMessage)
	}
	return *response.Topic, nil
}

// Describe returns a topic's status from the first node that gives it, and waits for one to.
func (c *Cluster) Describe(topic string) admin.TopicStatus {
	c.t.Helper()
	var status admin.TopicStatus
	Eventually(c.t, "the status of topic "+topic, func() (err error) {
		status, err = c.describe(topic)
		return err
	})
	return status
}

func (c *Cluster) describe(topic string) (admin.TopicStatus, error) {
	errs := []error{errors.New("no node answers")}
	for _, n := range c.nodes {
		if n.answers() {
			status, err := n.Describe(topic)
			if err == nil {
				return status, nil
			}
			errs = append(errs, err)
		}
	}
	return admin.TopicStatus{}, errors.Join(errs...)
}

func (n *Node) answers() bool { return n.Running() && !n.paused }

// Leader waits until a node that is running and not paused leads the partition, and returns it.
func (c *Cluster) Leader(topic string, partition types.PartitionID) *Node {
	c.t.Helper()
	var leader *Node
	Eventually(c.t, fmt.Sprintf("a leader of %s-%d", topic, partition), func() error {
		status, err := c.describe(topic)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(status.Partitions, func(p admin.PartitionStatus) bool { return p.Partition == partition })
		if i < 0 {
			return errors.New("there is no such partition")
		}
		id := status.Partitions[i].Leader
		if id == types.NoNode || !c.Node(id).answers() {
			return fmt.Errorf("the leader is %d", id)
		}
		leader = c.Node(id)
		return nil
	})
	return leader
}

// WaitInSync waits until every partition of a topic has a leader, and all its replicas are in sync
// and hold the leader's whole log.
func (c *Cluster) WaitInSync(topic string) {
	c.t.Helper()
	Eventually(c.t, "the replicas of "+topic+" to be in sync", func() error {
		status, err := c.describe(topic)
		for _, p := range status.Partitions {
			if p.Leader == types.NoNode || p.HighWatermark == nil || len(p.ISR) != len(p.Replicas) {
				return fmt.Errorf("partition %d has leader %d and in-sync replicas %v", p.Partition, p.Leader, p.ISR)
			}
			for _, r := range p.Replicas {
				if r.LogEndOffset == nil || *r.LogEndOffset != *p.HighWatermark {
					return fmt.Errorf("node %d does not end partition %d at the high watermark", r.ID, p.Partition)
				}
			}
		}
		return err
	})
}
