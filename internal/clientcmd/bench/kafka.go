package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/internal/units"
)

// Kafka is a cluster that speaks the Kafka protocol.
type Kafka remote.Config

// Layout describes a new topic. Replicas may be -1, for the cluster's default.
type Layout struct {
	Partitions, Replicas int
	Settings             map[string]string
}

func (k Kafka) client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(remote.Config(k).Options(), []kgo.Opt{
		// With the defaults, a change of leader would measure the client's pauses, which are seconds.
		kgo.MetadataMinAge(pollInterval),
		kgo.RetryBackoffFn(func(failures int) time.Duration {
			return time.Duration(min(max(failures, 1), 5)) * 10 * time.Millisecond
		}),
	}, opts)...)
}

// Admin runs use with a client of its own, for at most the timeout. No connection stays open to
// disturb a measurement.
func (k Kafka) Admin(ctx context.Context, use func(context.Context, *kadm.Client) error) error {
	client, err := k.client()
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(min(k.Timeout, time.Hour).Milliseconds()))
	bounded, cancel := context.WithTimeout(ctx, k.Timeout)
	defer cancel()
	err = remote.Explain(use(bounded, admin))
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		return fmt.Errorf("%w for %s: %w", ErrStalled, units.FormatDuration(k.Timeout), err)
	}
	return err
}

// retry tries until it works or ctx ends, and then returns the last failure that had another cause.
func retry(ctx context.Context, try func() error) error {
	var cause error
	for {
		err := try()
		if err == nil || errors.Is(err, kerr.TopicAuthorizationFailed) {
			return err
		}
		if ctx.Err() == nil {
			cause = err
		}
		if !notify.Sleep(ctx, 5*pollInterval) {
			return cmp.Or(cause, ctx.Err())
		}
	}
}

// Create makes a topic, and waits until all replicas of every partition are in sync.
func (k Kafka) Create(ctx context.Context, name string, layout Layout) (Topic, error) {
	settings := map[string]*string{}
	for key, value := range layout.Settings {
		settings[key] = &value
	}
	err := k.Admin(ctx, func(ctx context.Context, admin *kadm.Client) error {
		created, err := admin.CreateTopic(ctx, int32(layout.Partitions), int16(layout.Replicas), settings, name)
		if code, refused := errors.AsType[*kerr.Error](err); refused {
			return remote.Refused(code.Code, &created.ErrMessage)
		} else if err != nil {
			return err
		}
		return retry(ctx, func() error { return inSync(ctx, admin, name) })
	})
	if err != nil {
		return nil, fmt.Errorf("creating topic %q: %w", name, err)
	}
	return k.Topic(name, layout.Partitions), nil
}

func inSync(ctx context.Context, admin *kadm.Client, name string) error {
	topics, err := admin.ListTopics(ctx, name)
	if err := cmp.Or(err, topics.Error()); err != nil {
		return err
	}
	for _, p := range topics[name].Partitions {
		if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
			return fmt.Errorf("partition %d has leader %d, and %d of %d replicas in sync", p.Partition, p.Leader, len(p.ISR), len(p.Replicas))
		}
	}
	return nil
}

// Delete deletes a topic, if it exists.
func (k Kafka) Delete(ctx context.Context, name string) error {
	err := k.Admin(ctx, func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, name)
		return err
	})
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("deleting topic %q: %w", name, err)
	}
	return nil
}

// Topic returns a topic that exists.
func (k Kafka) Topic(name string, partitions int) Topic {
	return kafkaTopic{cluster: k, name: name, partitions: partitions}
}

type kafkaTopic struct {
	cluster       Kafka
	name          string
	partitions    int
	transactional bool
}

func (t kafkaTopic) InTransactions() Topic {
	t.transactional = true
	return t
}

func (t kafkaTopic) Partitions() int { return t.partitions }

func (t kafkaTopic) Spans(ctx context.Context) ([]Span, error) {
	spans := make([]Span, t.partitions)
	err := t.cluster.Admin(ctx, func(ctx context.Context, admin *kadm.Client) error {
		return retry(ctx, func() error {
			starts, startErr := admin.ListStartOffsets(ctx, t.name)
			ends, endErr := admin.ListEndOffsets(ctx, t.name)
			if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
				return err
			}
			for p := range spans {
				start, hasStart := starts.Lookup(t.name, int32(p))
				end, hasEnd := ends.Lookup(t.name, int32(p))
				if !hasStart || !hasEnd {
					return fmt.Errorf("partition %d has none", p)
				}
				spans[p] = Span{types.Offset(start.Offset), types.Offset(end.Offset)}
			}
			return nil
		})
	})
	if err != nil {
		return nil, fmt.Errorf("listing the offsets of topic %q: %w", t.name, err)
	}
	return spans, nil
}
