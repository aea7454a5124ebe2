package clientcmd

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/bench"
	"highwater/internal/cmdline"
	"highwater/internal/units"
)

const benchTopicHelp = "Without TOPIC it makes a topic and deletes it afterwards. A TOPIC that does not exist is made, and kept.\n"

func benchCommand() *cli.Command {
	return &cli.Command{
		Name:  "bench",
		Usage: "Measure throughput and latency, of any cluster that speaks the Kafka protocol",
		Description: examples(
			"highwater bench produce load --bytes 256MiB --partitions 12",
			"highwater bench consume load --verify",
			"highwater bench latency --rate 5000",
		),
		Subcommands: []*cli.Command{
			{
				Name: "produce", Usage: "Write random records, as fast as possible or at a fixed rate", ArgsUsage: "[TOPIC]",
				Description: benchTopicHelp + "It stops at the first of --count, --bytes and --duration; with none, after 10s or 512MiB.\n\n" + examples(
					"highwater bench produce --bytes 256MiB --verify",
					"highwater bench produce --writers 64 --sync --partitions 100 --duration 5s",
					"highwater bench produce --commit-every 100ms --verify",
					"highwater bench produce --record-size 100 --rate 50000 --format json",
				),
				Flags: benchWriteFlags(
					&cli.StringFlag{Name: "rate", Usage: "offer `N` records a second, and time each from when it was due", DefaultText: "as fast as possible"},
					&cli.StringFlag{Name: "warm-up", Usage: "first send `N` records that are not measured", DefaultText: "0"},
					&cli.StringFlag{Name: "commit-every", Usage: "send in transactions, and let each writer commit every `DURATION`", DefaultText: "no transactions"},
					switchFlag("verify", "then read everything back, and exit 1 if a record is lost, repeated or altered"),
				),
				BashComplete: completeWith(topicNames),
				Action:       func(c *cli.Context) error { return runBenchWrite(c, false) },
			},
			{
				Name: "consume", Usage: "Read a topic from its start to its present end", ArgsUsage: "TOPIC",
				Description: examples("highwater bench consume load", "highwater bench consume load --verify --format json"),
				Flags: withConnection(
					switchFlag("verify", "exit 1 if a record is altered, repeated, missing between two others, or not from bench"),
					formatFlag(),
				),
				BashComplete: completeWith(topicNames),
				Action:       runBenchConsume,
			},
			{
				Name: "latency", Usage: "Time records from producer to consumer, at a fixed rate", ArgsUsage: "[TOPIC]",
				Description: benchTopicHelp + "Each record is timed from when it was due, so a stall counts against all that it holds up.\n" +
					"It exits 1 if a record is lost, repeated or altered.\n\n" + examples(
					"highwater bench latency",
					"highwater bench latency --rate 20000 --partitions 12 --duration 20s",
				),
				Flags: benchWriteFlags(
					&cli.StringFlag{Name: "rate", Usage: "offer `N` records a second", DefaultText: fmt.Sprint(defaultBenchRate)},
					&cli.StringFlag{Name: "warm-up", Usage: "first send `N` records that are not measured", DefaultText: "one for each writer and partition"},
				),
				BashComplete: completeWith(topicNames),
				Action:       func(c *cli.Context) error { return runBenchWrite(c, true) },
			},
		},
	}
}

const (
	defaultBenchRate     = 1000
	defaultBenchBytes    = 512 << 20
	defaultBenchDuration = 10 * time.Second
	defaultBenchLinger   = 5 * time.Millisecond
)

func benchWriteFlags(own ...cli.Flag) []cli.Flag {
	return withConnection(append(own,
		&cli.StringFlag{Name: "record-size", Value: "1KiB", Usage: "the `SIZE` of each value"},
		&cli.StringFlag{Name: "count", Usage: "stop after `N` records"},
		&cli.StringFlag{Name: "bytes", Usage: "stop after `SIZE` of values"},
		&cli.StringFlag{Name: "duration", Usage: "stop after `DURATION`"},
		&cli.StringFlag{Name: "writers", Usage: "use `N` clients, each of which takes the partitions in turn", DefaultText: "1"},
		switchFlag("sync", "let each writer wait for its record before it sends the next"),
		&cli.StringFlag{Name: "window", Value: "32MiB", Usage: "let the writers together have `SIZE` in flight"},
		&cli.StringFlag{Name: "linger", Usage: "let a batch wait `DURATION` for more records", DefaultText: "5ms; 0 with --sync or a rate"},
		&cli.StringFlag{Name: "acks", Value: "all", Usage: "wait for `WHOM`: all, leader or none"},
		&cli.StringFlag{Name: "partitions", Usage: "give a new topic `N` partitions", DefaultText: "1"},
		&cli.StringFlag{Name: "replicas", Usage: "give a new topic `N` replicas", DefaultText: "the cluster's default"},
		repeatableFlag("set", "give a new topic the setting `KEY=VALUE`"),
		formatFlag(),
	)...)
}

