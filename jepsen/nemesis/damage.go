package nemesis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"highwater/internal/admin"
	"highwater/internal/types"
	"highwater/jepsen/direct"
	"highwater/jepsen/workload"
)

// restartAfter kills the fault's nodes, changes their disks, and starts them.
func (in *injection) restartAfter(ctx context.Context, change func(context.Context, types.NodeID) error) error {
	for _, step := range []func(context.Context, types.NodeID) error{in.Hosts.Kill, change, in.Hosts.Start} {
		if err := in.each(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// edit changes the files under a directory, and says how.
type edit func(dir string, random *rand.Rand) (detail string, err error)

// editor is Hosts.EditFiles or Hosts.EditLiveFiles.
type editor func(context.Context, types.NodeID, func(dir string) error) error

func (in *injection) editing(by editor, e edit) func(context.Context, types.NodeID) error {
	return func(ctx context.Context, id types.NodeID) error {
		return by(ctx, id, func(dir string) error {
			detail, err := e(dir, in.random)
			in.Detail = strings.TrimPrefix(in.Detail+"; "+detail, "; ")
			return err
		})
	}
}

func (in *injection) restartWith(ctx context.Context, e edit) error {
	return in.restartAfter(ctx, in.editing(in.Hosts.EditFiles, e))
}

// tearTails destroys nothing, so the node must come back by itself.
func (in *injection) tearTails(ctx context.Context) error {
	in.Nodes = aLeader(ctx, in)
	return in.restartWith(ctx, tearTails)
}

// chooseExpendable waits until every copy is sound, and picks a node that has replicas and is
// less than half of each of their partitions.
func (in *injection) chooseExpendable(ctx context.Context) error {
	if err := in.awaitWhole(ctx); err != nil {
		return err
	}
	ids := expendable(in.leaderFirst(ctx), in.placed)
	if len(ids) == 0 {
		return errors.New("each node holds a copy that cannot be spared")
	}
	in.Nodes, in.settle = ids[:1], in.forgetCopies
	return nil
}

func expendable(ids []types.NodeID, placed direct.Placement) []types.NodeID {
	return slices.DeleteFunc(ids, func(id types.NodeID) bool {
		held := placed.On(id)
		return len(held) == 0 || slices.ContainsFunc(held, func(name string) bool { return !canSpare(placed[name]) })
	})
}

// canSpare reports whether a majority is left without one of the replicas.
func canSpare(replicas []types.NodeID) bool { return len(replicas) >= 3 }

// forgetCopies lets the in-sync sets forget the copies that were destroyed.
func (in *injection) forgetCopies(ctx context.Context) error {
	return direct.Sleep(ctx, in.End+in.LagTime-in.Recorder.Now())
}

func (in *injection) wipe(ctx context.Context) error {
	if err := in.chooseExpendable(ctx); err != nil {
		return err
	}
	return in.restartAfter(ctx, in.Hosts.Wipe)
}

// damageNode lets a node run on harmed files of its own, if it will. No peer has those, so it is
// healed as an operator would: by a wipe.
func (in *injection) damageNode(ctx context.Context) error {
	if err := in.chooseExpendable(ctx); err != nil {
		return err
	}
	in.downs = true
	in.heal = func(ctx context.Context) error { return in.restartAfter(ctx, in.Hosts.Wipe) }
	return in.restartWith(ctx, []edit{flipBit(nodeFile), remove(nodeFile)}[in.random.IntN(2)])
}

// damageReplica harms a stopped node's replica. The node must go on running, and get it repaired.
func damageReplica(e edit) func(*injection, context.Context) error {
	return func(in *injection, ctx context.Context) error {
		if err := in.chooseExpendable(ctx); err != nil {
			return err
		}
		if err := in.restartWith(ctx, e); err != nil {
			return err
		}
		in.expose(ctx)
		return nil
	}
}

func (in *injection) flipLive(ctx context.Context) error {
	if err := in.chooseFlippable(ctx, 1); err != nil {
		return err
	}
	if err := in.each(ctx, in.editing(in.Hosts.EditLiveFiles, flipEntries(in.replicated()))); err != nil {
		return err
	}
	in.expose(ctx)
	return nil
}

// flipTwice harms a majority of some partitions' replicas, but only a minority of each entry's copies.
func (in *injection) flipTwice(ctx context.Context) error {
	if err := in.chooseFlippable(ctx, 2); err != nil {
		return err
	}
	if err := in.restartWith(ctx, flipEntries(in.replicated())); err != nil {
		return err
	}
	in.expose(ctx)
	return nil
}

// chooseFlippable waits until every copy is sound, and picks replicas of a partition that keeps
// everything and has sealed a segment. So some of the damage cannot go unless it is repaired.
func (in *injection) chooseFlippable(ctx context.Context, count int) error {
	if err := in.awaitWhole(ctx); err != nil {
		return err
	}
	p := in.Layout[slices.IndexFunc(in.Layout, func(p workload.Partition) bool { return canSpare(p.Replicas) })]
	in.Nodes = shuffled(in.random, in.placed[p.Name()])[:count]
	defer in.begin()
	return in.insist(ctx, "a log had not grown", func(ctx context.Context) error {
		status, err := in.topicAt(ctx, in.Nodes[0], p.Topic, direct.StatusPatience)
		if err == nil && slices.ContainsFunc(status.Partitions[p.ID].Replicas, func(r admin.ReplicaStatus) bool {
			return r.SizeBytes == nil || *r.SizeBytes < 2*workload.SegmentBytes
		}) {
			return fmt.Errorf("%s has not filled two segments", p.Name())
		}
		return err
	})
}

func (in *injection) replicated() []string {
	return slices.DeleteFunc(in.Layout.Names(), func(name string) bool { return !canSpare(in.placed[name]) })
}

// expose reads all that the harmed nodes will serve, until the fault ends. What neither that nor
// the background scrub has found by then is left to `cluster scrub`.
func (in *injection) expose(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	for _, id := range in.Nodes {
		readers.Go(func() { in.Sweep(ctx, id) })
	}
	in.settle = in.scrub
	in.heal = func(context.Context) error {
		stop()
		readers.Wait()
		return nil
	}
}

// scrub returns once a scrub has left no damage anywhere.
func (in *injection) scrub(ctx context.Context) error {
	args := admin.ScrubArgs{ID: rand.Uint64()}
	return in.insist(ctx, "a scrub had not repaired all damage", func(ctx context.Context) error {
		status, err := ask(ctx, in.Nemesis, admin.Scrub, args)
		if err != nil {
			return err
		}
		for _, node := range status.Nodes {
			if node.State != admin.ScrubDone {
				return fmt.Errorf("node %d is %s, with the findings %v", node.ID, node.State, node.Findings)
			}
			if i := slices.IndexFunc(node.Findings, func(f admin.Finding) bool { return f.Outcome == admin.Unrepaired }); i >= 0 {
				args.ID++ // a peer may have been starting still
				return fmt.Errorf("node %d found %v", node.ID, node.Findings[i])
			}
		}
		return nil
	})
}
