package clientcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/position"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/types"
	"highwater/internal/units"
)

func trimTopicCommand() *cli.Command {
	return &cli.Command{
		Name:      "trim",
		Usage:     "Remove a partition's records before an offset or a time, without asking",
		ArgsUsage: "NAME",
		Description: "The records that remain keep their offsets.\n\n" + examples(
			"highwater topic trim orders --partition 0 --before 1500",
			"highwater topic trim orders --all-partitions --before 7d --dry-run",
		),
		Flags: withConnection(
			repeatableFlag("partition", "trim the partitions `P,...`"),
			switchFlag("all-partitions", "trim every partition"),
			&cli.StringFlag{Name: "before", Usage: "remove what comes before `POSITION`: an offset, a time, an age, or latest for everything"},
			switchFlag("dry-run", "show what would be removed, and change nothing"),
			formatFlag(),
		),
		BashComplete: completeWith(topicNames),
		Action:       trimTopic,
	}
}

// trimming is what `topic trim` does, and its JSON.
type trimming struct {
	Topic      string    `json:"topic"`
	DryRun     bool      `json:"dry_run"`
	Partitions []trimmed `json:"partitions"`
}

type trimmed struct {
	Partition     types.PartitionID `json:"partition"`
	OldStart      types.Offset      `json:"old_log_start_offset"`
	Start         types.Offset      `json:"log_start_offset"`
	HighWatermark types.Offset      `json:"high_watermark"`
}

func trimPosition(c *cli.Context) (position.Position, error) {
	switch {
	case c.IsSet("partition") == c.Bool("all-partitions"):
		return position.Position{}, cmdline.Usagef("give one of --partition and --all-partitions")
	case !c.IsSet("before"):
		return position.Position{}, cmdline.Usagef("--before is required")
	case isSignedNumber(c.String("before")):
		return position.Position{}, cmdline.Usagef("--before takes no sign; to remove every record use --before latest")
	}
	return place(c, "before")
}

func trimTopic(c *cli.Context) error {
	name, nameErr := argument(c, "topic")
	ids, partitionErr := partitionList(c)
	before, beforeErr := trimPosition(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(nameErr, partitionErr, beforeErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		plan, err := planTrim(c.Context, cluster, name, ids, before)
		if err != nil {
			return err
		}
		result, verb := trimming{Topic: name, DryRun: c.Bool("dry-run"), Partitions: plan}, "Removed"
		if result.DryRun {
			verb = "Would remove"
		}
		for i := range plan {
			p := &plan[i]
			partition := position.Partition{Topic: name, ID: p.Partition}
			if !result.DryRun {
				if p.Start, err = deleteRecords(c.Context, cluster, partition, p.Start); err != nil {
					return fmt.Errorf("cannot trim %v: %w", partition, err)
				}
			}
			switch {
			case asJSON:
			case p.Start == p.OldStart:
				say(c, "Nothing to remove: %v starts at offset %d.", partition, p.Start)
			default:
				say(c, "%s %s from %v, which then %s.", verb, units.Count(p.Start-p.OldStart, "offset"), partition,
					position.Holds(p.Start, max(p.Start, p.HighWatermark)))
			}
		}
		return show(c, asJSON, result, "")
	})
}

// planTrim fixes the offsets first. So a mistake in one partition trims none, and a request that
// is sent again cannot remove records that came meanwhile.
func planTrim(ctx context.Context, cluster *remote.Cluster, name string, ids []types.PartitionID, before position.Position) ([]trimmed, error) {
	topic, err := cluster.Topic(ctx, name)
	if err != nil {
		return nil, err
	}
	partitions, err := position.Partitions(topic, ids)
	if err != nil {
		return nil, err
	}
	offsets, err := before.Resolve(ctx, cluster, partitions)
	if err != nil {
		return nil, err
	}
	starts, ends, err := position.Bounds(ctx, cluster, partitions)
	if err != nil {
		return nil, err
	}
	var plan []trimmed
	for _, p := range partitions {
		if offsets[p] > ends[p] {
			return nil, fmt.Errorf("offset %d is past the high watermark: %v %s; nothing was removed, and --before latest removes every record",
				offsets[p], p, position.Holds(starts[p], ends[p]))
		}
		plan = append(plan, trimmed{Partition: p.ID, OldStart: starts[p], Start: max(starts[p], offsets[p]), HighWatermark: ends[p]})
	}
	return plan, nil
}

// deleteRecords returns the partition's new log start.
func deleteRecords(ctx context.Context, cluster *remote.Cluster, partition position.Partition, before types.Offset) (start types.Offset, err error) {
	err = cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		request := kmsg.NewPtrDeleteRecordsRequest()
		request.TimeoutMillis = timeoutMillis(cluster)
		request.Topics = []kmsg.DeleteRecordsRequestTopic{{
			Topic:      partition.Topic,
			Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: int32(partition.ID), Offset: int64(before)}},
		}}
		reply, err := request.RequestWith(ctx, client)
		if err != nil || len(reply.Topics) == 0 || len(reply.Topics[0].Partitions) == 0 {
			return cmp.Or(err, errNoResult)
		}
		start = types.Offset(reply.Topics[0].Partitions[0].LowWatermark)
		return remote.Refused(reply.Topics[0].Partitions[0].ErrorCode, nil)
	})
	if errors.Is(err, kerr.PolicyViolation) {
		err = errors.New("the topic's cleanup.policy lacks delete; allow it with `highwater topic alter --set cleanup.policy=compact,delete`")
	}
	return start, err
}
