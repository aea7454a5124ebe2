package backup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/internal/admin"
	"highwater/internal/batch"
	"highwater/internal/clientcmd/position"
	"highwater/internal/types"
	"highwater/internal/units"
)

const (
	fetchBytes = 4 * units.MiB
	// maxRestarts is how often retention or compaction may overtake the copy of one partition.
	maxRestarts = 8
)

// copier brings one partition's files up to date.
//
// A log that is being compacted changes under the copy, which matters only where the copy meets a
// gap. The record that is missing there may have been
//
//   - replaced by one beyond the goal. So a gap moves the goal up to the high watermark, and if
//     transactions lie on the way there, the backup needs a new cut.
//   - a tombstone or a marker that has expired, while the files still hold what it deleted or ended.
//     So a gap where they have expired since the first file was copied makes the copy start again.
type copier struct {
	run   *backupRun
	topic *topic
	name  position.Partition
	log   admin.Log
	// marks say how far earlier backups had come, whatever has happened to their files since.
	marks []mark

	leader   types.NodeID // or NoNode
	cut      admin.LogState
	withheld []string // the groups whose positions the user may not read
	pastCut  bool     // the goal has moved on from the cut, past part of a transaction

	held       partition   // in finished files
	file       *fileWriter // follows them, or nil
	next, goal types.Offset
	restarts   int
	replaces   bool // some files of an earlier backup
	// When and under which leader the first file was begun, if this run did that.
	began   time.Time
	beganIn types.LeaderEpoch
}

func newCopier(r *backupRun, t *topic, id types.PartitionID) *copier {
	c := &copier{
		run: r, topic: t, held: t.Partitions[id],
		name: position.Partition{Topic: t.Name, ID: id}, log: admin.Log{TopicID: t.ID, Partition: id},
	}
	// An interrupted backup may have come further than the previous one, or have gone back.
	for _, m := range []*manifest{r.previous, r.resumed} {
		if old := m.topic(t.ID); old != nil && int(id) < len(old.Partitions) {
			c.marks = slices.Compact(append(c.marks, old.Partitions[id].mark()))
		}
	}
	c.replaces = len(c.marks) > 1
	return c
}

// startOver gives up all that is held.
func (c *copier) startOver(state admin.LogState) {
	c.abandonFile()
	c.replaces = c.replaces || len(c.held.Files) > 0
	c.held.Files, c.held.Start, c.held.End, c.held.TombstonesBefore = nil, state.Start, state.Start, state.TombstonesBefore
	c.run.report.extend(int64(c.next - state.Start))
	c.next = state.Start
}

// aim moves the goal up to the high watermark.
func (c *copier) aim(state admin.LogState) {
	c.run.report.extend(int64(state.HighWatermark - c.goal))
	c.goal, c.held.Epoch = state.HighWatermark, max(c.held.Epoch, state.LeaderEpoch)
}

// aimPastCut is for a log that no longer has all that it had at the cut.
func (c *copier) aimPastCut(state admin.LogState) {
	stable := c.cut.HighWatermark
	if len(c.cut.Open) > 0 {
		stable = c.cut.Open[0].FirstOffset
	}
	c.pastCut = c.pastCut || state.TransactionsEnd > stable
	c.aim(state)
}

func (c *copier) copy(ctx context.Context, l *link) error {
	defer c.abandonFile()
	for c.next < c.goal {
		if c.empty() {
			c.began, c.beganIn = time.Now(), c.held.Epoch
		}
		if err := c.step(ctx, l); err != nil {
			return err
		}
	}
	if c.replaces { // which are deleted at the end, and a recovery may have come since prepare
		if _, err := c.describeIntact(ctx, l); err != nil {
			return err
		}
	}
	return c.finishFile()
}

