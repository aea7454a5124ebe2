package nemesis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"highwater/internal/admin"
	"highwater/internal/types"
	"highwater/jepsen/host"
)

// request is something that an operator asks for, or waits for. It is harmless to repeat.
type request func(context.Context) error

// operate makes the requests one after the other, so that the episode's next fault meets what they
// have set off. Those that an earlier fault holds up are made after the healing. Then comes the rest,
// which waits by itself.
func (in *injection) operate(requests []request, rest func(context.Context) error) {
	proceed := func(ctx context.Context) error {
		for ; len(requests) > 0; requests = requests[1:] {
			if err := requests[0](ctx); err != nil {
				return err
			}
		}
		return nil
	}
	in.effect = proceed
	in.settle = func(ctx context.Context) error {
		if err := in.insist(ctx, in.Name+" had not been accepted", proceed); err != nil {
			return err
		}
		in.Effective = true
		if rest == nil {
			return nil
		}
		return rest(ctx)
	}
}

func calling[Args, Result any](n *Nemesis, call admin.Call[Args, Result], args Args) request {
	return func(ctx context.Context) error {
		_, err := ask(ctx, n, call, args)
		return err
	}
}

// nodeOn returns the id of a host's present node.
func (n *Nemesis) nodeOn(id types.NodeID) types.NodeID { return cmp.Or(n.successors[id], id) }

// awaitNode waits for a member to show the node on a host as it is wanted. That may be as absent.
func (n *Nemesis) awaitNode(id types.NodeID, wanted func(admin.NodeStatus) bool) request {
	return func(ctx context.Context) error {
		conn := n.anyMember()
		defer conn.Close()
		cluster, err := conn.Cluster(ctx)
		if err != nil {
			return err
		}
		var node admin.NodeStatus
		if i := slices.IndexFunc(cluster.Nodes, func(s admin.NodeStatus) bool { return s.ID == id }); i >= 0 {
			node = cluster.Nodes[i]
		}
		if !wanted(node) {
			return fmt.Errorf("node %d shows as %+v, with %d moves under way", id, node, cluster.Moves)
		}
		return nil
	}
}

func (n *Nemesis) spares() []types.NodeID { return without(n.Hosts.Info().IDs(), n.members...) }

// enlist starts a node on the spare host, unless that has joined. The requests wait for it.
func (in *injection) enlist(ctx context.Context) (requests []request, err error) {
	for _, id := range in.spares() {
		in.members, in.Detail = append(in.members, id), fmt.Sprintf("as node %d joins", in.nodeOn(id))
		requests = append(requests, in.awaitNode(id, func(s admin.NodeStatus) bool { return s.Up }))
		err = errors.Join(err, in.Hosts.Join(ctx, id, in.nodeOn(id)))
	}
	return requests, err
}

func (n *Nemesis) removal(id types.NodeID) request {
	return calling(n, admin.Remove, admin.RemoveArgs{Node: n.nodeOn(id)})
}

// dismiss waits for a node to have left the cluster, and makes its host a spare.
func (n *Nemesis) dismiss(ctx context.Context, id types.NodeID) error {
	if err := n.insist(ctx, "a node had not left", n.awaitNode(id, func(s admin.NodeStatus) bool { return s.ID != id })); err != nil {
		return err
	}
	n.successors[id] = host.Successor(n.nodeOn(id))
	if err := n.Hosts.Kill(ctx, id); err != nil {
		return err
	}
	return n.Hosts.Wipe(ctx, id)
}

func (n *Nemesis) draining(id types.NodeID) request {
	return calling(n, admin.Drain, admin.DrainArgs{Node: n.nodeOn(id)})
}

// retire removes a node once it has been drained.
func (n *Nemesis) retire(ctx context.Context, id types.NodeID) error {
	if err := n.insist(ctx, "a node had not been drained", n.awaitNode(id, func(s admin.NodeStatus) bool { return s.ID == id && s.Replicas+s.InternalReplicas == 0 })); err != nil {
		return err
	}
	n.members = without(n.members, id) // it may end by itself from now on
	if err := n.insist(ctx, "a drained node had not been removed", n.removal(id)); err != nil {
		return err
	}
	return n.dismiss(ctx, id)
}

func (in *injection) drain(ctx context.Context) error {
	in.Nodes = aLeader(ctx, in)
	joined, err := in.enlist(ctx)
	in.operate(append(joined, in.draining(in.Nodes[0])), func(ctx context.Context) error { return in.retire(ctx, in.Nodes[0]) })
	return err
}

func (in *injection) removeDead(ctx context.Context) error {
	if err := in.chooseExpendable(ctx); err != nil {
		return err
	}
	id := in.Nodes[0]
	if err := in.Hosts.Kill(ctx, id); err != nil {
		return err
	}
	joined, err := in.enlist(ctx)
	in.members = without(in.members, id)
	in.operate(append(joined, in.removal(id)), func(ctx context.Context) error { return in.dismiss(ctx, id) })
	return err
}

// join first frees a host, if the last one to join is still there. The episode's next fault meets
// either the node's first steps or the moves to it.
func (in *injection) join(ctx context.Context) error {
	if len(in.spares()) == 0 {
		id := aLeader(ctx, in)[0]
		if err := in.insist(ctx, "a drain had not been accepted", in.draining(id)); err != nil {
			return err
		}
		if err := in.retire(ctx, id); err != nil {
			return err
		}
		if err := in.awaitWhole(ctx); err != nil {
			return err
		}
	}
	in.begin()
	in.Nodes = in.spares()
	joined, err := in.enlist(ctx)
	in.operate(append(joined, calling(in.Nemesis, admin.Rebalance, admin.RebalanceArgs{})), nil)
	if in.random.IntN(2) == 0 {
		in.effect = nil
	}
	return err
}
