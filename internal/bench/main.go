package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/bench/report"
	"highwater/internal/cmdline"
)

func main() { os.Exit(cmdline.Main(app(), os.Args)) }

func app() *cli.App {
	return &cli.App{
		Name:                      "bench",
		Usage:                     "Highwater's benchmark",
		DisableSliceFlagSeparator: true,
		Commands: []*cli.Command{{
			Name:      "run",
			Usage:     "Measure Highwater against its targets, beside JetStream, Kafka and the bare disk",
			UsageText: "make bench BENCHFLAGS='FLAGS'",
			Description: "It exits 1 if a run fails or reads back something else than it wrote, but not for a missed target.\n\n" +
				"Rows: " + strings.Join(rowNames(), ", ") + "\n" +
				"Systems: " + strings.Join(allSystems, ", ") + "\n\n" +
				"Examples:\n" +
				"  make bench BENCHFLAGS='--rows bulk-1 --systems highwater,disk --rounds 1'\n" +
				"  make bench BENCHFLAGS='--kafka 127.0.0.1:19092 --kafka-pids 4101,4102,4103'",
			Flags:  flags(),
			Action: run,
		}},
	}
}

func run(c *cli.Context) (err error) {
	o, err := parseOptions(c)
	if err != nil {
		return err
	}
	s := &suite{options: o, progress: c.App.ErrWriter}
	if err := cmp.Or(os.MkdirAll(o.dir, 0o755), os.MkdirAll(o.out, 0o755), s.survey(c.Context)); err != nil {
		return err
	}
	if !slices.ContainsFunc(o.rows, func(r row) bool { return slices.ContainsFunc(r.Systems, s.has) }) {
		return errors.New("none of these rows runs on any of these systems that is at hand; check --rows, --systems and --kafka")
	}
	if path := c.String("cpu-profile"); path != "" {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	conditions := s.conditions(c.Context)
	// What was measured before an interruption is still reported.
	if err = s.run(c.Context); len(s.runs) == 0 {
		return err
	} else if err != nil {
		conditions = append(conditions, "**Interrupted**: some figures have fewer rounds, or none.")
	}
	var workloads []report.Workload
	for _, r := range o.rows {
		workloads = append(workloads, r.Workload)
	}
	outcome := report.New(workloads, s.runs)
	outcome.Conditions, outcome.Absent = conditions, s.absent
	fmt.Fprint(c.App.Writer, outcome.Markdown())
	if slices.ContainsFunc(s.runs, func(run report.Run) bool { return run.Error != "" }) {
		err = errors.Join(err, errors.New("some runs failed; see the end of the report"))
	}
	return errors.Join(err, save(outcome, o.out))
}

func save(r *report.Report, dir string) error {
	asJSON, err := r.JSON()
	for name, content := range map[string][]byte{"bench.json": asJSON, "bench.md": []byte(r.Markdown()), "bench.svg": []byte(r.SVG())} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return err
}

func (s *suite) conditions(ctx context.Context) []string {
	all := []string{
		fmt.Sprintf("Three replicas and `acks=all`. The nodes and the load share %d cores (%s/%s) and one disk. Rounds: %d.",
			runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, s.rounds),
		"`kafka-fsync` has `flush.messages=1`, and `jetstream-fsync` has `sync_interval: always`. `disk` only appends and fdatasyncs.",
	}
	for _, program := range []string{s.node, s.natsServer} {
		if version, err := exec.CommandContext(ctx, program, "--version").Output(); err == nil {
			all = append(all, strings.TrimSpace(string(version)))
		}
	}
	if len(s.settings) > 0 {
		all = append(all, "Highwater has `"+strings.Join(s.settings, "`, `")+"`.")
	}
	if s.rate > 0 {
		all = append(all, "The latency row has the rate given by --rate.")
	}
	if s.scale != 1 {
		all = append(all, fmt.Sprintf("**At scale %g**: the workloads are smaller than their titles say, so the verdicts do not count.", s.scale))
	}
	return all
}