// benchWrite is a command line of bench produce or bench latency, checked.
type benchWrite struct {
	topic  string // empty for a temporary one
	layout bench.Layout
	load   bench.Load
	plan   bench.Plan
	warmUp int64 // -1 if not given
	json   bool
}

func parseBenchWrite(c *cli.Context, defaultRate int64) (*benchWrite, error) {
	var (
		b                     benchWrite
		topicErr, formatErr   error
		planErr, loadErr      error
		layoutErr, warmingErr error
	)
	if c.NArg() > 0 {
		b.topic, topicErr = argument(c, "topic")
	}
	rate, rateErr := number(c, "rate", 1, 1e9, defaultRate)
	b.json, formatErr = wantsJSON(c)
	b.warmUp, warmingErr = number(c, "warm-up", 0, math.MaxInt64, -1)
	b.layout, layoutErr = parseBenchLayout(c)
	if b.load, loadErr = parseBenchLoad(c, rate > 0); loadErr == nil {
		b.plan, planErr = parseBenchPlan(c, int64(b.load.RecordSize))
	}
	b.plan.Rate = float64(rate)
	return &b, cmp.Or(topicErr, rateErr, formatErr, warmingErr, layoutErr, loadErr, planErr)
}

func parseBenchLayout(c *cli.Context) (bench.Layout, error) {
	partitions, partitionsErr := number(c, "partitions", 1, 1e6, 1)
	replicas, replicasErr := number(c, "replicas", 1, math.MaxInt16, -1)
	settings, settingsErr := pairs(c, "set")
	layout := bench.Layout{Partitions: int(partitions), Replicas: int(replicas), Settings: map[string]string{}}
	for _, s := range settings {
		layout.Settings[s.key] = s.value
	}
	return layout, cmp.Or(partitionsErr, replicasErr, settingsErr)
}

func parseBenchLoad(c *cli.Context, paced bool) (bench.Load, error) {
	size, sizeErr := benchSize(c, "record-size", bench.MinRecordSize, bench.MaxRecordSize)
	window, windowErr := benchSize(c, "window", 1, 4<<30)
	writers, writersErr := number(c, "writers", 1, 10000, 1)
	acks, acksErr := choice(c, "acks", "all", "leader", "none")
	load := bench.Load{RecordSize: int(size), Writers: int(writers), Window: window}
	load.Acks = map[string]bench.Acks{"all": bench.AcksAll, "leader": bench.AcksLeader, "none": bench.AcksNone}[acks]
	var lingerErr error
	switch {
	case c.IsSet("linger"):
		if load.Linger, lingerErr = duration(c, "linger", 0); load.Linger > time.Minute {
			lingerErr = cmdline.Usagef("--linger must be at most 1m")
		}
	case !paced && !c.Bool("sync"):
		load.Linger = defaultBenchLinger
	}
	if c.Bool("sync") {
		load.Window = 0
	}
	var commitErr error
	if c.IsSet("commit-every") {
		switch load.CommitEvery, commitErr = duration(c, "commit-every", time.Millisecond); {
		case load.CommitEvery > bench.MaxCommitEvery:
			commitErr = cmdline.Usagef("--commit-every must be at most %s", units.FormatDuration(bench.MaxCommitEvery))
		case load.Acks != bench.AcksAll:
			commitErr = cmdline.Usagef("--commit-every needs --acks all")
		}
	}
	return load, cmp.Or(sizeErr, windowErr, writersErr, acksErr, lingerErr, commitErr, exclude(c, "sync", "window"))
}

func parseBenchPlan(c *cli.Context, recordSize int64) (bench.Plan, error) {
	if !c.IsSet("count") && !c.IsSet("bytes") && !c.IsSet("duration") {
		return bench.Plan{Records: defaultBenchBytes / recordSize, Duration: defaultBenchDuration}, nil
	}
	var plan bench.Plan
	var countErr, bytesErr, durationErr error
	plan.Records, countErr = number(c, "count", 1, math.MaxInt64, math.MaxInt64)
	if c.IsSet("bytes") {
		var bytes int64
		bytes, bytesErr = benchSize(c, "bytes", recordSize, 1<<50)
		plan.Records = min(plan.Records, bytes/recordSize)
	}
	if c.IsSet("duration") {
		plan.Duration, durationErr = duration(c, "duration", time.Millisecond)
	}
	return plan, cmp.Or(countErr, bytesErr, durationErr)
}

func benchSize(c *cli.Context, flag string, least, most int64) (int64, error) {
	n, err := units.ParseSize(c.String(flag))
	switch {
	case err != nil:
		return 0, cmdline.Usagef("--%s: %w", flag, err)
	case n < least || n > most:
		return 0, cmdline.Usagef("--%s takes a size from %s to %s, not %q", flag, units.FormatSize(least), units.FormatSize(most), c.String(flag))
	}
	return n, nil
}
