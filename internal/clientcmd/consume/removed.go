package consume

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/clientcmd/position"
	"highwater/internal/types"
)

const (
	// probeAfter is how long a bounded read may be idle before it looks for a gap.
	probeAfter = 2 * pollInterval
	probeLimit = 2 * time.Second
	probeBytes = 64 << 10
	noEpoch    = -1
)

// skipRemoved deals with partitions whose next offset is out of range. Below the log start it says
// what was missed and goes on. Beyond the end the log has lost records, and the user must choose.
func (c *consumer) skipRemoved(ctx context.Context, partitions []position.Partition) error {
	if len(partitions) == 0 {
		return nil
	}
	starts, ends, err := position.Bounds(ctx, c.cluster, partitions)
	if err != nil {
		return context.Cause(ctx) // unless that has ended, the next fetch is refused again
	}
	for _, partition := range starts.Partitions() {
		next, start := c.goal.position(partition), starts[partition]
		if next >= start {
			remedy := "--from"
			if c.options.Group != nil {
				remedy = "`highwater group reset`"
			}
			return outOfRange(next, partition, start, ends[partition], "choose where to go on with "+remedy)
		}
		if first, end := max(next, c.floors[partition]), min(start, c.goal.end(partition)); first < end {
			c.options.Notify(fmt.Sprintf("skipped %s of %v: removed by retention or a trim before being read", span(first, end), partition))
		}
		c.client.SetOffsets(at(partition, start))
		c.advance(partition, start)
	}
	return nil
}

func span(first, end types.Offset) string {
	if first == end-1 {
		return fmt.Sprintf("offset %d", first)
	}
	return fmt.Sprintf("offsets %d to %d", first, end-1)
}

func at(partition position.Partition, offset types.Offset) map[string]map[int32]kgo.EpochOffset {
	return map[string]map[int32]kgo.EpochOffset{partition.Topic: {int32(partition.ID): {Epoch: noEpoch, Offset: int64(offset)}}}
}

// passGaps ends the partitions of a bounded read whose last records are gone, as after compaction.
// franz-go steps over batches without records and does not tell. It returns the partitions that
// turn out to be out of range.
func (c *consumer) passGaps(ctx context.Context) (outOfRange []position.Partition) {
	if c.options.Until == nil || time.Since(c.active) < probeAfter || time.Since(c.probed) < probeAfter {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	for partition, end := range c.goal.missing() {
		next := c.goal.position(partition)
		for next < end {
			further, code := c.probe(ctx, partition, next)
			if code == kerr.OffsetOutOfRange.Code {
				outOfRange = append(outOfRange, partition)
			}
			if further == next {
				break
			}
			next = further
		}
		if next < end {
			continue
		}
		if c.options.Group != nil && end > c.floors[partition] {
			c.commitGap(ctx, partition, end)
		}
		c.advance(partition, end)
	}
	c.probed = time.Now()
	return outOfRange
}

// commitGap keeps a group from lagging for ever behind offsets that hold no record. A mark is not
// enough: franz-go drops one with an older epoch than the last record's, or for a partition that has
// given no record.
func (c *consumer) commitGap(ctx context.Context, partition position.Partition, end types.Offset) {
	_, epoch, _ := c.client.PartitionLeader(partition.Topic, int32(partition.ID))
	last := &kgo.Record{Topic: partition.Topic, Partition: int32(partition.ID), Offset: int64(end - 1), LeaderEpoch: epoch}
	c.client.MarkCommitRecords(last)
	_ = c.client.CommitRecords(ctx, last) // If it fails, no record is read again, and the next run commits.
}

// probe fetches once, and returns an offset below which there is no record from next on.
// A failure returns next: the poll loop speaks of those.
func (c *consumer) probe(ctx context.Context, partition position.Partition, next types.Offset) (further types.Offset, code int16) {
	leader, _, err := c.client.PartitionLeader(partition.Topic, int32(partition.ID))
	if err != nil || leader < 0 {
		return next, 0
	}
	asked := kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = int32(partition.ID), int64(next), probeBytes
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: partition.Topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	for _, topic := range c.options.Topics {
		if topic.Name == partition.Topic {
			request.Topics[0].TopicID = topic.ID
		}
	}
	reply, err := request.RequestWith(ctx, c.client.Broker(int(leader)))
	if err != nil || len(reply.Topics) == 0 || len(reply.Topics[0].Partitions) == 0 {
		return next, 0
	}
	raw := &reply.Topics[0].Partitions[0]
	fetched, after := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: int64(next), KeepControlRecords: true}, raw, kgo.DefaultDecompressor(), nil)
	switch {
	case fetched.Err != nil:
		return next, raw.ErrorCode
	case len(fetched.Records) > 0:
		return types.Offset(fetched.Records[0].Offset), 0
	}
	return types.Offset(after), 0
}
