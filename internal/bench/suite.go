package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"highwater/internal/bench/report"
	"highwater/internal/bench/system"
	"highwater/internal/notify"
)

// suite runs rows on systems. Only one system has work at a time: Highwater and JetStream are
// started for each run, and Kafka has no topic between its own.
type suite struct {
	options
	progress io.Writer
	absent   map[string]string // why a system is not run
	runs     []report.Run
}

func (s *suite) has(name string) bool {
	return slices.Contains(s.systems, name) && s.absent[name] == ""
}

// survey finds out which peers are missing. One that was named but is of no use is an error.
func (s *suite) survey(ctx context.Context) error {
	s.absent = map[string]string{}
	if _, err := os.Stat(s.natsServer); err != nil {
		reason := fmt.Sprintf("there is no %s", s.natsServer)
		s.absent[jetStream], s.absent[jetStreamFsync] = reason, reason
	}
	if len(s.kafkaBrokers) == 0 {
		const reason = "--kafka gave no address"
		s.absent[kafka], s.absent[kafkaFsync] = reason, reason
	}
	if _, err := os.Stat(s.node); err != nil && s.has(highwater) {
		return fmt.Errorf("there is no %s; run `make build`, or give --node", s.node)
	}
	if s.has(kafka) || s.has(kafkaFsync) {
		if err := system.UseKafka(s.kafkaBrokers, s.kafkaPids, false).Inspect(ctx); err != nil {
			return fmt.Errorf("cannot measure the Kafka at %s: %w", strings.Join(s.kafkaBrokers, ","), err)
		}
	}
	return nil
}

// run stops early only when ctx ends. A run that fails is noted, and the others go on.
func (s *suite) run(ctx context.Context) error {
	if err := s.warmKafka(ctx); err != nil {
		return fmt.Errorf("warming Kafka up: %w", err)
	}
	for round := 1; round <= s.rounds; round++ {
		for _, r := range s.rows {
			if r.Name == relayRow && s.rate == 0 {
				s.measureRow(ctx, tableRow(peakRow), r.Systems, round)
			}
			if r.baseline != "" {
				s.measureRow(ctx, tableRow(r.baseline), r.Systems, round)
			}
			s.measureRow(ctx, r, r.Systems, round)
		}
	}
	return ctx.Err()
}

func tableRow(name string) row {
	rows := table()
	return rows[slices.IndexFunc(rows, func(r row) bool { return r.Name == name })]
}

// warmKafka has the JVM compile its hot paths, with each kind of workload that it is about to get.
func (s *suite) warmKafka(ctx context.Context) error {
	var rows []row
	for _, r := range s.rows {
		if slices.ContainsFunc(r.Systems, func(name string) bool { return strings.HasPrefix(name, kafka) && s.has(name) }) {
			rows = append(rows, r)
		}
	}
	if len(rows) == 0 || s.warmUp == 0 {
		return nil
	}
	fmt.Fprintf(s.progress, "Warming Kafka up for %s\n", s.warmUp)
	// Many small requests come first: the compiler counts calls, not bytes.
	rows = append([]row{tableRow("wait-64")}, rows...)
	for i, start := 0, time.Now(); time.Since(start) < s.warmUp; i++ {
		const peak = 50_000
		if _, err := s.measure(ctx, rows[i%len(rows)], kafka, 0, peak); err != nil {
			return err
		}
	}
	return nil
}

// measureRow skips what this round has measured already. Each round another system goes first.
func (s *suite) measureRow(ctx context.Context, r row, systems []string, round int) {
	systems = slices.DeleteFunc(slices.Clone(systems), func(name string) bool { return !s.has(name) })
	for i := range systems {
		run := report.Run{Row: r.Name, System: systems[(i+round-1)%len(systems)], Round: round}
		if slices.ContainsFunc(s.runs, func(old report.Run) bool { return old.Row == run.Row && old.System == run.System && old.Round == round }) {
			continue
		}
		start := time.Now()
		figures, err := s.measure(ctx, r, run.System, round, s.slowerPeak(round))
		if ctx.Err() != nil {
			return
		}
		var outcome []string
		if err != nil {
			run.Error, outcome = err.Error(), []string{"FAILED: " + err.Error()}
		} else {
			run.Figures = figures
		}
		for _, metric := range r.Metrics {
			if value, measured := run.Figures[metric]; measured {
				outcome = append(outcome, report.Number(value)+" "+string(metric))
			}
		}
		fmt.Fprintf(s.progress, "%d/%d %-9s %-15s %3.0fs  %s\n", round, s.rounds, r.Name, run.System, time.Since(start).Seconds(), strings.Join(outcome, "; "))
		s.runs = append(s.runs, run)
	}
}

// slowerPeak returns the lower of Highwater's and Kafka's records a second in a round, or 0.
func (s *suite) slowerPeak(round int) float64 {
	if s.rate > 0 {
		return 2 * s.rate
	}
	var peaks []float64
	for _, run := range s.runs {
		if run.Row == peakRow && run.Round == round && (run.System == highwater || run.System == kafka) {
			peaks = append(peaks, run.Figures[recordsPerSecond])
		}
	}
	if peaks == nil {
		return 0
	}
	return slices.Min(peaks)
}

// measure does one run, and leaves the machine as it was.
func (s *suite) measure(ctx context.Context, r row, name string, round int, peak float64) (_ report.Figures, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(s.dir, "highwater-bench-")
	if err != nil {
		return nil, err
	}
	defer func() {
		err = errors.Join(err, os.RemoveAll(dir))
		// Kafka deletes in the background. A flush before that would write out what is about to go.
		notify.Sleep(ctx, s.pause)
		err = errors.Join(err, system.Flush(s.dir))
	}()
	t := &trial{ctx: ctx, system: name, round: round, scale: s.scale, dir: dir, peak: peak, figures: report.Figures{}}
	if name == disk {
		return t.figures, r.onDisk(t)
	}
	start := time.Now()
	if t.cluster, err = s.start(ctx, r, name, dir); err != nil {
		return nil, err
	}
	t.started = time.Since(start)
	err = r.run(t)
	t.disconnect()
	return t.figures, errors.Join(err, t.cluster.Close())
}

func (s *suite) start(ctx context.Context, r row, name, dir string) (system.Cluster, error) {
	switch name {
	case highwater:
		return system.StartHighwater(ctx, s.node, dir, s.settings, r.tls)
	case jetStream, jetStreamFsync:
		return system.StartJetStream(ctx, s.natsServer, dir, name == jetStreamFsync)
	}
	return system.UseKafka(s.kafkaBrokers, s.kafkaPids, name == kafkaFsync), nil
}
