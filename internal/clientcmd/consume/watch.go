package consume

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/clientcmd/remote"
)

const (
	watchInterval = time.Second
	// missingLimit is how often in a row a topic must be unknown to count as deleted: a node that
	// is still catching up says the same.
	missingLimit = 3
)

// watchTopic returns once the topic is gone or ctx ends. Meanwhile it takes up new partitions.
// franz-go would wait for a deleted topic in silence.
func (c *consumer) watchTopic(ctx context.Context, topic remote.Topic) error {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for missing := 0; missing < missingLimit; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		now, err := c.cluster.Topic(ctx, topic.Name)
		switch _, unknown := errors.AsType[*remote.UnknownTopicError](err); {
		case unknown:
			missing++
		case err != nil: // the poll loop speaks of unreachable nodes
		case now.ID != topic.ID:
			return fmt.Errorf("topic %q was deleted and made again while it was being read; start again to read the new one", topic.Name)
		default:
			missing = 0
			for ; topic.Partitions < now.Partitions; topic.Partitions++ {
				c.takeUp(topic.Name, int32(topic.Partitions))
			}
		}
	}
	return fmt.Errorf("topic %q was deleted while it was being read", topic.Name)
}

// takeUp reads a partition that was added since the start. All its records are new.
// A group sees to this by itself.
func (c *consumer) takeUp(topic string, partition int32) {
	if c.options.Until == nil && len(c.options.Partitions) == 0 && c.options.Group == nil {
		c.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}})
	}
}
