package nemesis

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"highwater/internal/admin"
	"highwater/internal/types"
	"highwater/jepsen/host"
)

// harmDisk has taken effect once the node has ended, or a replica of it has given up.
func harmDisk(harm func(host.Cluster, context.Context, types.NodeID) error) func(*injection, context.Context) error {
	return func(in *injection, ctx context.Context) error {
		in.Nodes, in.downs = aLeader(ctx, in), true
		id := in.Nodes[0]
		in.effect = func(ctx context.Context) error {
			replicas, _ := in.replicasAt(ctx, id)
			if slices.ContainsFunc(replicas, func(r admin.ReplicaStatus) bool { return r.ID == id && r.Problem != "" }) {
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
		return harm(in.Hosts, ctx, id)
	}
}

// restartAfter kills the fault's node, changes its disk, and starts it.
func (in *injection) restartAfter(ctx context.Context, change func(context.Context, types.NodeID) error) error {
	for _, step := range []func(context.Context, types.NodeID) error{in.Hosts.Kill, change, in.Hosts.Start} {
		if err := step(ctx, in.Nodes[0]); err != nil {
			return err
		}
	}
	return nil
}

// edit changes the files under a directory, and says how.
type edit func(dir string, random *rand.Rand) (detail string, err error)

func (in *injection) restartWith(ctx context.Context, e edit) error {
	return in.restartAfter(ctx, func(ctx context.Context, id types.NodeID) error {
		return in.Hosts.EditFiles(ctx, id, func(dir string) (err error) {
			in.Detail, err = e(dir, in.random)
			return err
		})
	})
}

// tearTails destroys nothing, so the node must come back by itself.
func (in *injection) tearTails(ctx context.Context) error {
	in.Nodes, in.heal = aLeader(ctx, in), healsByRestart
	return in.restartWith(ctx, tearTails)
}

// chooseExpendable waits until every copy is sound, and picks a node that holds no only copy.
func (in *injection) chooseExpendable(ctx context.Context) error {
	if err := in.awaitWhole(ctx); err != nil {
		return err
	}
	ids := in.leaderFirst(ctx)
	for _, p := range in.Layout {
		if len(p.Replicas) == 1 {
			ids = slices.DeleteFunc(ids, func(id types.NodeID) bool { return id == p.Replicas[0] })
		}
	}
	in.Nodes, in.destroys = ids[:1], true
	return nil
}

func (in *injection) wipe(ctx context.Context) error {
	if err := in.chooseExpendable(ctx); err != nil {
		return err
	}
	in.heal = healsByRestart
	return in.restartAfter(ctx, in.Hosts.Wipe)
}

// damage lets a node run on harmed files, if it will. It is healed as an operator would: by a wipe.
func damage(e edit) func(*injection, context.Context) error {
	return func(in *injection, ctx context.Context) error {
		if err := in.chooseExpendable(ctx); err != nil {
			return err
		}
		in.downs = true
		in.heal = func(ctx context.Context) error { return in.restartAfter(ctx, in.Hosts.Wipe) }
		if err := in.restartWith(ctx, e); err != nil {
			return err
		}
		const untilItLeads = 4 * time.Second // leadership moves back to first replicas
		in.Sweep(ctx, in.Nodes[0], in.scale(untilItLeads))
		return nil
	}
}
