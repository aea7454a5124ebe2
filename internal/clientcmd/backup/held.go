package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"highwater/internal/admin"
	"highwater/internal/types"
)

// mark is where a manifest has a partition end, and its last file.
type mark struct {
	end, fileEnd types.Offset
	fileEpoch    types.LeaderEpoch
}

func (p *partition) mark() mark {
	if n := len(p.Files); n > 0 {
		return mark{p.End, p.Files[n-1].End, p.Files[n-1].Epoch}
	}
	return mark{end: p.End, fileEpoch: types.NoLeaderEpoch}
}

// describeIntact returns the log's state, unless it has lost records that an earlier backup holds.
func (c *copier) describeIntact(ctx context.Context, l *link) (state admin.LogState, err error) {
	if len(c.marks) == 0 {
		return l.describe(ctx, c.log, types.NoLeaderEpoch)
	}
	for _, m := range c.marks {
		if state, err = l.describe(ctx, c.log, m.fileEpoch); err != nil {
			return state, err
		}
		if state.HighWatermark < m.end || state.EpochEnd < m.fileEnd {
			return state, errLostRecords(m.end)
		}
	}
	return state, nil
}

// dropDamaged gives up the files from the first that fails a check, so that they are copied again.
func (c *copier) dropDamaged(check func(dataFile) error) error {
	for i, f := range c.held.Files {
		err := check(f)
		if _, damaged := errors.AsType[*damageError](err); damaged {
			c.held.Files, c.held.End, c.replaces = slices.Clip(c.held.Files[:i]), c.held.Start, true
			if i > 0 {
				c.held.End = max(c.held.Start, c.held.Files[i-1].End)
			}
			c.run.report.notice("%v, so %v is copied again from offset %d", err, c.name, c.held.End)
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// prepare decides what of the earlier backup can stay.
func (c *copier) prepare(ctx context.Context, l *link) error {
	state, err := c.describeIntact(ctx, l)
	if err != nil {
		return err
	}
	c.leader = l.leader
	var reached types.Offset
	for _, m := range c.marks {
		reached = max(reached, m.end)
	}
	if len(c.marks) > 0 && state.Start > reached {
		c.run.report.notice("offsets %d to %d of %v were removed before a backup had copied them; back up more often, or keep records longer",
			reached, state.Start-1, c.name)
	}
	c.next, c.goal = c.held.End, c.held.End
	c.held.Start = max(c.held.Start, min(state.Start, c.held.End))
	for len(c.held.Files) > 0 && c.held.Files[0].End <= c.held.Start {
		c.held.Files = c.held.Files[1:]
	}
	// The files keep what compaction has removed since. Once that is most of them, a new copy costs
	// less than it frees.
	_, bytes := c.held.stored()
	if outgrown := c.topic.inForce().Compact && bytes > 2*state.SizeBytes+c.run.fileBytes; outgrown || len(c.held.Files) == 0 {
		c.startOver(state)
	}
	return nil
}

func errLostRecords(end types.Offset) error {
	return startAnew(fmt.Errorf("the cluster has lost records below offset %d that the backup holds, as after a recovery; keep this backup", end))
}
