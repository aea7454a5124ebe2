package clientcmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/types"
	"highwater/internal/units"
)

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name:  "recover",
		Usage: "Bring back partitions that have lost their majority for good, at the risk of losing records",
		Description: "Each goes on from the most complete copy that is left. Without --confirm it only says what\n" +
			"may be lost. If the missing nodes can still be started, start them instead.\n\n" +
			examples("highwater cluster recover", "highwater cluster recover --topic orders --partition 0 --confirm"),
		Flags: withConnection(
			&cli.StringFlag{Name: "topic", Usage: "recover only the topic `NAME`"},
			&cli.StringFlag{Name: "partition", Usage: "recover only its partition `P`"},
			switchFlag("confirm", "accept the loss, and recover"),
			switchFlag("allow-empty", "let a partition of which no copy is left start again without records"),
			formatFlag(),
		),
		Action: recoverPartitions,
	}
}

func parseRecovery(c *cli.Context) (admin.RecoverArgs, error) {
	args := admin.RecoverArgs{Topic: c.String("topic"), Confirm: c.Bool("confirm"), AllowEmpty: c.Bool("allow-empty")}
	if c.IsSet("topic") { // an empty one, as from an unset variable, must not come to mean every topic
		if err := checkName("--topic", args.Topic); err != nil {
			return args, err
		}
	}
	if !c.IsSet("partition") {
		return args, nil
	}
	if args.Topic == "" {
		return args, cmdline.Usagef("--partition needs --topic")
	}
	id, err := number(c, "partition", 0, math.MaxInt32, 0)
	args.Partition = new(types.PartitionID(id))
	return args, err
}

func recoverPartitions(c *cli.Context) error {
	_, argumentErr := arguments(c)
	args, parseErr := parseRecovery(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentErr, parseErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		send := cluster.Insist
		if args.Confirm {
			send = cluster.Change
		}
		plan, err := remote.Send(c.Context, send, admin.Recover, args)
		if err != nil {
			return fmt.Errorf("cannot recover: %w", err)
		}
		if len(plan.Partitions) == 0 {
			return confirm(c, asJSON, admin.RecoverPlan{Partitions: []admin.Recovery{}}, "Nothing to recover: no partition lacks its majority.")
		}
		if err := show(c, asJSON, plan, renderRecovery(plan)); err != nil {
			return err
		}
		left := slices.DeleteFunc(slices.Clone(plan.Partitions), func(r admin.Recovery) bool { return r.Done })
		switch {
		case !args.Confirm:
			say(c, "Nothing was changed. If the lost replicas will never return, accept the risk with --confirm.")
		case len(left) < len(plan.Partitions):
			say(c, "Recovered %s. Take out the nodes that are gone with `highwater cluster remove`.", units.Count(len(plan.Partitions)-len(left), "partition"))
		}
		if args.Confirm && len(left) > 0 {
			return errors.New("no copy is left of " + units.Count(len(left), "partition") + "; restore a backup, or start again without records with --allow-empty")
		}
		return nil
	})
}

func renderRecovery(plan admin.RecoverPlan) string {
	t := newTable("TOPIC", "PARTITION", "LOST", "SURVIVOR", "LOG-END-OFFSET", "RISK")
	for _, r := range plan.Partitions {
		if r.Survivor == types.NoNode {
			t.add(r.Topic, r.Partition, joined(r.Lost), none, none, r.Risk)
		} else {
			t.add(r.Topic, r.Partition, joined(r.Lost), r.Survivor, r.LogEndOffset, r.Risk)
		}
	}
	return t.String()
}
