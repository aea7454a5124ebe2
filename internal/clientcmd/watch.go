package clientcmd

import (
	"cmp"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
)

func watchFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag("watch", "refresh until interrupted", "w"),
		&cli.StringFlag{Name: "interval", Value: "1s", Usage: "with --watch, refresh every `DURATION`"},
	}
}

// view looks at the cluster once, and returns what to print as JSON and as text.
type view func(*remote.Cluster) (value any, text string, err error)

// showOrWatch prints a view once, or with --watch again and again: over itself on a terminal, and
// one after another elsewhere.
func showOrWatch(c *cli.Context, look view) error {
	asJSON, formatErr := wantsJSON(c)
	interval, intervalErr := duration(c, "interval", 50*time.Millisecond)
	if err := cmp.Or(formatErr, intervalErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		value, text, err := look(cluster)
		if err != nil {
			return err
		}
		if !c.Bool("watch") {
			return show(c, asJSON, value, text)
		}
		// Watching is for when things go wrong, such as the loss of the only node in --brokers.
		if err := cluster.Discover(c.Context); err != nil && c.Err() == nil {
			return err
		}
		const clearScreen = "\x1b[H\x1b[2J"
		layout := "--- %s\n%s\n"
		if isTerminal(c.App.Writer) {
			layout = clearScreen + "%s (Ctrl-C to stop)\n\n%s"
		}
		for c.Err() == nil {
			if err != nil {
				text = cmdline.Printable(err.Error()) + "\n"
			}
			if err != nil && asJSON {
				notifier(c)(err.Error())
			} else if err := show(c, asJSON, value, fmt.Sprintf(layout, time.Now().Format(time.TimeOnly), text)); err != nil {
				return err
			}
			select {
			case <-c.Done():
			case <-time.After(interval):
				if cluster.Reachable() {
					value, text, err = look(cluster)
				} else {
					err = fmt.Errorf("no broker is reachable: %s", cluster.Trouble())
				}
			}
		}
		return nil
	})
}
