package backup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/groups"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// surveyTopics returns the listed topics with their settings, and with partitions that are empty.
func surveyTopics(ctx context.Context, cluster *remote.Cluster, listed []remote.Topic) ([]*topic, error) {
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

// listTopics returns the topics to back up. Any node's word will do unless it lacks one that should
// be there, since that node may only be behind. So most backups need no controller.
func (r *backupRun) listTopics(ctx context.Context) ([]remote.Topic, error) {
	listed, err := r.cluster.Topics(ctx)
	if err != nil {
		return nil, err
	}
	wanted := func(name string) bool { return len(r.Topics) == 0 || slices.Contains(r.Topics, name) }
	ids := idsByName(listed)
	unlisted := func(name string) bool { return ids[name] == types.TopicID{} }
	vanished := func(t *topic) bool { return !t.Deleted && wanted(t.Name) && ids[t.Name] != t.ID }
	if slices.ContainsFunc(r.Topics, unlisted) || slices.ContainsFunc(slices.Concat(r.previous.Topics, r.resumed.Topics), vanished) {
		if listed, err = confirmTopics(ctx, r.cluster); err != nil {
			return nil, err
		}
		ids = idsByName(listed)
	}
	if i := slices.IndexFunc(r.Topics, unlisted); i >= 0 {
		return nil, r.cluster.TopicError(ctx, r.Topics[i], kerr.UnknownTopicOrPartition)
	}
	return slices.DeleteFunc(listed, func(t remote.Topic) bool { return !wanted(t.Name) }), nil
}

// confirmTopics lists all topics as the controller has them.
func confirmTopics(ctx context.Context, cluster *remote.Cluster) ([]remote.Topic, error) {
	confirmed, err := callAny(ctx, cluster, admin.ConfirmTopics, struct{}{})
	if err != nil {
		return nil, fmt.Errorf("a topic seems to be gone, and the controller does not confirm it: %w", err)
	}
	listed := make([]remote.Topic, len(confirmed))
	for i, t := range confirmed {
		listed[i] = remote.Topic{Name: t.Name, ID: t.ID, Partitions: t.Partitions}
	}
	return listed, nil
}

func idsByName(listed []remote.Topic) map[string]types.TopicID {
	ids := make(map[string]types.TopicID, len(listed))
	for _, t := range listed {
		ids[t.Name] = t.ID
	}
	return ids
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

// knownGroups returns the groups that earlier backups have seen in some topics.
func (r *backupRun) knownGroups(topics []*topic) (names []anyBytes) {
	for _, t := range topics {
		for _, m := range []*manifest{r.previous, r.resumed} {
			if old := m.topic(t.ID); old != nil {
				names = append(names, old.groups()...)
			}
		}
	}
	return names
}

// surveyGroups adds every group's positions to the topics. Unless they are all that the cluster
// has, it asks for them by name, so that another topic cannot hold the backup up by being offline.
//
// The list of groups is put together from each node's answer, and so misses a shard that changes
// its leader in between. A known group that it lacks is therefore asked for, partition by partition.
func (r *backupRun) surveyGroups(ctx context.Context, topics []*topic, listed []groups.Summary) error {
	byName := map[string]*topic{}
	var wanted []kmsg.OffsetFetchRequestTopic
	for _, t := range topics {
		ids := make([]int32, len(t.Partitions))
		for i := range ids {
			ids[i] = int32(i)
		}
		byName[t.Name], wanted = t, append(wanted, kmsg.OffsetFetchRequestTopic{Topic: t.Name, Partitions: ids})
	}
	asks := map[string][]kmsg.OffsetFetchRequestTopic{} // nil asks for all that a group has
	for _, name := range r.knownGroups(topics) {
		asks[string(name)] = wanted
	}
	for _, g := range listed {
		if asks[g.Name] = wanted; len(r.Topics) == 0 {
			asks[g.Name] = nil
		}
	}

	var mu sync.Mutex // guards the topics
	err := each(ctx, slices.Collect(maps.Keys(asks)), func(ctx context.Context, _ int, group string) error {
		fetched, err := fetchOffsets(ctx, r.cluster, group, asks[group])
		if err != nil {
			return fmt.Errorf("cannot read the offsets of group %q: %w", group, err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, offsets := range fetched {
			if t := byName[offsets.Topic]; t != nil {
				t.addGroup(group, offsets.Partitions)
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
