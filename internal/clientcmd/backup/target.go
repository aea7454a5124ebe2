package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/settings"
	"highwater/internal/types"
	"highwater/internal/units"
)

const minInSyncKey = "min.insync.replicas"

// target is a topic of the backup, and the topic of the cluster that it becomes.
type target struct {
	*topicPlan
	args  admin.BeginRestoreArgs
	state admin.RestoreTarget
	// notices say how the topic departs from the backup. They wait until the restore is sure to begin.
	notices []string
}

// newTarget works out how the topic fits into the cluster, and changes nothing there.
func newTarget(ctx context.Context, cluster *remote.Cluster, plan *topicPlan, together []*topicPlan, o RestoreOptions, nodes int) (*target, error) {
	name, err := restoreName(plan, together, o)
	if err != nil {
		return nil, err
	}
	t := &target{topicPlan: plan, args: admin.BeginRestoreArgs{
		Topic: plan.Name, Restore: name, Partitions: len(plan.Partitions), ReplicationFactor: cmp.Or(o.Replicas, min(plan.ReplicationFactor, nodes)),
		Settings: map[string]string{}, LastEpoch: plan.lastEpoch(), DryRun: true,
	}}
	maps.Copy(t.args.Settings, plan.Settings)
	maps.Copy(t.args.Settings, o.Set)
	if err := t.ask(ctx, cluster); err != nil {
		return nil, err
	}
	if t.state.Stage == admin.RestoreNotBegun {
		t.adapt(o, nodes)
		if err := t.ask(ctx, cluster); err != nil {
			return nil, err
		}
	}
	if s := t.inForce(); s.Delete && s.Retention != settings.Unlimited {
		for _, p := range t.logs {
			p.expiry = types.Timestamp(time.Now().UnixMilli() - s.Retention.Milliseconds())
		}
	}
	return t, nil
}

// restoreName is the same only for the same backup of a topic and the same options. The cluster
// shows it to whoever tries to go on with other ones.
func restoreName(t *topicPlan, together []*topicPlan, o RestoreOptions) (string, error) {
	encoded, err := json.Marshal(t.topic)
	digest := sha256.Sum256(encoded)
	var flags []string
	if !o.Until.IsZero() {
		flags = append(flags, "--until "+o.Until.UTC().Format("2006-01-02T15:04:05.000Z"))
		if slices.Contains(together, t) { // What is left out of it depends on the others.
			ids := sha256.New()
			for _, other := range together {
				ids.Write(other.ID[:])
			}
			flags = append(flags, fmt.Sprintf("for the same topics (%x)", ids.Sum(nil)[:4]))
		}
	}
	if o.Replicas > 0 {
		flags = append(flags, fmt.Sprint("--replicas ", o.Replicas))
	}
	for _, key := range slices.Sorted(maps.Keys(o.Set)) {
		flags = append(flags, fmt.Sprintf("--set %q", key+"="+o.Set[key]))
	}
	return fmt.Sprintf("the backup of %s (%x) with %s", t.TakenAt.Format(time.RFC3339), digest[:8], cmp.Or(strings.Join(flags, " "), "no options")), err
}

// lastEpoch returns the highest leader epoch that a consumer may know of the topic. A commit can
// claim any, but one that no leader can have had must not use the terms up.
func (t *topic) lastEpoch() (last types.LeaderEpoch) {
	for _, p := range t.Partitions {
		last = max(last, p.Epoch)
		for _, g := range p.Groups {
			if g.Epoch < admin.MaxRestoredEpoch/2 {
				last = max(last, g.Epoch)
			}
		}
	}
	return last
}

func (t *target) ask(ctx context.Context, cluster *remote.Cluster) (err error) {
	if t.state, err = callAny(ctx, cluster, admin.BeginRestore, t.args); err != nil {
		return fmt.Errorf("cannot restore topic %q: %w", t.Name, err)
	}
	return nil
}

// inForce returns the settings that the topic has in this cluster.
func (t *target) inForce() settings.Topic { return settings.Topic{}.With(t.state.Settings) }

func (t *target) note(format string, args ...any) {
	t.notices = append(t.notices, fmt.Sprintf(format, args...))
}

// adapt makes the topic behave as it did, as far as the cluster's size allows.
func (t *target) adapt(o RestoreOptions, nodes int) {
	switch replicas := t.args.ReplicationFactor; {
	case o.Replicas > 0:
	case replicas < t.ReplicationFactor:
		t.note("topic %q had %d replicas, and gets %d, as the cluster has no more nodes", t.Name, t.ReplicationFactor, replicas)
	case replicas == 1 && nodes > 1:
		t.note("topic %q gets one replica, as it had; --replicas gives it more", t.Name)
	}
	set := t.args.Settings
	for _, key := range slices.Sorted(maps.Keys(t.Inherited)) {
		_, given := set[key]
		if here, known := t.state.Settings[key]; !known {
			t.note("topic %q loses %s=%s, which it had from its old nodes; this cluster does not know that setting", t.Name, key, t.Inherited[key])
		} else if !given && here != t.Inherited[key] {
			set[key] = t.Inherited[key]
			t.note("topic %q keeps %s=%s, which it had from its old nodes; the default here is %s", t.Name, key, set[key], here)
		}
	}
	if minInSync := t.inForce().With(set).MinInSyncReplicas; minInSync > t.args.ReplicationFactor {
		if _, given := o.Set[minInSyncKey]; given {
			t.note("topic %q will refuse records with acks=all, as its %s is above its number of replicas", t.Name, minInSyncKey)
			return
		}
		set[minInSyncKey] = strconv.Itoa(t.args.ReplicationFactor)
		t.note("topic %q gets %s=%d in place of %d, or it would refuse records with acks=all", t.Name, minInSyncKey, t.args.ReplicationFactor, minInSync)
	}
}

// noteLosses warns of what the scan shows will be missing from the topic.
func (t *target) noteLosses() {
	var records, expired, largest int64
	var cutGaps bool
	for _, p := range t.logs {
		records, expired, largest = records+p.records, expired+p.expired, max(largest, p.bytes)
		cutGaps = cutGaps || p.end < p.End && p.records < int64(p.end-p.Start)
	}
	s := t.inForce()
	if expired > 0 {
		t.note("warning: %d of the %d records of topic %q are older than its retention.ms of %s, and expire once it is restored; --set retention.ms=-1 keeps them",
			expired, records, t.Name, units.FormatDuration(s.Retention))
	}
	if s.Delete && s.RetentionBytes != settings.Unlimited && largest > s.RetentionBytes {
		t.note("warning: a partition of topic %q holds %s, above its retention.bytes of %s, so records may expire once it is restored; --set retention.bytes=-1 keeps them",
			t.Name, units.FormatSize(largest), units.FormatSize(s.RetentionBytes))
	}
	if cutGaps && t.topic.inForce().Compact {
		t.note("warning: topic %q was compacted before its backup, so a key that was written again after --until may be missing", t.Name)
	}
}
