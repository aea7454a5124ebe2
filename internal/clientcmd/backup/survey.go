package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// surveyTopics returns the listed topics with their settings, and with partitions that are empty.
func surveyTopics(ctx context.Context, cluster *remote.Cluster, listed []remote.Topic) ([]*topic, error) {
	topics, now := make([]*topic, len(listed)), time.Now().UTC().Truncate(time.Millisecond)
	for i, t := range listed {
		topics[i] = &topic{Name: t.Name, ID: t.ID, TakenAt: now, Partitions: make([]partition, t.Partitions)}
	}
	return topics, each(ctx, topics, func(ctx context.Context, _ int, t *topic) error {
		if err := cluster.Retry(ctx, t.readSettings); err != nil {
			return fmt.Errorf("cannot read the settings of topic %q: %w", t.Name, err)
		}
		// Kafka's metadata lists more replicas during a move, and fewer while nodes are lacking.
		status, err := cluster.DescribeTopic(ctx, t.Name)
		if err == nil {
			t.ReplicationFactor = status.ReplicationFactor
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
	ids := idsByName(listed)
	unlisted := func(name string) bool { return ids[name] == types.TopicID{} }
	vanished := func(t *topic) bool { return !t.Deleted && r.wants(t.Name) && ids[t.Name] != t.ID }
	if slices.ContainsFunc(r.Topics, unlisted) || slices.ContainsFunc(slices.Concat(r.previous.Topics, r.resumed.Topics), vanished) {
		if listed, err = confirmTopics(ctx, r.cluster); err != nil {
			return nil, err
		}
		ids = idsByName(listed)
	}
	if i := slices.IndexFunc(r.Topics, unlisted); i >= 0 {
		if _, err := r.cluster.Topic(ctx, r.Topics[i]); err != nil { // which tells a denial from a lack
			return nil, err
		}
		return nil, r.cluster.TopicError(ctx, r.Topics[i], kerr.UnknownTopicOrPartition)
	}
	// A topic that the user may no longer describe is not listed either, and must not pass for deleted.
	r.hidden = map[string]bool{}
	for _, t := range r.previous.Topics {
		if !vanished(t) || !unlisted(t.Name) {
			continue
		}
		_, err := r.cluster.Topic(ctx, t.Name)
		if _, gone := errors.AsType[*remote.UnknownTopicError](err); errors.Is(err, kerr.TopicAuthorizationFailed) {
			r.hidden[t.Name] = true
		} else if err != nil && !gone {
			return nil, err
		}
	}
	return slices.DeleteFunc(listed, func(t remote.Topic) bool { return !r.wants(t.Name) }), nil
}

func (o Options) wants(topic string) bool {
	return len(o.Topics) == 0 || slices.Contains(o.Topics, topic)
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
