package nemesis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/direct"
	"highwater/jepsen/history"
	"highwater/jepsen/workload"
)

// Nemesis harms a cluster while the workload runs.
type Nemesis struct {
	*workload.Workload
	Setup  history.Setup
	Faults []*Fault
	// LagTime is the nodes' replica.lag.time.max.ms.
	LagTime time.Duration
	// Log gets a line for each fault.
	Log io.Writer
}

// errUnwell ends the faults early: the cluster has not recovered, and the history says so.
var errUnwell = errors.New("the cluster has not recovered")

// Run injects faults for the duration, heals the last, and waits for all clients to get on again.
// Its errors are the harness's own. What the cluster does wrong goes into the history.
func (n *Nemesis) Run(ctx context.Context) error {
	if err := n.run(ctx); !errors.Is(err, errUnwell) {
		return err
	}
	return nil
}

func (n *Nemesis) run(ctx context.Context) error {
	end := n.Recorder.Now() + n.Setup.Duration
	if len(n.Faults) == 0 {
		return n.calm(ctx, everyone, n.Setup.Duration)
	}
	if err := n.calm(ctx, everyone, 0); err != nil {
		return err
	}
	for plan := newPlan(n.Setup.Seed, n.Faults); ; {
		e := plan.next()
		if err := n.play(ctx, e); err != nil {
			return err
		}
		awaited := partitions
		switch {
		case n.Recorder.Now() >= end:
			return n.calm(ctx, everyone, n.scale(time.Second))
		case e.hurried:
			awaited = nobody
		case plan.dealt%5 == 0:
			awaited = everyone
		}
		if err := n.calm(ctx, awaited, n.scale(e.rest)); err != nil {
			return err
		}
	}
}

func (n *Nemesis) scale(d time.Duration) time.Duration { return n.Hosts.Info().Scale(d) }

// play injects an episode's faults one after the other, and heals them in the reverse order.
func (n *Nemesis) play(ctx context.Context, e episode) error {
	var injected []*injection
	var downed []types.NodeID
	for i, f := range e.faults {
		in := &injection{Nemesis: n, random: rand.New(rand.NewPCG(e.seed, uint64(i)))}
		in.Fault = history.Fault{Name: f.Name, Family: f.Family}
		in.begin()
		if err := f.inject(in, ctx); err != nil {
			return fmt.Errorf("inject %s: %w", f.Name, err)
		}
		injected = append(injected, in)
		in.Effective = in.effect == nil || direct.Await(ctx, n.scale(effectTime), func() error { return in.effect(ctx) }) == nil
		if in.downs {
			downed = append(downed, in.Nodes...)
		}
		fmt.Fprintf(n.Log, "%7.1fs  %s\n", in.Start.Seconds(), in.describe())
	}
	if err := direct.Sleep(ctx, injected[len(injected)-1].Start+n.scale(e.hold)-n.Recorder.Now()); err != nil {
		return err
	}
	unwell := n.requireRunning(ctx, downed)
	for _, in := range slices.Backward(injected) {
		if err := in.heal(ctx); err != nil {
			return fmt.Errorf("heal %s: %w", in.Name, err)
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(downed))) {
		if err := n.Hosts.Start(ctx, id); err != nil {
			return err
		}
	}
	n.Recorder.Update(func(h *history.History) {
		for _, in := range injected {
			in.End = n.Recorder.Now()
			h.Faults = append(h.Faults, in.Fault)
		}
	})
	if unwell == nil && injected[0].destroys {
		return n.awaitRebuilt(ctx)
	}
	return unwell
}

// whom is who must get on before a calm ends.
type whom int

const (
	nobody whom = iota
	partitions
	everyone
)

// calm waits for progress, and then rests.
func (n *Nemesis) calm(ctx context.Context, awaited whom, rest time.Duration) error {
	start := n.Recorder.Now()
	defer n.Recorder.Update(func(h *history.History) {
		h.Calms = append(h.Calms, history.Span{Start: start, End: n.Recorder.Now()})
	})
	await := func(names []string, limit time.Duration) error {
		return direct.Await(ctx, start+limit-n.Recorder.Now(), func() error {
			if !n.Recorder.Progressed(names, start) {
				return errUnwell
			}
			return nil
		})
	}
	var err error
	if awaited >= partitions {
		err = await(n.Setup.Partitions, n.Setup.PartitionLimit)
	}
	if awaited == everyone && err == nil {
		err = await(n.Setup.Groups, n.Setup.GroupLimit)
	}
	if err == nil {
		err = direct.Sleep(ctx, rest)
	}
	if running := n.requireRunning(ctx, nil); running != nil {
		return running
	}
	return err
}

// requireRunning records a crash for each node that has ended though no fault excuses it.
func (n *Nemesis) requireRunning(ctx context.Context, excused []types.NodeID) (unwell error) {
	for _, id := range n.Hosts.Info().IDs() {
		if slices.Contains(excused, id) {
			continue
		}
		if running, err := n.Hosts.Running(ctx, id); err != nil {
			return err
		} else if !running {
			n.Recorder.Incident(history.Crashed, fmt.Sprintf("node %d had ended by itself; see its log", id))
			unwell = errUnwell
		}
	}
	return unwell
}

// awaitRebuilt first lets the in-sync sets forget the copy that was destroyed.
func (n *Nemesis) awaitRebuilt(ctx context.Context) error {
	if err := n.calm(ctx, partitions, n.LagTime); err != nil {
		return err
	}
	return n.awaitWhole(ctx)
}

func (n *Nemesis) awaitWhole(ctx context.Context) error {
	err := direct.AwaitWhole(ctx, n.Hosts, n.Layout.Topics())
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	n.Recorder.Incident(history.NotRecovered, "the healed cluster had not become whole: "+err.Error())
	return errUnwell
}
