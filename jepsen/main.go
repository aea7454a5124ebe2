package main

import (
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/cmdline"
	"highwater/jepsen/nemesis"
	"highwater/jepsen/processor"
)

func main() { os.Exit(cmdline.Main(newApp(), os.Args)) }

func newApp() *cli.App {
	return &cli.App{
		Name:  "jepsen",
		Usage: "Check that Highwater keeps its promises under faults",
		Commands: []*cli.Command{
			{
				Name: "run", Usage: "Make one run, and write its history and report",
				Flags:  append(benchFlags(), nodeFlag(), faultsFlag(), cleanupFlag(), workloadFlag(), durationFlag(3*time.Minute)),
				Action: runOnce,
			},
			{
				Name: "campaign", Usage: "Make runs with consecutive seeds, and keep only those that fail",
				Flags: append(benchFlags(), nodeFlag(), faultsFlag(), cleanupFlag(), workloadFlag(), durationFlag(2*time.Minute),
					&cli.StringFlag{Name: "total", Value: "60m", Usage: "stop once the runs add up to this `TIME` under load"},
					&cli.BoolFlag{Name: "keep-going", Usage: "go on after a run has failed"}),
				Action: runCampaign,
			},
			{
				Name: "mutants", Usage: "Build nodes with deliberate bugs, and require that each is caught", ArgsUsage: "[NAME...]",
				Flags:  append(benchFlags(), durationFlag(20*time.Second)),
				Action: runMutants,
			},
			{
				Name: "check", Usage: "Check a stored history again", ArgsUsage: "FILE",
				Flags:  []cli.Flag{&cli.StringFlag{Name: "report", Usage: "write the HTML report to this `FILE`"}},
				Action: checkStored,
			},
			{Name: "faults", Usage: "List the faults", Action: listFaults},
			{
				Name: processor.Command, Hidden: true,
				Action: func(c *cli.Context) error { return processor.Run(c.Context, os.Stdin, c.App.Writer, c.App.ErrWriter) },
			},
		},
	}
}

func benchFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "hosts", Value: "auto", Usage: "the `KIND` of host: local, netns, vagrant, or auto for netns where it works and else local"},
		&cli.IntFlag{Name: "nodes", DefaultText: "5 for an odd seed, 3 for an even one", Usage: "the `COUNT` of nodes, 3 or 5; Vagrant has those that are up"},
		&cli.Uint64Flag{Name: "seed", DefaultText: "random", Usage: "the `NUMBER` from which faults are drawn"},
		&cli.IntFlag{Name: "rate", Value: 1500, Usage: "the `RECORDS` a second that producers try to send"},
		&cli.Float64Flag{Name: "time-scale", DefaultText: "1, or 4 if emulated", Usage: "the `FACTOR` by which time-outs are stretched and the load is slowed, for slow or busy hosts"},
		&cli.BoolFlag{Name: "tls", Usage: "put TLS on all ports of local or netns hosts"},
		&cli.StringFlag{Name: "out", Value: "bin/runs", Usage: "the `DIR` in which each run gets a directory"},
	}
}

func nodeFlag() cli.Flag {
	return &cli.StringFlag{Name: "node", Value: "bin/highwater-node", Usage: "the `FILE` of the program under test"}
}

func faultsFlag() cli.Flag {
	return &cli.StringFlag{Name: "faults", Value: "all", Usage: "a `LIST` of faults and families with commas, or all, or none"}
}

func cleanupFlag() cli.Flag {
	return &cli.StringFlag{Name: "cleanup", Value: "all", Usage: "the `KIND` of topics besides those that keep everything: retention, compaction, all or none"}
}

func workloadFlag() cli.Flag {
	return &cli.StringFlag{Name: "workload", Value: "transactions", Usage: "the `KIND` of load: plain, or transactions to add processors that consume, transform and produce"}
}

func durationFlag(initial time.Duration) cli.Flag {
	return &cli.StringFlag{Name: "duration", Value: initial.String(), Usage: "for how much `TIME` a run injects faults"}
}

func listFaults(c *cli.Context) error {
	table := tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FAULT\tFAMILY\tWHAT HAPPENS")
	for _, f := range nemesis.Catalog {
		fmt.Fprintf(table, "%s\t%s\t%s\n", f.Name, f.Family, f.Doc)
	}
	return table.Flush()
}
