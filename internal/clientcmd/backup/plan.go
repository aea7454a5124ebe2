package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"highwater/internal/types"
)

// load reads what the directory holds already.
func (r *backupRun) load(ctx context.Context) error {
	status, err := r.cluster.Describe(ctx)
	if err != nil {
		return err
	}
	if r.previous, err = r.dir.readManifest(manifestName); err != nil {
		return startAnew(err)
	}
	r.previous = cmp.Or(r.previous, &manifest{Cluster: status.ClusterID, NextFile: 1})
	r.resumed = r.previous
	switch pending, err := r.dir.readManifest(pendingName); {
	case err != nil:
		r.report.notice("%v; what the interrupted backup had copied is copied again", err)
	case pending != nil && pending.Number > r.previous.Number:
		r.resumed = pending
	}
	if other := r.resumed.Cluster; other != status.ClusterID {
		return startAnew(fmt.Errorf("%s holds a backup of another cluster, %s, and this is cluster %s", r.dir.path, other, status.ClusterID))
	}
	if r.resumed != r.previous {
		r.report.notice("going on with the backup that was interrupted")
	}
	return nil
}

// plan lays out the next manifest, and returns a copier for each partition of the surveyed topics.
func (r *backupRun) plan(surveyed []*topic) (copiers []*copier) {
	r.next = &manifest{
		Cluster: r.resumed.Cluster, Number: max(r.resumed.Number, r.previous.Number+1),
		NextFile: r.resumed.NextFile, Topics: slices.Clone(surveyed),
	}
	for _, old := range r.previous.Topics {
		if r.next.topic(old.ID) == nil {
			r.carryOver(*old, slices.ContainsFunc(surveyed, func(t *topic) bool { return t.Name == old.Name }))
		}
	}
	slices.SortFunc(r.next.Topics, func(a, b *topic) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.TakenAt.Compare(b.TakenAt)) })

	for _, t := range surveyed {
		held := cmp.Or(r.resumed.topic(t.ID), r.previous.topic(t.ID), &topic{}).Partitions
		for id, p := range held {
			if id == len(t.Partitions) { // the node that listed the topic is behind
				t.Partitions = append(t.Partitions, p)
			}
			p.Files = slices.Clone(p.Files)
			t.Partitions[id] = p
		}
		if len(held) > 0 && len(t.Partitions) > len(held) {
			r.report.notice("topic %q has grown from %d to %d partitions", t.Name, len(held), len(t.Partitions))
		}
		for id := range t.Partitions {
			copiers = append(copiers, newCopier(r, t, types.PartitionID(id)))
		}
	}
	return copiers
}

// carryOver keeps a topic that this backup does not copy. One that was deleted stays too, or a
// routine backup would destroy the last copy of what was deleted by mistake.
func (r *backupRun) carryOver(t topic, madeAgain bool) {
	hidden := !t.Deleted && r.hidden[t.Name]
	news := !t.Deleted && !hidden && (madeAgain || len(r.Topics) == 0)
	t.Deleted = t.Deleted || news
	switch {
	case hidden:
		r.report.notice("warning: this user may no longer describe topic %q, so its backup stays as it was", t.Name)
	case t.Deleted && r.Prune:
		r.report.notice("dropping the deleted topic %q, with id %s", t.Name, t.ID)
		return
	case news && madeAgain:
		r.report.notice("topic %q was deleted and made again, so it is copied anew; the old one, with id %s, stays in the backup until --prune", t.Name, t.ID)
	case news:
		r.report.notice("topic %q was deleted; it stays in the backup until --prune", t.Name)
	}
	r.next.Topics = append(r.next.Topics, &t)
}
