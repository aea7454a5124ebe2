package main

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/bench/system"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/cmdline"
)

// options are the command line, checked.
type options struct {
	rows    []row
	systems []string
	rounds  int
	scale   float64
	rate    float64
	pause   time.Duration
	warmUp  time.Duration

	dir, out         string
	node, natsServer string
	settings         []string
	kafkaBrokers     []string
	kafkaPids        []int
}

func flags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "rows", Usage: "run the rows `NAME,...`; bulk means all of bulk-*", DefaultText: "all"},
		&cli.StringFlag{Name: "systems", Usage: "run the systems `NAME,...`", DefaultText: "all"},
		&cli.IntFlag{Name: "rounds", Value: 3, Usage: "run everything `N` times"},
		&cli.Float64Flag{Name: "scale", Value: 1, Usage: "shrink bytes, times and the 3,000 partitions to a `FRACTION`"},
		&cli.Float64Flag{Name: "rate", Usage: "offer `N` records a second in the latency row", DefaultText: "half the slower of Highwater and Kafka in " + peakRow},
		&cli.DurationFlag{Name: "pause", Value: time.Second, Usage: "rest for `DURATION` after each run"},
		&cli.StringFlag{Name: "dir", Value: os.TempDir(), Usage: "keep each run's data, at most 2 GB, under `DIR`; Kafka's should be on the same disk"},
		&cli.StringFlag{Name: "out", Value: "bin/bench", Usage: "write bench.md, bench.json and bench.svg to `DIR`"},
		&cli.StringFlag{Name: "node", Value: "bin/highwater-node", Usage: "run Highwater from `PATH`"},
		&cli.StringSliceFlag{Name: "set", Usage: "give Highwater's nodes the setting `KEY=VALUE`"},
		&cli.StringFlag{Name: "nats-server", Value: "bin/tools/nats-server", Usage: "run JetStream from `PATH`"},
		&cli.StringFlag{Name: "kafka", Usage: "measure the three Apache Kafka brokers at `HOST:PORT,...`"},
		&cli.StringFlag{Name: "kafka-pids", Usage: "watch the CPU and memory of Kafka's processes `PID,PID,PID`"},
		&cli.DurationFlag{Name: "kafka-warm-up", Value: time.Minute, Usage: "first load Kafka for `DURATION`, unmeasured; 0 if its JVMs are warm"},
		&cli.StringFlag{Name: "cpu-profile", Usage: "write a profile of the load itself to `FILE`"},
	}
}

func rowNames() []string {
	var names []string
	for _, r := range table() {
		names = append(names, r.Name)
	}
	return names
}

func parseOptions(c *cli.Context) (options, error) {
	o := options{
		rounds: c.Int("rounds"), scale: c.Float64("scale"), rate: c.Float64("rate"),
		pause: c.Duration("pause"), warmUp: c.Duration("kafka-warm-up"),
		dir: c.String("dir"), out: c.String("out"),
		node: c.String("node"), natsServer: c.String("nats-server"), settings: c.StringSlice("set"),
	}
	names, rowsErr := choose("rows", c.String("rows"), rowNames(), true)
	for _, name := range names {
		o.rows = append(o.rows, tableRow(name))
	}
	var systemsErr error
	o.systems, systemsErr = choose("systems", c.String("systems"), allSystems, false)
	if err := cmp.Or(rowsErr, systemsErr, o.parseKafka(c.String("kafka"), c.String("kafka-pids"))); err != nil {
		return o, err
	}
	switch inScale, inRate := o.scale > 0 && o.scale <= 1, o.rate >= 0 && o.rate <= 1e9; {
	case c.NArg() > 0:
		return o, cmdline.Usagef("unexpected argument %q; name rows with --rows", c.Args().First())
	case o.rounds < 1:
		return o, cmdline.Usagef("--rounds must be at least 1")
	case !inScale:
		return o, cmdline.Usagef("--scale must be above 0 and at most 1, which keeps a run under 2 GB")
	case !inRate:
		return o, cmdline.Usagef("--rate must be from 1 to a billion")
	case o.pause < 0 || o.warmUp < 0:
		return o, cmdline.Usagef("--pause and --kafka-warm-up cannot be negative")
	}
	return o, nil
}

// choose returns those of all that a list names, in the order of all. With groups, "a" also names "a-b".
func choose(flag, list string, all []string, groups bool) ([]string, error) {
	if list == "" {
		return all, nil
	}
	chosen := map[string]bool{}
	for word := range strings.SplitSeq(list, ",") {
		found := false
		for _, name := range all {
			if name == word || groups && strings.HasPrefix(name, word+"-") {
				chosen[name], found = true, true
			}
		}
		if !found {
			return nil, cmdline.Usagef("--%s has no %q; choose from %s", flag, word, strings.Join(all, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !chosen[name] }), nil
}

func (o *options) parseKafka(brokers, pids string) (err error) {
	if brokers != "" {
		if o.kafkaBrokers, err = remote.ParseBrokers(brokers); err != nil {
			return cmdline.Usagef("--kafka: %w", err)
		}
	}
	if pids == "" {
		return nil
	}
	for word := range strings.SplitSeq(pids, ",") {
		pid, err := strconv.Atoi(word)
		if err != nil || pid < 1 {
			return cmdline.Usagef("--kafka-pids takes process ids with commas between them, not %q", pids)
		}
		o.kafkaPids = append(o.kafkaPids, pid)
	}
	if brokers == "" || len(o.kafkaPids) < system.Replicas {
		return cmdline.Usagef("--kafka-pids needs --kafka, and the processes of all %d brokers", system.Replicas)
	}
	return nil
}
