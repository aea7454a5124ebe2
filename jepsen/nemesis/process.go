package nemesis

import (
	"context"
	"fmt"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/direct"
)

func kill(choose victims) func(*injection, context.Context) error {
	return func(in *injection, ctx context.Context) error {
		in.Nodes, in.downs, in.effect = choose(ctx, in), true, in.silent
		return in.each(ctx, in.Hosts.Kill)
	}
}

func (in *injection) stop(ctx context.Context) error {
	in.Nodes, in.downs, in.effect = aLeader(ctx, in), true, in.silent
	ctx, cancel := context.WithTimeout(ctx, in.scale(time.Minute))
	defer cancel()
	return in.each(ctx, in.Hosts.Stop)
}

func pause(choose victims) func(*injection, context.Context) error {
	return func(in *injection, ctx context.Context) error {
		in.Nodes, in.effect = choose(ctx, in), in.silent
		in.heal = func(ctx context.Context) error { return in.each(ctx, in.Hosts.Resume) }
		return in.each(ctx, in.Hosts.Pause)
	}
}

func powerOff(choose victims) func(*injection, context.Context) error {
	return func(in *injection, ctx context.Context) error {
		in.Nodes, in.downs, in.effect = choose(ctx, in), true, in.silent
		in.heal = func(ctx context.Context) error { return in.Hosts.PowerOn(ctx, in.Nodes) }
		return in.Hosts.PowerOff(ctx, in.Nodes)
	}
}

// silent returns nil if none of the fault's nodes answers.
func (in *injection) silent(ctx context.Context) error {
	return in.each(ctx, func(ctx context.Context, id types.NodeID) error {
		conn := direct.To(in.Hosts, id, 300*time.Millisecond)
		defer conn.Close()
		if _, err := conn.Cluster(ctx); err == nil {
			return errNoEffect
		}
		return nil
	})
}

// shiftClock relies on the hosts' word, since a node tells its time to nobody.
func (in *injection) shiftClock(ctx context.Context) error {
	in.Nodes = aLeader(ctx, in)
	offset := between(in.random, 10*time.Second, time.Hour).Round(time.Second)
	if in.random.IntN(2) == 0 {
		offset = -offset
	}
	in.Detail, in.Shift = fmt.Sprint("by ", offset), offset
	in.heal = func(ctx context.Context) error { return in.Hosts.ShiftClock(ctx, in.Nodes[0], 0) }
	return in.Hosts.ShiftClock(ctx, in.Nodes[0], offset)
}
