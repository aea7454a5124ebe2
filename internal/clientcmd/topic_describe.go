package clientcmd

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/types"
	"highwater/internal/units"
)

func describeTopicCommand() *cli.Command {
	return &cli.Command{
		Name:      "describe",
		Usage:     "Show each partition's leader and high watermark, and how far each replica has got",
		ArgsUsage: "NAME",
		Description: "Consumers can read below the high watermark (HW), and committed transactions below the last\n" +
			"stable offset (LSO). A replica holds the records below its log end offset (LEO). Each replica\n" +
			"reports its own figures, and no quorum is needed.\n\n" +
			examples("highwater topic describe orders --watch"),
		Flags:        withConnection(append(watchFlags(), formatFlag())...),
		BashComplete: completeWith(topicNames),
		Action: func(c *cli.Context) error {
			name, err := argument(c, "topic")
			if err != nil {
				return err
			}
			return showOrWatch(c, func(cluster *remote.Cluster) (any, string, error) {
				status, err := cluster.DescribeTopic(c.Context, name)
				if err != nil {
					return nil, "", err
				}
				return status, renderTopic(status), nil
			})
		},
	}
}

func renderTopic(topic *admin.TopicStatus) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Topic %s: %s, id %s\n", cmdline.Printable(topic.Topic), units.Count(len(topic.Partitions), "partition"), topic.ID)
	if topic.Settings == nil {
		out.WriteString("  (its settings are shown to users who may describe-configs)\n")
	}
	for _, key := range slices.Sorted(maps.Keys(topic.Settings)) {
		fmt.Fprintf(&out, "  %s\n", cmdline.Printable(key+"="+topic.Settings[key]))
	}
	if slices.ContainsFunc(topic.Partitions, func(p admin.PartitionStatus) bool { return len(p.Replicas) < topic.ReplicationFactor }) {
		fmt.Fprintf(&out, "  replication factor %d, which not every partition has\n", topic.ReplicationFactor)
	}

	// One table for all partitions, cut up afterwards, keeps the columns in line down the page.
	t := newTable("NODE", "ROLE", "LEO", "HW", "LAST-INDEX", "COMMIT-INDEX", "SIZE", "STATE")
	for _, p := range topic.Partitions {
		for _, r := range p.Replicas {
			size := none
			if r.SizeBytes != nil {
				size = units.FormatSize(*r.SizeBytes)
			}
			state := replicaState(p, r)
			if len(p.MovingTo) > 0 && !slices.Contains(p.MovingTo, r.ID) {
				state += ", leaving"
			}
			t.add(r.ID, r.Role, known(r.LogEndOffset), known(r.HighWatermark), known(r.LastIndex), known(r.CommitIndex), size, state)
		}
	}
	lines := slices.Collect(strings.Lines(t.String()))
	header, rows := lines[0], lines[1:]
	for _, p := range topic.Partitions {
		fmt.Fprintf(&out, "\n%s\n  %s", partitionHeadline(p), header)
		for _, row := range rows[:len(p.Replicas)] {
			out.WriteString("  " + row)
		}
		rows = rows[len(p.Replicas):]
	}
	return out.String()
}

func partitionHeadline(p admin.PartitionStatus) string {
	replicas := make([]types.NodeID, len(p.Replicas))
	for i, r := range p.Replicas {
		replicas[i] = r.ID
	}
	watermark := "HW unknown"
	if p.HighWatermark != nil {
		watermark = fmt.Sprintf("HW %d", *p.HighWatermark)
	}
	leader := fmt.Sprintf("leader %d", p.Leader)
	if p.Leader == types.NoNode {
		leader = "NO LEADER"
		if p.HighWatermark != nil {
			watermark = fmt.Sprintf("HW at least %d", *p.HighWatermark)
		}
	}
	if p.LastStableOffset != nil {
		watermark += fmt.Sprintf(", LSO %d", *p.LastStableOffset)
	}
	line := fmt.Sprintf("Partition %d: %s, log start %v, %s, epoch %d, replicas %s, ISR %s",
		p.Partition, watermark, known(p.LogStartOffset), leader, p.LeaderEpoch, joined(replicas), joined(p.ISR))
	if len(p.MovingTo) > 0 {
		line += ", moving to " + joined(p.MovingTo)
	}
	return line
}

// replicaState says in words what the figures mean for one replica.
func replicaState(p admin.PartitionStatus, r admin.ReplicaStatus) string {
	if r.LogEndOffset == nil {
		if r.Role == admin.RoleOffline {
			return cmp.Or(r.Problem, "not running")
		}
		return "does not answer"
	}
	var notes []string
	switch {
	case p.Leader == types.NoNode: // only a leader knows who is in sync
	case slices.Contains(p.ISR, r.ID):
		notes = append(notes, "in sync")
	default:
		notes = append(notes, "out of sync")
	}
	if behind := leadingEnd(p) - *r.LogEndOffset; behind > 0 {
		notes = append(notes, units.Count(behind, "record")+" behind")
	}
	// A follower learns of a commit later than the leader, so its own HW would overstate this.
	if p.HighWatermark != nil && *r.LogEndOffset > *p.HighWatermark {
		state := " uncommitted"
		if p.Leader == types.NoNode {
			state = " not known to be committed"
		}
		notes = append(notes, units.Count(*r.LogEndOffset-*p.HighWatermark, "record")+state)
	}
	if r.Problem != "" {
		notes = append(notes, r.Problem)
	}
	return cmp.Or(strings.Join(notes, ", "), "waiting for a leader")
}

// leadingEnd returns the leader's LEO, or without a leader the highest.
func leadingEnd(p admin.PartitionStatus) types.Offset {
	var highest types.Offset
	for _, r := range p.Replicas {
		switch {
		case r.LogEndOffset == nil:
		case r.ID == p.Leader:
			return *r.LogEndOffset
		default:
			highest = max(highest, *r.LogEndOffset)
		}
	}
	return highest
}
