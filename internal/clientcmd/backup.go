package clientcmd

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/backup"
	"highwater/internal/clientcmd/position"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
	"highwater/internal/units"
)

func backupCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name:      "backup",
			Usage:     "Copy topics, their settings and their groups' positions into a directory",
			ArgsUsage: "DIR",
			Description: "The cluster stays in use. Into a directory that holds a backup, it copies only what is new.\n\n" +
				examples("highwater backup /mnt/backup", "highwater backup /mnt/backup --topic orders --topic payments"),
			Flags: withConnection(
				repeatableFlag("topic", "back up only the topic `NAME`"),
				switchFlag("verify", "read the files of earlier backups too, and replace those that were altered"),
				switchFlag("prune", "drop the topics that were deleted from the cluster"),
				formatFlag(),
			),
			Action: takeBackup,
		},
		{
			Name:      "restore",
			Usage:     "Make the topics of a backup in a cluster that does not have them",
			ArgsUsage: "DIR",
			Description: "Offsets, timestamps, settings and groups' positions are kept. After an interruption, run the same command again.\n\n" +
				examples(
					"highwater restore /mnt/backup",
					"highwater restore /mnt/backup --topic orders --until 2026-01-31T09:00Z",
					"highwater restore /mnt/backup --verify-only",
				),
			Flags: withConnection(
				repeatableFlag("topic", "restore only the topic with this `NAME` or id"),
				&cli.StringFlag{Name: "until", Usage: "end each partition before its first record of `TIME` or later"},
				&cli.StringFlag{Name: "replicas", Usage: "keep `N` copies of each partition", DefaultText: "as before, or one on each node if they are fewer"},
				setFlag(),
				switchFlag("verify-only", "only check the backup, which needs no cluster"),
				formatFlag(),
			),
			Action: restoreBackup,
		},
	}
}

func topicFlags(c *cli.Context) ([]string, error) {
	names := c.StringSlice("topic")
	for _, name := range names {
		if err := checkName("--topic", name); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func takeBackup(c *cli.Context) error {
	path, pathErr := argument(c, "directory")
	topics, topicErr := topicFlags(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(pathErr, topicErr, formatErr); err != nil {
		return err
	}
	return withCluster(c, func(cluster *remote.Cluster) error {
		dir, err := backup.Create(path)
		if err != nil {
			return err
		}
		defer dir.Close()
		progress := newProgressLine(c)
		s, err := backup.Take(c.Context, cluster, dir, backup.Options{Topics: topics, Verify: c.Bool("verify"), Prune: c.Bool("prune")}, progress)
		if progress.end(); err != nil {
			return err
		}
		say(c, "Backup %d in %s is complete, with %s. Copied %s.", s.Number, path, units.Count(len(s.Topics), "topic"), units.FormatSize(s.CopiedBytes))
		return show(c, asJSON, s, renderBackup(s))
	})
}

func restoreBackup(c *cli.Context) error {
	path, pathErr := argument(c, "directory")
	topics, topicErr := topicFlags(c)
	until, untilErr := untilTime(c)
	replicas, replicasErr := number(c, "replicas", 1, math.MaxInt16, 0)
	set, setErr := settingsToSet(c)
	asJSON, formatErr := wantsJSON(c)
	if err := cmp.Or(pathErr, topicErr, untilErr, replicasErr, setErr, formatErr, exclude(c, "verify-only", "replicas", "set")); err != nil {
		return err
	}
	dir, err := backup.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()

	o := backup.RestoreOptions{Selection: backup.Selection{Topics: topics, Until: until}, Replicas: int(replicas), Set: set}
	progress, outcome := newProgressLine(c), "Restored %s from backup %d in %s."
	var s backup.Summary
	if c.Bool("verify-only") {
		s, err = backup.Verify(c.Context, dir, o.Selection, progress)
		outcome = "Verified %s of backup %d in %s, and found no damage."
	} else {
		err = withCluster(c, func(cluster *remote.Cluster) (err error) {
			s, err = backup.Restore(c.Context, cluster, dir, o, progress)
			return err
		})
	}
	if progress.end(); err != nil {
		return err
	}
	say(c, outcome, units.Count(len(s.Topics), "topic"), s.Number, path)
	return show(c, asJSON, s, renderBackup(s))
}

// untilTime returns --until, or the zero time. An offset would mean another moment in each partition.
func untilTime(c *cli.Context) (time.Time, error) {
	if !c.IsSet("until") {
		return time.Time{}, nil
	}
	p, err := position.Parse(c.String("until"), time.Now())
	if err != nil || p.Kind != position.AtTime {
		return time.Time{}, cmdline.Usagef("--until takes a time such as 2026-01-31T09:00, an age such as 2h, or @ and milliseconds since 1970, not %q", c.String("until"))
	}
	return p.Time, nil
}

func renderBackup(s backup.Summary) string {
	t := newTable("TOPIC", "PARTITIONS", "REPLICAS", "GROUPS", "RECORDS", "SIZE", "AS-OF")
	for _, topic := range s.Topics {
		taken := topic.TakenAt.Format(time.RFC3339)
		if topic.Deleted {
			taken += fmt.Sprintf(" (deleted, id %s)", topic.ID)
		}
		t.add(topic.Topic, topic.Partitions, topic.ReplicationFactor, topic.Groups, topic.Records, units.FormatSize(topic.Bytes), taken)
	}
	return t.String()
}
