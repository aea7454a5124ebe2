package clientcmd

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/groups"
	"highwater/internal/clientcmd/position"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/units"
)

func groupCommand() *cli.Command {
	return &cli.Command{
		Name:        "group",
		Usage:       "Inspect, rewind and delete consumer groups",
		Description: examples("highwater group describe billing"),
		Subcommands: []*cli.Command{
			{
				Name:        "list",
				Usage:       "List the groups",
				Description: examples("highwater group list --format json"),
				Flags:       withConnection(formatFlag()),
				Action:      listGroups,
			},
			{
				Name:         "describe",
				Usage:        "Show how far behind a group is, or every group, and who reads what",
				ArgsUsage:    "[NAME]",
				Description:  "LAG is the high watermark minus the committed offset, or 0 if no record is left to read.\n\n" + examples("highwater group describe billing --watch"),
				Flags:        withConnection(append(watchFlags(), formatFlag())...),
				BashComplete: completeWith(groupNames),
				Action:       describeGroups,
			},
			{
				Name:      "reset",
				Usage:     "Choose where a group without members resumes",
				ArgsUsage: "NAME",
				Description: positionHelp + examples(
					"highwater group reset billing --topic orders --to 2h --dry-run",
					"highwater group reset billing --topic orders --partition 0 --shift 1",
				),
				Flags: withConnection(
					&cli.StringFlag{Name: "topic", Required: true, Usage: "reset the offsets in `TOPIC`"},
					repeatableFlag("partition", "reset only the partitions `P,...`", "p"),
					&cli.StringFlag{Name: "to", Usage: "move to `POSITION`"},
					&cli.StringFlag{Name: "shift", Usage: "move `N` records forward, or back if N is negative"},
					switchFlag("dry-run", "show the new offsets, and change nothing"),
					formatFlag(),
				),
				BashComplete: completeWith(groupNames),
				Action:       resetGroup,
			},
			{
				Name:         "delete",
				Usage:        "Delete a group without members, and its offsets",
				ArgsUsage:    "NAME",
				Description:  examples("highwater group delete billing"),
				Flags:        withConnection(formatFlag()),
				BashComplete: completeWith(groupNames),
				Action:       deleteGroup,
			},
		},
	}
}

const noGroups = "There are no groups. Start one with `highwater consume TOPIC --group NAME`."

func groupNames(ctx context.Context, cluster *remote.Cluster) []string {
	all, _ := groups.List(ctx, cluster)
	names := make([]string, len(all))
	for i, g := range all {
		names[i] = g.Name
	}
	return names
}

func listGroups(c *cli.Context) error {
	_, argumentErr := arguments(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(argumentErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		all, err := groups.List(c.Context, cluster)
		if err != nil {
			return err
		}
		if len(all) == 0 && !asJSON {
			say(c, noGroups)
			return nil
		}
		t := newTable("GROUP", "STATE", "COORDINATOR")
		for _, g := range all {
			t.add(g.Name, g.State, g.Coordinator)
		}
		return show(c, asJSON, all, t.String())
	})
}

func describeGroups(c *cli.Context) error {
	var name string
	if c.Args().Present() {
		var err error
		if name, err = argument(c, "group"); err != nil {
			return err
		}
	}
	return showOrWatch(c, func(cluster *remote.Cluster) (any, string, error) {
		var described []groups.Description
		var err error
		if name == "" {
			described, err = groups.DescribeAll(c.Context, cluster)
		} else {
			described, err = groups.Describe(c.Context, cluster, name)
		}
		for _, g := range described {
			for _, p := range g.Partitions {
				if p.Missed() > 0 && !c.Bool("watch") {
					say(c, "Group %q is below the log start of partition %d of %q: %s removed unread, which LAG leaves out.",
						g.Name, p.Partition, p.Topic, units.Count(p.Missed(), "offset"))
				}
			}
		}
		return described, renderGroups(described), err
	})
}

