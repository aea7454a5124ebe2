package clientcmd

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/types"
	"highwater/internal/units"
)

func healthCommand() *cli.Command {
	return &cli.Command{
		Name:  "health",
		Usage: "Show the alerts that are firing, each with its likely cause and the next step",
		Description: "The exit code is 1 if any alert is firing. No quorum is needed.\n\n" +
			examples("highwater cluster health", "highwater cluster health --format json"),
		Flags: withConnection(append(watchFlags(), formatFlag())...),
		Action: func(c *cli.Context) error {
			if _, err := arguments(c); err != nil {
				return err
			}
			var health admin.Health
			err := showOrWatch(c, func(cluster *remote.Cluster) (_ any, _ string, err error) {
				health, err = remote.Call(c.Context, cluster, admin.CheckHealth, struct{}{})
				for i, a := range health.Alerts {
					health.Alerts[i] = a.Through(typedConnection(c))
				}
				return health, renderHealth(health), err
			})
			switch {
			case err != nil || c.Bool("watch"):
				return err
			case len(health.Alerts) > 0:
				return fmt.Errorf("%s firing", units.Count(len(health.Alerts), "alert"))
			case health.JudgedBy == types.NoNode:
				return errors.New("no node judges the alerts at the moment; try again")
			}
			return nil
		},
	}
}

func renderHealth(h admin.Health) string {
	var out strings.Builder
	line := func(format string, a ...any) { out.WriteString(cmdline.Printable(fmt.Sprintf(format, a...)) + "\n") }
	alerts := "no alerts"
	if len(h.Alerts) > 0 {
		alerts = units.Count(len(h.Alerts), "alert")
	}
	nodes := fmt.Sprintf("%d of %s up", h.Nodes-len(h.Down), units.Count(h.Nodes, "node"))
	if len(h.Down) > 0 {
		nodes += fmt.Sprintf(" (down: %s)", joined(h.Down))
	}
	line("Cluster %s: %s; %s", h.ClusterID, alerts, nodes)
	if h.JudgedBy == types.NoNode {
		line("No node judges the alerts at the moment, so these may be out of date.")
	}
	for _, a := range h.Alerts {
		line("")
		since := a.FiredAt.Local().Format(time.DateTime)
		if a.Clearing {
			since += "; well again, and about to clear"
		}
		line("%s %s, since %s", strings.ToUpper(string(a.Severity)), a.Kind, since)
		line("  %s", a.Summary)
		if a.Count > 1 {
			line("  Where: %s", places(a))
		}
		line("  Cause: %s", a.Cause)
		line("  Next:  %s", a.Next)
		line("         %s    # and see %s", a.Command, a.Runbook)
	}
	if len(h.Cleared) > 0 {
		t := newTable("CLEARED", "ALERT", "WAS")
		for _, a := range h.Cleared {
			t.add(a.ClearedAt.Local().Format(time.DateTime), a.Kind, a.Summary)
		}
		fmt.Fprintf(&out, "\n%s", t)
	}
	return out.String()
}

// places lists an alert's places, without what its subject says already.
func places(a admin.Alert) string {
	var all []string
	for _, p := range a.Places {
		var words []string
		if p.Node != a.Node {
			words = append(words, fmt.Sprintf("node %d", p.Node))
		}
		if p.Group != a.Group {
			words = append(words, fmt.Sprintf("group %.100q", p.Group))
		}
		if p.Topic != "" {
			words = append(words, fmt.Sprintf("%s-%d", p.Topic, p.Partition))
		}
		all = append(all, strings.Join(words, " in "))
	}
	if more := a.Count - len(all); more > 0 {
		all = append(all, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(all, ", ")
}
