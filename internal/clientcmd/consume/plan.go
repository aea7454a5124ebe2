package consume

import (
	"context"
	"fmt"
	"maps"

	"highwater/internal/clientcmd/groups"
	"highwater/internal/clientcmd/position"
	"highwater/internal/types"
)

// plan finds where each partition starts and, unless it is followed, where it ends.
func (c *consumer) plan(ctx context.Context) (err error) {
	var partitions []position.Partition
	for _, topic := range c.options.Topics {
		chosen, err := position.Partitions(topic, c.options.Partitions)
		if err != nil {
			return err
		}
		partitions = append(partitions, chosen...)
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
	logStarts, ends, err := position.Bounds(ctx, c.cluster, partitions)
	if err != nil {
		return nil, err
	}
	var committed position.Offsets
	if group := c.options.Group; group != nil {
		if committed, err = groups.Committed(ctx, c.cluster, group.Name); err != nil {
			return nil, err
		}
	}
	starts := maps.Clone(logStarts)
	c.floors = position.Offsets{}
	for _, p := range partitions {
		_, resumes := committed[p]
		switch {
		case resumes: // --from does not apply
		case offset < starts[p]:
			return nil, outOfRange(offset, p, starts[p], ends[p], "use --from beginning for all that is left")
		case offset > ends[p]:
			starts[p], c.floors[p] = ends[p], offset
		default:
			starts[p] = offset
		}
	}
	if len(c.floors) == len(partitions) {
		p := ends.Highest()
		return nil, outOfRange(offset, p, logStarts[p], ends[p], "use --from latest to wait for new records")
	}
	if len(c.floors) > 0 {
		c.options.Notify(fmt.Sprintf("%d of the %d partitions have not reached offset %d, and print nothing until they do", len(c.floors), len(partitions), offset))
	}
	return starts, nil
}

func outOfRange(offset types.Offset, p position.Partition, start, end types.Offset, next string) error {
	return fmt.Errorf("offset %d is out of range: %v %s; %s", offset, p, position.Holds(start, end), next)
}
