package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/cmdline"
	"highwater/internal/units"
	"highwater/jepsen/check"
	"highwater/jepsen/history"
	"highwater/jepsen/host"
	"highwater/jepsen/host/local"
	"highwater/jepsen/host/netns"
	"highwater/jepsen/host/vagrant"
	"highwater/jepsen/nemesis"
	"highwater/jepsen/report"
	"highwater/jepsen/trial"
	"highwater/jepsen/workload"
)

// A history is held in memory, and so are the disks of netns hosts.
const (
	maxRecords = 5_000_000
	maxRate    = 50_000
)

// bench holds what the runs of one command share.
type bench struct {
	hosts     string
	nodes     int // 0 lets the seed choose
	firstSeed uint64
	rate      int
	cleanup   workload.Cleanup
	// transactions adds processors to the clients.
	transactions bool
	tls          bool
	timeScale    float64
	duration     time.Duration
	out          string
}

func readDuration(c *cli.Context, flag string) (time.Duration, error) {
	d, err := units.ParseDuration(c.String(flag))
	if err != nil || d < time.Second {
		return 0, cmdline.Usagef("--%s %q is not a time of at least a second, such as 90s or 3m", flag, c.String(flag))
	}
	return d, nil
}

func newBench(c *cli.Context) (b *bench, err error) {
	b = &bench{hosts: c.String("hosts"), nodes: c.Int("nodes"), firstSeed: c.Uint64("seed"), rate: c.Int("rate"), timeScale: c.Float64("time-scale"), out: c.String("out")}
	if !c.IsSet("seed") {
		b.firstSeed = rand.Uint64N(1_000_000)
	}
	if b.duration, err = readDuration(c, "duration"); err != nil {
		return nil, err
	}
	if b.cleanup, err = workload.ParseCleanup(cmp.Or(c.String("cleanup"), "none")); err != nil {
		return nil, cmdline.Usagef("%v", err)
	}
	b.transactions, b.tls = c.String("workload") == "transactions", c.Bool("tls")
	switch {
	case b.tls && b.hosts == "vagrant":
		return nil, cmdline.Usagef("--tls needs local or netns hosts")
	case c.IsSet("workload") && !b.transactions && c.String("workload") != "plain":
		return nil, cmdline.Usagef("%q is not a workload; use plain or transactions", c.String("workload"))
	case c.IsSet("nodes") && b.nodes != 3 && b.nodes != 5:
		return nil, cmdline.Usagef("--nodes must be 3 or 5")
	case b.rate < 100 || b.rate > maxRate:
		return nil, cmdline.Usagef("--rate must be from 100 to %d", maxRate)
	case b.records() > maxRecords:
		return nil, cmdline.Usagef("one run holds at most %d records; lower --duration or --rate, or use `jepsen campaign`", maxRecords)
	case c.IsSet("time-scale") && !(b.timeScale >= 1 && b.timeScale <= 100):
		return nil, cmdline.Usagef("--time-scale must be from 1 to 100")
	}
	switch b.hosts {
	case "auto":
		b.hosts = "netns"
		if err := netns.Check(); err != nil {
			b.hosts = "local"
			fmt.Fprintf(c.App.Writer, "Using local processes, without network, disk or power faults: %v.\n", err)
		}
	case "netns":
		return b, netns.Check()
	case "local", "vagrant":
	default:
		return nil, cmdline.Usagef("%q is not a kind of host; use local, netns, vagrant or auto", b.hosts)
	}
	return b, nil
}

// records estimates a run's records, with the probers' own.
func (b *bench) records() float64 { return b.duration.Seconds() * float64(b.rate+100) }

func (b *bench) open(ctx context.Context, seed uint64) (host.Cluster, error) {
	nodes := b.nodes
	if nodes == 0 {
		nodes = 3 + 2*int(seed%2)
	}
	switch b.hosts {
	case "netns":
		return netns.Open(netns.Options{Nodes: nodes, TimeScale: b.timeScale, DiskBytes: 48*units.MiB + nemesis.FreeSpaceFloor + int64(b.duration.Seconds())*384*units.KiB + int64(b.records())*64})
	case "vagrant":
		return vagrant.Open(ctx, vagrant.Options{Dir: ".", TimeScale: b.timeScale})
	default:
		return local.Open(nodes, b.timeScale)
	}
}

// result is a run that was judged.
type result struct {
	dir     string
	history *history.History
	verdict check.Verdict
	uses    check.Uses
}

// run makes one run on fresh hosts, and stores it. The nodes' data is kept only if it fails.
func (b *bench) run(ctx context.Context, binary, faults string, seed uint64, log io.Writer) (r result, err error) {
	t := trial.Trial{Binary: binary, Seed: seed, Duration: b.duration, Cleanup: b.cleanup, Transactions: b.transactions, Rate: b.rate, Log: log}
	if t.Hosts, err = b.open(ctx, seed); err == nil && b.tls {
		t.Hosts, err = addTLS(t.Hosts)
	}
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, t.Hosts.Close()) }()
	info := t.Hosts.Info()
	nodes := len(info.Founders())
	if nodes != 3 && nodes != 5 {
		return r, fmt.Errorf("a run needs 3 or 5 nodes, and there are %d", nodes)
	}
	if t.Faults, err = nemesis.Select(faults, info.Can); err != nil {
		return r, cmdline.Usagef("%v", err)
	}
	if t.Dir, err = b.makeDir(fmt.Sprintf("%s-seed-%d-", time.Now().Format("20060102-150405"), seed)); err != nil {
		return r, err
	}
	fmt.Fprintf(log, "Seed %d: %d nodes on %s hosts, for %v, with the faults: %s\n", seed, nodes, info.Kind, b.duration, faults)
	r.dir = t.Dir
	if r.history, err = t.Run(ctx); ctx.Err() != nil {
		return r, errors.Join(ctx.Err(), os.RemoveAll(t.Dir))
	} else if err != nil {
		return r, err
	}
	if err := writeFile(filepath.Join(r.dir, historyName), func(w io.Writer) error { return history.Write(w, r.history) }); err != nil {
		return r, err
	}
	if r.verdict, r.uses = check.History(r.history); len(r.verdict) > 0 {
		if err := t.SaveData(ctx); err != nil {
			fmt.Fprintf(log, "Not all of the nodes' data could be kept: %v\n", err)
		}
	}
	return r, writeFile(r.reportPath(), func(w io.Writer) error { return report.HTML(w, r.history, r.verdict, r.uses) })
}

const historyName = "history.jsonl.gz"

func (r result) reportPath() string { return filepath.Join(r.dir, "report.html") }

func (b *bench) makeDir(prefix string) (string, error) {
	if err := os.MkdirAll(b.out, 0o755); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(b.out, prefix)
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755) // a run by root is read by its user
}

func writeFile(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}
