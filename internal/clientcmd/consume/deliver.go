package consume

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/clientcmd/position"
	"highwater/internal/types"
)

// chunkBytes is about how much is printed with one write.
const chunkBytes = 64 << 10

// deliver prints the records of one partition that were asked for.
func (c *consumer) deliver(ctx context.Context, partition position.Partition, records []*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	next := types.Offset(records[len(records)-1].Offset + 1)
	for len(records) > 0 && !c.full() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		taken, count := c.fillChunk(partition, records)
		if taken == 0 {
			break
		}
		if err := write(ctx, c.out, c.chunk); err != nil {
			return err
		}
		c.printed += count
		// A marker counts too, or the group would lag behind one that ends the log.
		if last := records[taken-1]; c.options.Group != nil && types.Offset(last.Offset) >= c.floors[partition] {
			if err := c.markPrinted(ctx, last); err != nil {
				return err
			}
		}
		records = records[taken:]
	}
	c.advance(partition, next)
	return nil
}

func (c *consumer) advance(partition position.Partition, next types.Offset) {
	// In a group a pause would outlast the assignment.
	if c.goal.advance(partition, next) && c.options.Group == nil {
		c.client.PauseFetchPartitions(map[string][]int32{partition.Topic: {int32(partition.ID)}})
	}
	c.active, c.refusal = time.Now(), nil
}

// fillChunk formats the next records. It returns how many it took, and how many of those it shows.
func (c *consumer) fillChunk(partition position.Partition, records []*kgo.Record) (taken int, shown int64) {
	c.chunk = c.chunk[:0]
	floor, end := c.floors[partition], c.goal.end(partition)
	room := int64(math.MaxInt64)
	if c.options.Max > 0 {
		room = c.options.Max - c.printed
	}
	if group := c.options.Group; group != nil && group.CommitEach {
		room = 1
	}
	for _, r := range records {
		offset := types.Offset(r.Offset)
		if len(c.chunk) >= chunkBytes || offset >= end || shown == room {
			break
		}
		if offset >= floor && !r.Attrs.IsControl() {
			c.chunk = c.options.Format(c.chunk, r)
			shown++
		}
		taken++
	}
	return taken, shown
}