func renderGroups(described []groups.Description) string {
	t := newTable("GROUP", "TOPIC", "PARTITION", "CURRENT-OFFSET", "HIGH-WATERMARK", "LOG-END-OFFSET", "LAG",
		"CONSUMER-ID", "HOST", "CLIENT-ID", "OLDEST-UNREAD")
	for _, g := range described {
		busy := map[string]bool{}
		for _, p := range g.Partitions {
			busy[p.ID] = true
			t.add(g.Name, p.Topic, p.Partition, known(p.CommittedOffset), known(p.HighWatermark), known(p.LogEndOffset), known(p.LagRecords),
				orNone(p.ID), orNone(p.Host), orNone(p.ClientID), age(p.OldestUnreadMillis))
		}
		members := g.Members
		if len(g.Partitions)+len(members) == 0 {
			members = []groups.Member{{}} // the group still gets its row
		}
		for _, m := range members {
			if !busy[m.ID] {
				t.add(g.Name, none, none, none, none, none, none, orNone(m.ID), orNone(m.Host), orNone(m.ClientID), none)
			}
		}
	}
	return t.String()
}

// age keeps about the two largest units.
func age(millis *int64) string {
	if millis == nil {
		return none
	}
	d := time.Duration(*millis) * time.Millisecond
	switch {
	case d >= units.Day:
		d = d.Truncate(time.Hour)
	case d >= time.Hour:
		d = d.Truncate(time.Minute)
	case d >= time.Second:
		d = d.Truncate(time.Second)
	}
	return units.FormatDuration(d)
}

func resetTarget(c *cli.Context) (groups.Target, error) {
	if c.IsSet("to") == c.IsSet("shift") {
		return groups.Target{}, cmdline.Usagef("give one of --to and --shift")
	}
	if c.IsSet("shift") {
		const limit = 1 << 53 // far beyond any log, and far from overflow
		shift, err := number(c, "shift", -limit, limit, 0)
		return groups.Target{Shift: shift}, err
	}
	if to := c.String("to"); isSignedNumber(to) {
		return groups.Target{}, cmdline.Usagef("--to takes no sign; to move from the present offset use --shift %s", to)
	}
	to, err := place(c, "to")
	return groups.Target{To: &to}, err
}

func isSignedNumber(text string) bool {
	return len(text) > 1 && (text[0] == '-' || text[0] == '+') && strings.Trim(text[1:], "0123456789") == ""
}

func resetGroup(c *cli.Context) error {
	name, nameErr := argument(c, "group")
	target, targetErr := resetTarget(c)
	ids, partitionErr := partitionList(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(nameErr, checkName("--topic", c.String("topic")), targetErr, partitionErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		topic, err := cluster.Topic(c.Context, c.String("topic"))
		if err != nil {
			return err
		}
		partitions, err := position.Partitions(topic, ids)
		if err != nil {
			return err
		}
		reset, err := groups.PlanReset(c.Context, cluster, name, partitions, target)
		if err != nil {
			return err
		}
		if c.Bool("dry-run") {
			say(c, "Dry run: nothing is changed.")
		} else if err := reset.Apply(c.Context, cluster); err != nil {
			return err
		}
		if reset.NewGroup {
			say(c, "Group %q is new: it had no members and no offsets.", name)
		}
		t := newTable("GROUP", "TOPIC", "PARTITION", "OLD-OFFSET", "NEW-OFFSET", "LAG")
		for _, m := range reset.Moves {
			t.add(name, m.Topic, m.Partition, known(m.Old), m.New, m.LagRecords)
			if m.Clamped {
				say(c, "The target lies outside partition %d, so its offset is the nearer end, %d.", m.Partition, m.New)
			}
		}
		return show(c, asJSON, reset, t.String())
	})
}

func deleteGroup(c *cli.Context) error {
	name, nameErr := argument(c, "group")
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(nameErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		if err := groups.Delete(c.Context, cluster, name); err != nil {
			return err
		}
		return confirm(c, asJSON, map[string]any{"group": name, "deleted": true}, "Deleted group %q.", name)
	})
}
