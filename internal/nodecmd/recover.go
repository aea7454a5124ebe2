package nodecmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"highwater/internal/cluster"
	"highwater/internal/cmdline"
	"highwater/internal/datadir"
)

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name:  "recover",
		Usage: "Bring back a cluster whose metadata group has lost its majority for good",
		Description: `Stop the nodes that are left, and run it on each without --confirm, which changes
nothing. Then confirm it on one only, the most complete. That node becomes the
group's only voter, and the others follow it when they start.

Example:
  highwater-node recover --data-dir data/1`,
		Flags: []cli.Flag{
			textFlag("data-dir", "", "the `DIR` of a stopped node; required"),
			&cli.BoolFlag{Name: "confirm", Usage: "do it, and accept what may be lost"},
			formatFlag(),
		},
		Before: noArguments,
		Action: recoverMetadata,
	}
}

func recoverMetadata(c *cli.Context) (err error) {
	asJSON, err := isJSON(c.String("format"))
	if err != nil {
		return err
	}
	if c.String("data-dir") == "" {
		return cmdline.Usagef("--data-dir is required")
	}
	dir, err := datadir.OpenExisting(c.String("data-dir"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	found, err := cluster.RecoverMetadata(dir, c.Bool("confirm"))
	if err != nil {
		return err
	}
	if asJSON {
		return json.NewEncoder(c.App.Writer).Encode(found)
	}
	return printMetadataCopy(c.App.Writer, found)
}

const (
	recoveryRisk = `Recovering makes this node the only voter of the metadata group. Changes to topics,
settings, nodes and placement that only the lost nodes knew of are lost, even
acknowledged ones. No record is touched.

Nothing was changed. If a majority of the nodes can still be started, do that instead.
Otherwise choose the survivor with the highest term, and of those the highest index,
and run this again with --confirm on that one only.
`
	afterRecovery = `It is now the only voter of the metadata group. Start it and the other survivors.
Then run "highwater cluster recover" for the partitions that lost their majority, and
"highwater cluster remove" for each lost node.
`
)

func printMetadataCopy(w io.Writer, found cluster.MetadataCopy) error {
	next := recoveryRisk
	if found.Recovered {
		next = afterRecovery
	}
	_, err := fmt.Fprintf(w, "Node %d of cluster %s has the metadata up to term %d, index %d.\nNodes: %v\nTopics: %d\n\n%s",
		found.Node, found.Cluster, found.LastTerm, found.LastIndex, found.Nodes, found.Topics, next)
	return err
}
