package consume

import (
	"context"
	"fmt"

	"highwater/internal/clientcmd/position"
	"highwater/internal/types"
)

// plan finds where each partition starts and, unless it is followed, where it ends.
func (c *consumer) plan(ctx context.Context) error {
	partitions, err := c.options.partitions()
	if err != nil {
		return err
	}
	if until := c.options.Until; until != nil {
		if c.goal.ends, err = c.resolveEnds(ctx, *until, partitions); err != nil {
			return err
		}
	}
	if c.options.From.Kind == position.AtOffset {
		c.starts, err = c.checkStart(ctx, partitions)
	} else {
		c.starts, err = c.options.From.Resolve(ctx, c.cluster, partitions)
	}
	return err
}

func (o *Options) partitions() ([]position.Partition, error) {
	var chosen []position.Partition
	for _, topic := range o.Topics {
		if len(o.Partitions) == 0 {
			chosen = append(chosen, position.Partitions(topic)...)
		}
		for _, id := range o.Partitions {
			if err := topic.CheckPartition(id); err != nil {
				return nil, err
			}
			chosen = append(chosen, position.Partition{Topic: topic.Name, ID: id})
		}
	}
	return chosen, nil
}

// resolveEnds never goes past the high watermarks of now, so that a bounded read always ends.
func (c *consumer) resolveEnds(ctx context.Context, until position.Position, partitions []position.Partition) (position.Offsets, error) {
	if until.Kind != position.AtOffset {
		return until.Resolve(ctx, c.cluster, partitions)
	}
	ends, err := position.Position{Kind: position.Latest}.Resolve(ctx, c.cluster, partitions)
	for partition, end := range ends {
		ends[partition] = min(end, until.Offset)
	}
	return ends, err
}

// checkStart holds an exact offset against each log. Partitions differ in length, so one that has
// not got there yet is waited for, unless that is true of all: then the offset is a mistake.
func (c *consumer) checkStart(ctx context.Context, partitions []position.Partition) (position.Offsets, error) {
	offset := c.options.From.Offset
	starts, ends, err := position.Bounds(ctx, c.cluster, partitions)
	if err != nil {
		return nil, err
	}
	short := 0
	longest := partitions[0]
	for _, p := range partitions {
		if offset < starts[p] {
			return nil, outOfRange(offset, p, starts[p], ends[p], "use --from beginning for all that is left")
		}
		if offset > ends[p] {
			short++
		}
		if ends[p] > ends[longest] {
			longest = p
		}
	}
	if short == len(partitions) {
		return nil, outOfRange(offset, longest, starts[longest], ends[longest], "use --from latest to wait for new records")
	}
	if short > 0 {
		c.options.Notify(fmt.Sprintf("%d of the %d partitions have not reached offset %d; use --partition to read just one", short, len(partitions), offset))
	}
	for _, p := range partitions {
		starts[p] = min(offset, ends[p])
	}
	c.floor = offset
	return starts, nil
}

func outOfRange(offset types.Offset, p position.Partition, start, end types.Offset, next string) error {
	return fmt.Errorf("offset %d is out of range: %v %s; %s", offset, p, position.Holds(start, end), next)
}
