package clientcmd

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/types"
	"highwater/internal/units"
)

func clusterCommand() *cli.Command {
	return &cli.Command{
		Name:        "cluster",
		Usage:       "Inspect the cluster, and change its nodes",
		Description: examples("highwater cluster status", "highwater cluster drain 2"),
		Subcommands: append([]*cli.Command{{
			Name:        "status",
			Usage:       "Show the nodes, and whether every partition has its leader and replicas",
			Description: "One node's view is enough: no quorum is needed.\n\n" + examples("highwater cluster status --brokers 10.0.0.1:9092,10.0.0.2:9092"),
			Flags:       withConnection(append(watchFlags(), formatFlag())...),
			Action: func(c *cli.Context) error {
				if _, err := arguments(c); err != nil {
					return err
				}
				return showOrWatch(c, func(cluster *remote.Cluster) (any, string, error) {
					status, err := cluster.Describe(c.Context)
					if err != nil {
						return nil, "", err
					}
					return status, renderCluster(status), nil
				})
			},
		}, healthCommand(), movesCommand(), rebalanceCommand(), drainCommand(), removeCommand(), recoverCommand()}, scrubCommands()...),
	}
}

func renderCluster(cluster *admin.ClusterStatus) string {
	t := newTable("NODE", "STATE", "ADDRESS", "PEER-ADDRESS", "RACK", "METADATA", "LEADERS", "REPLICAS")
	up := 0
	for _, n := range cluster.Nodes {
		role := "observer"
		if n.Up {
			up++
		}
		switch {
		case n.ID == cluster.Controller:
			role = "controller"
		case n.Voter:
			role = "voter"
		}
		t.add(n.ID, nodeState(n), orNone(n.Address), orNone(n.PeerAddress), orNone(n.Rack), role, n.Leaders, n.Replicas)
	}

	var out strings.Builder
	fmt.Fprintf(&out, "Cluster %s, as node %d sees it\n", orNone(cmdline.Printable(cluster.ClusterID)), cluster.AnsweredBy)
	fmt.Fprintf(&out, "%d of %s up; %s; %s", up, units.Count(len(cluster.Nodes), "node"), units.Count(cluster.Topics, "topic"), units.Count(cluster.Partitions, "partition"))
	if cluster.InternalPartitions > 0 {
		fmt.Fprintf(&out, " and %d internal ones for groups", cluster.InternalPartitions)
	}
	if cluster.Partitions+cluster.InternalPartitions > 0 {
		out.WriteString(": " + partitionHealth(cluster.Leaderless, cluster.UnderReplicated))
	}
	if cluster.Controller == types.NoNode {
		out.WriteString("\nNo controller: topics cannot be changed until a majority of the voters is up.")
	}
	if cluster.Moves > 0 {
		fmt.Fprintf(&out, "\nMoving: %s; see `highwater cluster moves`.", units.Count(cluster.Moves, "partition"))
	}
	if behind := awaitingUpgrade(cluster); behind > 0 {
		fmt.Fprintf(&out, "\nUpgrading: protocol %d stays in use for the sake of %s.", cluster.Protocol, units.Count(behind, "node"))
	}
	if len(cluster.ShortTopics) > 0 {
		out.WriteString("\nWarning: " + cmdline.Printable(shortage(cluster.ShortTopics)))
	}
	fmt.Fprintf(&out, "\n\n%s", t)
	return out.String()
}

// awaitingUpgrade counts the nodes that keep the cluster from a protocol that others speak.
func awaitingUpgrade(cluster *admin.ClusterStatus) (behind int) {
	for _, n := range cluster.Nodes {
		if n.Protocol == cluster.Protocol {
			behind++
		}
	}
	if behind == len(cluster.Nodes) {
		return 0
	}
	return behind
}

func nodeState(n admin.NodeStatus) string {
	state := "down"
	if n.Up {
		state = "up"
	}
	switch {
	case n.State == admin.NodeDraining && drained(n):
		state += ", drained"
	case n.State == admin.NodeDraining, n.State == admin.NodeLeaving:
		state += ", " + string(n.State)
	}
	if n.Disk != "" && n.Disk != "ample" {
		state += ", disk space " + n.Disk
	}
	return state
}