// step copies one fetch, or starts over.
func (c *copier) step(ctx context.Context, l *link) error {
	data, err := l.fetch(ctx, c.log, c.topic.Name, c.next, int32(min(fetchBytes, c.run.fileBytes)))
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return c.followStart(ctx, l)
	} else if err != nil {
		return err
	}
	batches, err := c.split(data)
	if err != nil {
		return fmt.Errorf("the leader's answer for offset %d: %w", c.next, err)
	}
	if found, suspect := c.gaps(batches); found {
		state, err := l.describe(ctx, c.log, types.NoLeaderEpoch)
		if err != nil {
			return err
		}
		c.aimPastCut(state)
		// On one leader, a tombstone outlasts the records that it deletes by delete.retention.ms.
		quick := c.beganIn == state.LeaderEpoch && time.Since(c.began) < c.topic.inForce().DeleteRetention
		if suspect < state.TombstonesBefore && !quick {
			c.run.report.notice("tombstones of %v may have expired before they were copied, so it is copied anew", c.name)
			return c.restart(state, "its tombstones keep expiring before the copy reaches them; raise delete.retention.ms")
		}
	}
	return c.write(data, batches)
}

// followStart goes on where the log starts now.
func (c *copier) followStart(ctx context.Context, l *link) error {
	state, err := l.describe(ctx, c.log, types.NoLeaderEpoch)
	if err != nil {
		return err
	}
	if state.Start <= c.next {
		return errLostRecords(c.next)
	}
	c.run.report.notice("offsets %d to %d of %v were removed before the backup reached them", c.next, state.Start-1, c.name)
	c.aimPastCut(state)
	return c.restart(state, "retention keeps removing its records before the copy reaches them; keep them longer")
}

func (c *copier) restart(state admin.LogState, ifTooOften string) error {
	if c.restarts++; c.restarts > maxRestarts {
		return errors.New(ifTooOften)
	}
	c.startOver(state)
	return nil
}

// split cuts a fetch into batches, which must follow those already held. Of those beyond the goal it
// keeps only one that shows a gap before it.
func (c *copier) split(data []byte) ([]batch.Batch, error) {
	batches, err := splitBatches(data)
	if err != nil {
		return nil, err
	}
	// A log may start inside a batch.
	if first := batches[0]; first.NextOffset() <= c.next || first.BaseOffset() < c.next && !c.empty() {
		return nil, fmt.Errorf("its first batch goes from offset %d to %d", first.BaseOffset(), first.NextOffset())
	}
	if beyond := slices.IndexFunc(batches, func(b batch.Batch) bool { return b.BaseOffset() >= c.goal }); beyond >= 0 {
		batches = batches[:max(1, beyond)]
	}
	return batches, nil
}

func (c *copier) empty() bool { return c.file == nil && len(c.held.Files) == 0 }

// gaps reports whether any offset up to the end of the batches has no record. If one of those may
// have held a tombstone for a record in the files, suspect is at or below it.
func (c *copier) gaps(batches []batch.Batch) (found bool, suspect types.Offset) {
	next := c.next
	for _, b := range batches {
		if b.BaseOffset() > next || types.Offset(b.RecordCount()) < b.NextOffset()-b.BaseOffset() {
			if found = true; b.NextOffset() > c.held.TombstonesBefore {
				return true, max(next, c.held.TombstonesBefore)
			}
		}
		next = b.NextOffset()
	}
	return found, math.MaxInt64
}

func (c *copier) write(data []byte, batches []batch.Batch) error {
	size := 0
	for _, b := range batches {
		size += len(b)
	}
	data = data[:size]
	if c.file == nil {
		file, err := c.run.createFile(c.topic, c.name.ID)
		if err != nil {
			return err
		}
		c.file = file
	}
	if err := c.file.write(data, batches); err != nil {
		return err
	}
	c.run.report.advance(int64(min(c.file.End, c.goal)-c.next), int64(len(data)))
	c.next, c.held.Epoch = c.file.End, max(c.held.Epoch, c.file.Epoch)
	if c.file.Size < c.run.fileBytes {
		return nil
	}
	return c.finishFile()
}

func (c *copier) finishFile() error {
	if file := c.file; file != nil {
		c.file = nil
		finished, err := file.finish()
		if err != nil {
			return err
		}
		c.held.Files, c.held.End = append(c.held.Files, finished), finished.End
	}
	return c.run.publish(c.topic, c.name.ID, c.held)
}

func (c *copier) abandonFile() {
	if c.file != nil {
		c.file.abandon()
		c.file = nil
	}
}
