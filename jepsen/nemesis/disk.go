package nemesis

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"highwater/internal/admin"
	"highwater/internal/types"
	"highwater/internal/units"
)

// FreeSpaceFloor is the nodes' log.disk.min.free.bytes.
const FreeSpaceFloor = 8 * units.MiB

// fullLine is what a node logs when it finds itself below the floor.
var fullLine = regexp.MustCompile("the disk is nearly full")

// fillDisk has taken effect once the nodes have noticed. They must recover with no restart, except
// that with no space at all a vote may fail before the reserve is freed, which ends a node.
func fillDisk(choose victims) func(*injection, context.Context) error {
	return func(in *injection, ctx context.Context) error {
		leave := []int64{0, FreeSpaceFloor / 4, FreeSpaceFloor * 3 / 4}[in.random.IntN(3)]
		before, err := in.countLines(ctx, fullLine)
		if err != nil {
			return err
		}
		in.Nodes, in.downs, in.Detail = choose(ctx, in), leave == 0, fmt.Sprintf("leaving %d bytes", leave)
		in.effect = func(ctx context.Context) error {
			if now, err := in.countLines(ctx, fullLine); err != nil || now < before+len(in.Nodes) {
				return errNoEffect
			}
			return nil
		}
		in.heal = func(ctx context.Context) error { return in.each(ctx, in.Hosts.HealDisk) }
		return in.each(ctx, func(ctx context.Context, id types.NodeID) error { return in.Hosts.FillDisk(ctx, id, leave) })
	}
}

// failDisk has taken effect once the node has ended, or a replica of it has given up.
func (in *injection) failDisk(ctx context.Context) error {
	in.Nodes, in.downs = aLeader(ctx, in), true
	id := in.Nodes[0]
	in.effect = func(ctx context.Context) error {
		if slices.ContainsFunc(in.replicasAt(ctx, id), func(r admin.ReplicaStatus) bool { return r.ID == id && r.Problem != "" }) {
			return nil
		}
		if running, err := in.Hosts.Running(ctx, id); err != nil || running {
			return errNoEffect
		}
		return nil
	}
	in.heal = func(ctx context.Context) error {
		if err := in.Hosts.Kill(ctx, id); err != nil {
			return err
		}
		return in.Hosts.HealDisk(ctx, id)
	}
	return in.Hosts.FailDisk(ctx, id)
}
