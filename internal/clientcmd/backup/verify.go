package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/internal/batch"
	"highwater/internal/clientcmd/position"
	"highwater/internal/suggest"
	"highwater/internal/types"
)

// maxDamageListed bounds the files that one error names.
const maxDamageListed = 20

var errDamaged = errors.New("the backup is damaged, and nothing was restored; use another copy of it, or name its intact topics with --topic")

// Selection is the part of a backup to restore or verify.
type Selection struct {
	// Topics holds names or ids. By default it is all but those that were deleted from their cluster.
	Topics []string
	// Until, unless it is zero, ends each partition before its first record of that time or later.
	Until time.Time
}

// Verify reads all that a restore of the selection would use, and names the files that are damaged.
func Verify(ctx context.Context, dir *Directory, s Selection, observer Observer) (Summary, error) {
	report := &reporter{observer: observer}
	m, topics, err := s.choose(dir, report)
	if err != nil {
		return Summary{}, err
	}
	if err := omitLate(ctx, dir, topics, s.Until); err != nil {
		return Summary{}, err
	}
	if err := scanAll(ctx, dir, topics, s.Until, report); err != nil {
		return Summary{}, err
	}
	summary := m.summary(0)
	for _, t := range topics {
		summary.Topics = append(summary.Topics, t.summary())
	}
	return summary, nil
}

// topicPlan is a topic of the backup, as it is to be restored.
type topicPlan struct {
	*topic
	logs []*logPlan
}

// logPlan is a partition of the backup, as it is to be restored. A scan fills it in.
type logPlan struct {
	*partition
	name position.Partition
	// expiry is the time before which the topic's retention will remove records.
	expiry types.Timestamp
	// omitted holds for some producers the offset from which their batches are left out.
	omitted map[int64]types.Offset

	end                     types.Offset      // End, or where Selection.Until cuts the log
	lastEpoch               types.LeaderEpoch // of the last batch before end
	records, expired, bytes int64
	damage                  []error
}

func (t *topicPlan) summary() TopicSummary {
	s := t.topic.summary()
	for _, p := range t.logs {
		s.Records, s.Bytes = s.Records+p.records, s.Bytes+p.bytes
	}
	return s
}

func (s Selection) choose(dir *Directory, report *reporter) (*manifest, []*topicPlan, error) {
	m, err := dir.finished()
	if err != nil {
		return nil, nil, err
	}
	var chosen []*topic
	for _, name := range s.Topics {
		t, err := m.find(name)
		switch {
		case err != nil:
			return nil, nil, err
		case slices.Contains(chosen, t):
		case slices.ContainsFunc(chosen, func(other *topic) bool { return other.Name == t.Name }):
			return nil, nil, fmt.Errorf("--topic names two topics that are both called %q; choose one", t.Name)
		default:
			chosen = append(chosen, t)
		}
	}
	var plans []*topicPlan
	for _, t := range m.Topics {
		switch {
		case slices.Contains(chosen, t), len(s.Topics) == 0 && !t.Deleted:
			plans = append(plans, newTopicPlan(t))
		case len(s.Topics) == 0:
			report.notice("leaving out topic %q as of %s, which was deleted later; --topic=%s selects it", t.Name, t.TakenAt.Format(time.RFC3339), t.ID)
		}
	}
	return m, plans, nil
}

// find takes an id, or a name for the last topic that had it.
func (m *manifest) find(name string) (*topic, error) {
	var found *topic
	var names []string
	for _, t := range m.Topics {
		if t.ID.String() == name || t.Name == name && (found == nil || found.Deleted) {
			found = t
		}
		names = append(names, t.Name)
	}
	if found != nil {
		return found, nil
	}
	if nearest, ok := suggest.Nearest(name, names); ok {
		return nil, fmt.Errorf("the backup has no topic %q; did you mean %q?", name, nearest)
	}
	return nil, fmt.Errorf("the backup has no topic %q; `highwater restore --verify-only` lists those that it has", name)
}

func newTopicPlan(t *topic) *topicPlan {
	plan := &topicPlan{topic: t}
	for id := range t.Partitions {
		p := &t.Partitions[id]
		plan.logs = append(plan.logs, &logPlan{partition: p, name: position.Partition{Topic: t.Name, ID: types.PartitionID(id)}, end: p.End})
		for _, open := range p.Open {
			plan.logs[id].omitFrom(open.ProducerID, open.FirstOffset)
		}
	}
	return plan
}

// scanAll goes on past damage, so that one run tells how much there is.
func scanAll(ctx context.Context, dir *Directory, topics []*topicPlan, until time.Time, report *reporter) error {
	var logs []*logPlan
	var total int64
	for _, t := range topics {
		for _, p := range t.logs {
			_, bytes := p.stored()
			logs, total = append(logs, p), total+bytes
		}
	}
	report.begin(Verifying, total)
	var readers [workers]fileReader
	err := each(ctx, logs, func(ctx context.Context, worker int, p *logPlan) error {
		for _, f := range p.Files {
			if err := ctx.Err(); err != nil {
				return err
			}
			if f.Base >= p.end {
				report.advance(f.Size, 0)
				continue
			}
			if err := readers[worker].visit(dir, f, func(b batch.Batch) error { return p.scanBatch(b, until) }); err != nil {
				p.damage = append(p.damage, err)
			}
			report.advance(f.Size, f.Size)
		}
		return nil
	})
	var damage []error
	for _, p := range logs {
		damage = append(damage, p.damage...)
	}
	if err != nil || len(damage) == 0 {
		return err
	}
	if more := len(damage) - maxDamageListed; more > 0 {
		damage = append(damage[:maxDamageListed], fmt.Errorf("and %d more", more))
	}
	return errors.Join(append(damage, errDamaged)...)
}

func (p *logPlan) scanBatch(stored batch.Batch, until time.Time) error {
	if err := p.endAt(stored, until); err != nil {
		return err
	}
	b, err := p.clip(stored)
	if b == nil {
		return err
	}
	if b.LeaderEpoch() > p.Epoch {
		return fmt.Errorf("its leader epoch %d is above the partition's, %d", b.LeaderEpoch(), p.Epoch)
	}
	p.lastEpoch, p.records, p.bytes = b.LeaderEpoch(), p.records+dataRecords(b), p.bytes+int64(len(b))
	if b.MaxTimestamp() >= 0 && b.MaxTimestamp() < p.expiry {
		p.expired += dataRecords(b)
	}
	return nil
}

// endAt ends the log at the batch's first record of a time or later, if it has one.
func (p *logPlan) endAt(stored batch.Batch, until time.Time) error {
	t := types.Timestamp(until.UnixMilli())
	if until.IsZero() || stored.MaxTimestamp() < t {
		return nil
	}
	b, err := p.bound(stored)
	if b == nil {
		return err
	}
	cut, _, err := b.FindTime(t)
	if err == nil && cut != types.NoOffset {
		p.end = cut
	}
	return err
}

// clip returns what of a stored batch is restored, or nil if that is nothing.
func (p *logPlan) clip(b batch.Batch) (batch.Batch, error) {
	if p.omits(b) {
		return nil, nil
	}
	return p.bound(b)
}

// bound returns what of a batch lies between the log's start and its end, or nil.
func (p *logPlan) bound(b batch.Batch) (batch.Batch, error) {
	if max(b.BaseOffset(), p.Start) >= min(b.NextOffset(), p.end) {
		return nil, nil
	}
	return b.Clip(p.Start, p.end)
}
