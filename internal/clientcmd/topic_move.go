package clientcmd

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/position"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/types"
)

func moveTopicCommand() *cli.Command {
	return &cli.Command{
		Name:      "move",
		Usage:     "Move one partition's replicas to the nodes that you choose",
		ArgsUsage: "NAME",
		Description: "The partition stays available. The first node becomes its preferred leader.\n\n" + examples(
			"highwater topic move orders --partition 0 --to 4,2,3",
			"highwater topic move orders --partition 0 --cancel",
		),
		Flags: withConnection(
			&cli.StringFlag{Name: "partition", Usage: "move partition `P`"},
			&cli.StringFlag{Name: "to", Usage: "keep it on the nodes `ID,...`"},
			switchFlag("cancel", "take back the move that is under way"),
			noWaitFlag(),
			formatFlag(),
		),
		BashComplete: completeWith(topicNames),
		Action:       moveTopic,
	}
}

// moveTarget returns the nodes of --to, or nil for --cancel.
func moveTarget(c *cli.Context) (nodes []int32, err error) {
	switch {
	case !c.IsSet("partition"):
		return nil, cmdline.Usagef("--partition is required")
	case c.IsSet("to") == c.Bool("cancel"):
		return nil, cmdline.Usagef("give one of --to and --cancel")
	case c.Bool("cancel"):
		return nil, nil
	}
	for text := range strings.SplitSeq(c.String("to"), ",") {
		id, err := parseNumber("to", text, 0, math.MaxInt32)
		if err != nil {
			return nil, err
		}
		if slices.Contains(nodes, int32(id)) {
			return nil, cmdline.Usagef("--to names node %d twice", id)
		}
		nodes = append(nodes, int32(id))
	}
	return nodes, nil
}

func moveTopic(c *cli.Context) error {
	name, nameErr := argument(c, "topic")
	id, partitionErr := number(c, "partition", 0, math.MaxInt32, 0)
	to, targetErr := moveTarget(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(nameErr, partitionErr, targetErr, formatErr); err != nil {
		return err
	}
	partition := position.Partition{Topic: name, ID: types.PartitionID(id)}
	return withMovingCluster(c, func(cluster *remote.Cluster) error {
		topic, err := cluster.Topic(c.Context, name)
		if err != nil {
			return err
		}
		if err := topic.CheckPartition(partition.ID); err != nil {
			return err
		}
		if err := reassign(c.Context, cluster, partition, to); err != nil {
			return err
		}
		result := struct {
			Topic     string            `json:"topic"`
			Partition types.PartitionID `json:"partition"`
			moving
		}{Topic: name, Partition: partition.ID}
		result.moving, err = followMoves(c, cluster, func(m admin.Move) bool { return m.Topic == name && m.Partition == partition.ID })
		if err != nil {
			return err
		}
		if !result.Done {
			return show(c, asJSON, result, "")
		}

		status, err := cluster.DescribeTopic(c.Context, name)
		if err != nil {
			return err
		}
		var now []int32
		for _, r := range status.Partitions[partition.ID].Replicas {
			now = append(now, int32(r.ID))
		}
		if to != nil && !slices.Equal(now, slices.Sorted(slices.Values(to))) {
			return fmt.Errorf("the move was cancelled or replaced meanwhile, and %v is on nodes %s", partition, joined(now))
		}
		return confirm(c, asJSON, result, "Partition %d of %q is on nodes %s.", partition.ID, name, joined(now))
	})
}

// reassign starts a move, or for no nodes cancels one.
func reassign(ctx context.Context, cluster *remote.Cluster, partition position.Partition, to []int32) error {
	send, verb := cluster.Insist, "move"
	if to == nil { // a second cancellation would be refused
		send, verb = cluster.Change, "cancel the move of"
	}
	err := send(ctx, func(ctx context.Context, node kmsg.Requestor) error {
		request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		request.TimeoutMillis = timeoutMillis(cluster)
		request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic:      partition.Topic,
			Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: int32(partition.ID), Replicas: to}},
		}}
		reply, err := request.RequestWith(ctx, node)
		if err != nil || len(reply.Topics) == 0 || len(reply.Topics[0].Partitions) == 0 {
			return cmp.Or(err, errNoResult)
		}
		return remote.Refused(reply.Topics[0].Partitions[0].ErrorCode, reply.Topics[0].Partitions[0].ErrorMessage)
	})
	if err != nil {
		return fmt.Errorf("cannot %s %v: %w", verb, partition, err)
	}
	return nil
}
