package clientcmd

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/types"
	"highwater/internal/units"
)

func drainCommand() *cli.Command {
	return &cli.Command{
		Name:      "drain",
		Usage:     "Move every replica off a node, and give it no new ones",
		ArgsUsage: "ID",
		Description: "Partitions stay available. Ctrl-C ends only the wait.\n\n" +
			examples("highwater cluster drain 2", "highwater cluster drain 2 --undo"),
		Flags:  withConnection(switchFlag("undo", "let the node take replicas again"), noWaitFlag(), formatFlag()),
		Action: onNode(drainNode),
	}
}

func removeCommand() *cli.Command {
	return &cli.Command{
		Name:      "remove",
		Usage:     "Take a drained or dead node out of the cluster for good",
		ArgsUsage: "ID",
		Description: "The node stops, and its id is never used again. A dead node's replicas are made anew on\n" +
			"the others. A node that holds the last copy of a partition is refused.\n\n" + examples("highwater cluster remove 2"),
		Flags:  withConnection(noWaitFlag(), formatFlag()),
		Action: onNode(removeNode),
	}
}

func rebalanceCommand() *cli.Command {
	return &cli.Command{
		Name:  "rebalance",
		Usage: "Even out replicas and leaders over the nodes and racks, as after adding a node",
		Description: "Partitions stay available. Ctrl-C ends only the wait.\n\n" +
			examples("highwater cluster rebalance --dry-run", "highwater cluster rebalance"),
		Flags:  withConnection(switchFlag("dry-run", "show the moves, and change nothing"), noWaitFlag(), formatFlag()),
		Action: rebalance,
	}
}

// nodeChange is the JSON of `cluster drain` and `cluster remove`.
type nodeChange struct {
	Node types.NodeID `json:"node"`
	moving
	// Short are the topics that the remaining nodes are too few for.
	Short []admin.ShortTopic `json:"short_topics"`
}

// onNode makes the action of a command whose argument is a node's id.
func onNode(act func(c *cli.Context, cluster *remote.Cluster, id types.NodeID, asJSON bool) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		text, argumentErr := argument(c, "node")
		asJSON, formatErr := wantsJSON(c)
		if err := cmp.Or(argumentErr, formatErr); err != nil {
			return err
		}
		id, err := strconv.ParseInt(text, 10, 32)
		if err != nil || id < 0 {
			return cmdline.Usagef("a node's id is a whole number from 0 to %d, not %q; `highwater cluster status` lists them", math.MaxInt32, text)
		}
		return withMovingCluster(c, func(cluster *remote.Cluster) error { return act(c, cluster, types.NodeID(id), asJSON) })
	}
}

func drainNode(c *cli.Context, cluster *remote.Cluster, id types.NodeID, asJSON bool) (err error) {
	if c.Bool("undo") {
		return undoDrain(c, cluster, id, asJSON)
	}
	if _, err := remote.Send(c.Context, cluster.Insist, admin.Drain, admin.DrainArgs{Node: id}); err != nil {
		return fmt.Errorf("cannot drain node %d: %w", id, err)
	}
	result := nodeChange{Node: id}
	if result.Short, err = warnIfShort(c, cluster); err != nil {
		return err
	}
	if result.moving, err = followMoves(c, cluster, func(m admin.Move) bool { return slices.Contains(m.Removing, id) }); err != nil {
		return err
	}
	if !result.Done {
		return show(c, asJSON, result, "")
	}
	status, err := cluster.Describe(c.Context)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(status.Nodes, func(n admin.NodeStatus) bool { return n.ID == id && !drained(n) }) {
		return fmt.Errorf("node %d is not drained, as when the drain is undone meanwhile; see `highwater cluster status`", id)
	}
	return confirm(c, asJSON, result, "Node %d is drained. Take it out for good with `highwater cluster remove %d`.", id, id)
}

func drained(n admin.NodeStatus) bool {
	return n.State != admin.NodeActive && n.Replicas+n.InternalReplicas == 0
}

