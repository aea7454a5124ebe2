package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
)

// RestoreOptions says what to restore, and how the topics are to differ from those backed up.
type RestoreOptions struct {
	Selection
	// Replicas is by default what each topic had, or the number of nodes if that is lower.
	Replicas int
	// Set takes the place of the topics' own settings.
	Set map[string]string
}

// restoreRun is one restore under way.
type restoreRun struct {
	cluster *remote.Cluster
	dir     *Directory
	report  *reporter
	targets []*target // those that are not yet restored
}

// Restore makes the backup's topics in a cluster that does not have them. It writes nothing until
// it has checked every topic against the cluster, and every file. Clients see a topic only once
// its records and its groups' positions are in place.
//
// It goes on with topics that an interrupted call for the same backup and options has left.
func Restore(ctx context.Context, cluster *remote.Cluster, dir *Directory, o RestoreOptions, observer Observer) (Summary, error) {
	r := &restoreRun{cluster: cluster, dir: dir, report: &reporter{observer: observer}}
	m, chosen, err := o.choose(dir, r.report)
	if err != nil {
		return Summary{}, err
	}
	plans, err := r.plan(ctx, chosen, o)
	if err != nil {
		return Summary{}, err
	}
	// The topics that are restored already count too, so that a second run decides as the first did.
	if err := omitLate(ctx, dir, chosen, o.Until); err != nil {
		return Summary{}, err
	}
	if err := scanAll(ctx, dir, plans, o.Until, r.report); err != nil {
		return Summary{}, err
	}
	r.noteSeparateCuts(chosen)
	for _, t := range r.targets {
		t.noteLosses()
		for _, notice := range t.notices {
			r.report.notice("%s", notice)
		}
	}
	if err := r.write(ctx); err != nil {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		return Summary{}, fmt.Errorf("%w\nthe topics that are not finished stay hidden; run the same command again to go on, or abandon them with `highwater topic delete`", err)
	}
	summary := m.summary(r.report.bytes())
	for _, t := range r.targets {
		s := t.summary()
		s.ID, s.ReplicationFactor, s.Deleted = t.state.ID, t.state.ReplicationFactor, false
		summary.Topics = append(summary.Topics, s)
	}
	return summary, nil
}

// plan sets the targets, and returns their plans.
func (r *restoreRun) plan(ctx context.Context, chosen []*topicPlan, o RestoreOptions) (plans []*topicPlan, err error) {
	if len(chosen) == 0 {
		return nil, errors.New("the backup has no topic to restore")
	}
	status, err := r.cluster.Describe(ctx)
	if err != nil {
		return nil, err
	}
	// A node that is on its way out takes no new replica.
	nodes := len(slices.DeleteFunc(status.Nodes, func(n admin.NodeStatus) bool { return n.State != admin.NodeActive }))
	var ended []string
	together := transactional(chosen)
	for _, plan := range chosen {
		t, err := newTarget(ctx, r.cluster, plan, together, o, nodes)
		if err != nil {
			return nil, err
		}
		switch t.state.Stage {
		case admin.RestoreEnded:
			ended = append(ended, t.Name)
			continue
		case admin.RestoreBegun:
			t.note("going on with the interrupted restore of topic %q", t.Name)
		case admin.RestoreNotBegun:
		}
		r.targets, plans = append(r.targets, t), append(plans, plan)
	}
	if len(plans) == 0 {
		return nil, fmt.Errorf("nothing is left to restore: topic %q already exists, restored in full from this backup, and a restore never overwrites a topic", ended[0])
	}
	for _, name := range ended {
		r.report.notice("topic %q is restored already, and stays as it is", name)
	}
	return plans, nil
}

// transactional returns the topics that transactions have written to.
func transactional(plans []*topicPlan) []*topicPlan {
	return slices.DeleteFunc(slices.Clone(plans), func(t *topicPlan) bool {
		return !slices.ContainsFunc(t.Partitions, func(p partition) bool { return p.TransactionsEnd > p.Start })
	})
}

// noteSeparateCuts warns of topics that `backup --topic`, or their deletion, has left at another cut.
func (r *restoreRun) noteSeparateCuts(chosen []*topicPlan) {
	for _, a := range transactional(chosen) {
		if i := slices.IndexFunc(chosen, func(b *topicPlan) bool { return !b.TakenAt.Equal(a.TakenAt) }); i >= 0 {
			r.report.notice("warning: topics %q and %q are from different backups, so a transaction that spans both may be restored in part", a.Name, chosen[i].Name)
			return
		}
	}
}

