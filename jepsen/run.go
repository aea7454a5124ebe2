package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/cmdline"
	"highwater/jepsen/check"
	"highwater/jepsen/direct"
	"highwater/jepsen/history"
	"highwater/jepsen/report"
	"highwater/jepsen/scratch"
)

// errFailed ends a command that has said what failed.
var errFailed = cli.Exit("", 1)

// withNode calls f with a copy of the program under test, so that building meanwhile cannot change
// what a restarted node runs.
func withNode(c *cli.Context, f func(b *bench, binary string) error) error {
	if c.NArg() > 0 {
		return cmdline.Usagef("%q is not a flag, and this command takes no argument", c.Args().First())
	}
	b, err := newBench(c)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(c.String("node"))
	if err != nil {
		return fmt.Errorf("%w; run `make build`, or name the program with --node", err)
	}
	dir, err := scratch.New()
	if err != nil {
		return err
	}
	binary := filepath.Join(dir.Path, "highwater-node")
	if err = os.WriteFile(binary, program, 0o700); err == nil {
		err = f(b, binary)
	}
	return errors.Join(err, dir.Remove())
}

func runOnce(c *cli.Context) error {
	return withNode(c, func(b *bench, binary string) error {
		r, err := b.run(c.Context, binary, c.String("faults"), b.firstSeed, c.App.Writer)
		if err != nil {
			return err
		}
		fmt.Fprintf(c.App.Writer, "\nreport:  %s\n", r.reportPath())
		return conclude(c.App.Writer, r.history, r.verdict, r.uses)
	})
}

func conclude(w io.Writer, h *history.History, verdict check.Verdict, uses check.Uses) error {
	var totals history.Totals
	totals.Add(h)
	report.Totals(w, totals, uses)
	if len(verdict) == 0 {
		fmt.Fprintf(w, "PASSED with seed %d: no anomaly\n", h.Seed)
		return nil
	}
	fmt.Fprintln(w)
	printVerdict(w, verdict)
	fmt.Fprintf(w, "FAILED with seed %d\n", h.Seed)
	return errFailed
}

// printVerdict escapes what a stored history or a node's message could do to a terminal.
func printVerdict(w io.Writer, verdict check.Verdict) {
	for _, line := range verdict.Lines() {
		fmt.Fprintln(w, cmdline.Printable(line))
	}
}

func runCampaign(c *cli.Context) error {
	total, err := readDuration(c, "total")
	if err != nil {
		return err
	}
	return withNode(c, func(b *bench, binary string) error {
		w := c.App.Writer
		fmt.Fprintf(w, "Runs of %v on %s hosts from seed %d on, until they add up to %v\n", b.duration, b.hosts, b.firstSeed, total)
		var totals history.Totals
		uses := check.Uses{}
		failed, err := b.campaign(c, binary, total, &totals, uses)
		if totals.Runs > 0 {
			fmt.Fprintln(w)
			report.Totals(w, totals, uses)
		}
		if len(failed) > 0 {
			fmt.Fprintf(w, "FAILED with seeds %v\n", failed)
			return errors.Join(err, errFailed)
		} else if err == nil {
			fmt.Fprintf(w, "PASSED with seeds %d to %d: no anomaly\n", b.firstSeed, b.firstSeed+uint64(totals.Runs)-1)
		}
		return err
	})
}

func (b *bench) campaign(c *cli.Context, binary string, total time.Duration, totals *history.Totals, uses check.Uses) (failed []uint64, err error) {
	const pause = 2 * time.Second // lets the kernel finish removing a run's hosts
	w := c.App.Writer
	for seed := b.firstSeed; totals.Load < total; seed++ {
		r, err := b.run(c.Context, binary, c.String("faults"), seed, io.Discard)
		if err != nil {
			return failed, err
		}
		totals.Add(r.history)
		uses.Add(r.uses)
		fmt.Fprintf(w, "seed %d, %d nodes: %d anomalies. So far %.1f minutes, %d records, %d faults, %d power losses, %d of all nodes\n",
			seed, r.history.Nodes, len(r.verdict), totals.Load.Minutes(), totals.Ops[history.Send][history.OK],
			history.Sum(totals.Faults), totals.PowerLosses, totals.Blackouts)
		if len(r.verdict) == 0 {
			err = os.RemoveAll(r.dir)
		} else {
			printVerdict(w, r.verdict)
			fmt.Fprintf(w, "report: %s\n", r.reportPath())
			if failed = append(failed, seed); !c.Bool("keep-going") {
				break
			}
		}
		if err := errors.Join(err, direct.Sleep(c.Context, pause)); err != nil {
			return failed, err
		}
	}
	return failed, nil
}

func checkStored(c *cli.Context) error {
	if c.NArg() != 1 {
		return cmdline.Usagef("name one file, a run's %s", historyName)
	}
	file, err := os.Open(c.Args().First())
	if err != nil {
		return err
	}
	defer file.Close()
	h, err := history.Read(file)
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	verdict, uses := check.History(h)
	if path := c.String("report"); path != "" {
		if err := writeFile(path, func(w io.Writer) error { return report.HTML(w, h, verdict, uses) }); err != nil {
			return err
		}
	}
	return conclude(c.App.Writer, h, verdict, uses)
}
