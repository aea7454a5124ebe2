package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/clientcmd/groups"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// surveyTopics returns the named topics, or all, with their settings and with partitions that are empty.
func surveyTopics(ctx context.Context, cluster *remote.Cluster, names []string) ([]*topic, error) {
	listed, err := listTopics(ctx, cluster, names)
	if err != nil {
		return nil, err
	}
	topics, now := make([]*topic, len(listed)), time.Now().UTC().Truncate(time.Millisecond)
	for i, t := range listed {
		topics[i] = &topic{Name: t.Name, ID: t.ID, Taken: now, Partitions: make([]partition, t.Partitions)}
	}
	return topics, each(ctx, topics, func(ctx context.Context, _ int, t *topic) error {
		if err := cluster.Retry(ctx, t.readSettings); err != nil {
			return fmt.Errorf("cannot read the settings of topic %q: %w", t.Name, err)
		}
		// Kafka's metadata lists more replicas during a move, and fewer while nodes are lacking.
		status, err := cluster.DescribeTopic(ctx, t.Name)
		if err == nil {
			t.Replicas = status.ReplicationFactor
		}
		return err
	})
}

func listTopics(ctx context.Context, cluster *remote.Cluster, names []string) ([]remote.Topic, error) {
	if len(names) == 0 {
		return cluster.Topics(ctx)
	}
	var listed []remote.Topic
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		t, err := cluster.Topic(ctx, name)
		if err != nil {
			return nil, err
		}
		listed = append(listed, t)
	}
	return listed, nil
}

func (t *topic) readSettings(ctx context.Context, client *kgo.Client) error {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.Name}}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	t.Settings, t.Inherited = map[string]string{}, map[string]string{}
	for _, resource := range reply.Resources {
		if err := remote.Refused(resource.ErrorCode, resource.ErrorMessage); err != nil {
			return err
		}
		for _, c := range resource.Configs {
			switch {
			case c.Value == nil:
			case c.Source == kmsg.ConfigSourceDynamicTopicConfig:
				t.Settings[c.Name] = *c.Value
			default:
				t.Inherited[c.Name] = *c.Value
			}
		}
	}
	return nil
}

// surveyGroups adds every group's positions to the topics. Unless they are all that the cluster
// has, it asks for them by name, so that another topic cannot hold the backup up by being offline.
func surveyGroups(ctx context.Context, cluster *remote.Cluster, topics []*topic, all bool) error {
	listed, err := groups.List(ctx, cluster)
	if err != nil {
		return err
	}
	byName := map[string]*topic{}
	var wanted []kmsg.OffsetFetchRequestTopic
	for _, t := range topics {
		if byName[t.Name] = t; !all {
			ids := make([]int32, len(t.Partitions))
			for i := range ids {
				ids[i] = int32(i)
			}
			wanted = append(wanted, kmsg.OffsetFetchRequestTopic{Topic: t.Name, Partitions: ids})
		}
	}

	var mu sync.Mutex // guards the topics
	err = each(ctx, listed, func(ctx context.Context, _ int, g groups.Summary) error {
		fetched, err := fetchOffsets(ctx, cluster, g.Name, wanted)
		if err != nil {
			return fmt.Errorf("cannot read the offsets of group %q: %w", g.Name, err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, offsets := range fetched {
			if t := byName[offsets.Topic]; t != nil {
				t.addGroup(g.Name, offsets.Partitions)
			}
		}
		return nil
	})
	for _, t := range topics {
		for _, p := range t.Partitions {
			slices.SortFunc(p.Groups, func(a, b groupOffset) int { return cmp.Compare(a.Group, b.Group) })
		}
	}
	return err
}

func fetchOffsets(ctx context.Context, cluster *remote.Cluster, group string, wanted []kmsg.OffsetFetchRequestTopic) (fetched []kmsg.OffsetFetchResponseTopic, err error) {
	err = cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Group, request.Topics = group, wanted
		reply, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		fetched = reply.Topics
		return remote.Refused(reply.ErrorCode, nil) // which a node sets for any partition's error too
	})
	return fetched, err
}

func (t *topic) addGroup(group string, offsets []kmsg.OffsetFetchResponseTopicPartition) {
	for _, o := range offsets {
		if o.Offset < 0 || o.Partition < 0 || int(o.Partition) >= len(t.Partitions) { // the topic has grown since the survey
			continue
		}
		g := groupOffset{Group: anyBytes(group), Offset: types.Offset(o.Offset), Epoch: types.LeaderEpoch(o.LeaderEpoch)}
		if o.Metadata != nil {
			g.Metadata = anyBytes(*o.Metadata)
		}
		p := &t.Partitions[o.Partition]
		p.Groups = append(p.Groups, g)
	}
}