// write creates all topics first, so that no client can take a name meanwhile, and shows them last,
// so that consumers of several start on all at about the same time.
func (r *restoreRun) write(ctx context.Context) error {
	err := each(ctx, r.targets, func(ctx context.Context, _ int, t *target) error {
		t.args.DryRun = false
		return t.ask(ctx, r.cluster)
	})
	if err == nil {
		err = r.fillAll(ctx)
	}
	if err == nil {
		err = r.commitAll(ctx)
	}
	if err != nil {
		return err
	}
	return each(ctx, r.targets, func(ctx context.Context, _ int, t *target) error {
		if _, err := callAny(ctx, r.cluster, admin.EndRestore, t.state.ID); err != nil {
			return fmt.Errorf("cannot end the restore of topic %q: %w", t.Name, err)
		}
		return nil
	})
}

func (r *restoreRun) fillAll(ctx context.Context) error {
	links, err := newLinks(r.cluster)
	if err != nil {
		return err
	}
	defer links.close()
	var fillers []*filler
	var total int64
	for _, t := range r.targets {
		for _, p := range t.logs {
			fillers = append(fillers, &filler{logPlan: p, dir: r.dir, report: r.report, log: admin.Log{TopicID: t.state.ID, Partition: p.name.ID}})
			total += int64(p.end - p.Start)
		}
	}
	r.report.begin(Restoring, total)
	var readers [workers]fileReader
	return each(ctx, fillers, func(ctx context.Context, worker int, f *filler) error {
		if err := f.fill(ctx, links[worker], &readers[worker]); err != nil {
			return fmt.Errorf("cannot restore %v: %w", f.name, err)
		}
		return nil
	})
}

// commitAll gives the groups their positions by ordinary commits, which carry the fences of this
// cluster's coordinators. Those take them for a hidden topic even from outside a group that has members.
func (r *restoreRun) commitAll(ctx context.Context) error {
	const partitionsPerCommit = 200 // which fit a request whatever their metadata
	var requests []*kmsg.OffsetCommitRequest
	for _, t := range r.targets {
		for group, offsets := range t.positions() {
			for some := range slices.Chunk(offsets, partitionsPerCommit) {
				request := kmsg.NewPtrOffsetCommitRequest()
				request.Group, request.Topics = string(group), []kmsg.OffsetCommitRequestTopic{{Topic: t.Name, TopicID: t.state.ID, Partitions: some}}
				requests = append(requests, request)
			}
		}
	}
	return each(ctx, requests, func(ctx context.Context, _ int, request *kmsg.OffsetCommitRequest) error {
		err := r.cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error { return commit(ctx, client, request) })
		if err != nil {
			return fmt.Errorf("cannot restore the position of group %q in topic %q: %w", request.Group, request.Topics[0].Topic, err)
		}
		return nil
	})
}

// positions returns each group's offsets. Where a log was cut, none lies past its end.
func (t *topicPlan) positions() map[anyBytes][]kmsg.OffsetCommitRequestTopicPartition {
	byGroup := map[anyBytes][]kmsg.OffsetCommitRequestTopicPartition{}
	for _, p := range t.logs {
		for _, g := range p.Groups {
			if p.end < p.End {
				g.Offset = min(g.Offset, p.end)
			}
			byGroup[g.Group] = append(byGroup[g.Group], kmsg.OffsetCommitRequestTopicPartition{
				Partition: int32(p.name.ID), Offset: int64(g.Offset), LeaderEpoch: int32(g.Epoch), Metadata: new(string(g.Metadata)),
			})
		}
	}
	return byGroup
}

func commit(ctx context.Context, client *kgo.Client, request *kmsg.OffsetCommitRequest) error {
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, t := range reply.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode == kerr.UnknownTopicOrPartition.Code {
				return remote.Refused(kerr.UnknownTopicID.Code, new("the group's coordinator has not heard of the topic")) // worth a retry
			}
			if err := remote.Refused(p.ErrorCode, nil); err != nil {
				return err
			}
		}
	}
	return nil
}