func undoDrain(c *cli.Context, cluster *remote.Cluster, id types.NodeID, asJSON bool) (err error) {
	if _, err := remote.Send(c.Context, cluster.Insist, admin.Drain, admin.DrainArgs{Node: id, Undo: true}); err != nil {
		return fmt.Errorf("cannot undo the drain of node %d: %w", id, err)
	}
	result := nodeChange{Node: id}
	if result.Short, err = warnIfShort(c, cluster); err != nil {
		return err
	}
	if result.moving, err = followMoves(c, cluster, func(m admin.Move) bool { return slices.Contains(m.To, id) }); err != nil {
		return err
	}
	return confirm(c, asJSON, result, "Node %d takes replicas again. Give it its share with `highwater cluster rebalance`.", id)
}

func removeNode(c *cli.Context, cluster *remote.Cluster, id types.NodeID, asJSON bool) (err error) {
	if _, err := remote.Send(c.Context, cluster.Insist, admin.Remove, admin.RemoveArgs{Node: id}); err != nil {
		return fmt.Errorf("cannot remove node %d: %w", id, err)
	}
	if !asJSON {
		say(c, "Removed node %d. If it is running it stops by itself, and leaves its data directory for you to delete.", id)
	}
	result := nodeChange{Node: id}
	if result.Short, err = warnIfShort(c, cluster); err != nil {
		return err
	}
	if result.moving, err = followMoves(c, cluster, func(m admin.Move) bool { return slices.Contains(m.From, id) }); err != nil {
		return err
	}
	if result.Done && len(result.Moves) > 0 {
		return confirm(c, asJSON, result, "Moved %s off it.", units.Count(len(result.Moves), "partition"))
	}
	return show(c, asJSON, result, "")
}

func warnIfShort(c *cli.Context, cluster *remote.Cluster) ([]admin.ShortTopic, error) {
	status, err := cluster.Describe(c.Context)
	if err != nil {
		return nil, err
	}
	if len(status.ShortTopics) > 0 {
		say(c, "Warning: %s", shortage(status.ShortTopics))
	}
	return status.ShortTopics, nil
}

// shortage words the topics that lack nodes, of which there must be one.
func shortage(topics []admin.ShortTopic) string {
	partitions, fewest := 0, topics[0]
	for _, t := range topics {
		if partitions += t.Partitions; t.Replicas < fewest.Replicas {
			fewest = t
		}
	}
	text := fmt.Sprintf("too few nodes for %s: topic %q has %d of its %d replicas", units.Count(partitions, "partition"), fewest.Topic, fewest.Replicas, fewest.Factor)
	if fewest.Replicas < 3 { // the majority of two is two
		text += ", and stops if one node fails"
	}
	return text + ". Add nodes, and the missing replicas are made again."
}

func rebalance(c *cli.Context) error {
	_, argumentErr := arguments(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentErr, formatErr, exclude(c, "dry-run", "no-wait")); err != nil {
		return err
	}
	return withMovingCluster(c, func(cluster *remote.Cluster) error {
		args := admin.RebalanceArgs{DryRun: c.Bool("dry-run")}
		plan, err := remote.Send(c.Context, cluster.Insist, admin.Rebalance, args)
		if err != nil {
			return fmt.Errorf("cannot rebalance: %w", err)
		}
		result := struct {
			DryRun bool `json:"dry_run"`
			moving
		}{DryRun: args.DryRun}
		if !args.DryRun {
			// All moves, so that a second run waits for those of the first.
			if result.moving, err = followMoves(c, cluster, func(admin.Move) bool { return true }); err != nil {
				return err
			}
		}
		waited := len(result.Moves) > 0
		result.Moves = append([]admin.Move{}, plan...)
		switch {
		case len(plan) == 0 && !waited:
			return confirm(c, asJSON, result, "The cluster is balanced already.")
		case args.DryRun:
			say(c, "Dry run: nothing is changed.")
			return show(c, asJSON, result, renderMoves(plan))
		case result.Done:
			return confirm(c, asJSON, result, "The cluster is balanced.")
		}
		return show(c, asJSON, result, "")
	})
}
