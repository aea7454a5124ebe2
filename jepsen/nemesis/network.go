package nemesis

import (
	"context"
	"fmt"
	"slices"
	"time"

	"highwater/internal/admin"
	"highwater/internal/types"
	"highwater/jepsen/direct"
	"highwater/jepsen/host"
)

func oneWayLinks(from, to []types.NodeID) (links []host.Link) {
	for _, a := range from {
		for _, b := range to {
			links = append(links, host.Link{From: a, To: b})
		}
	}
	return links
}

func bothWays(a, b []types.NodeID) []host.Link {
	return append(oneWayLinks(a, b), oneWayLinks(b, a)...)
}

// ringLinks are those between nodes that are not neighbors in a ring. Three nodes are all
// neighbors, so their ring is opened instead.
func ringLinks(ids []types.NodeID) (links []host.Link) {
	if len(ids) == 3 {
		return bothWays(ids[:1], ids[1:2])
	}
	for i := range ids {
		for step := 2; step < len(ids)-1; step++ {
			links = append(links, host.Link{From: ids[i], To: ids[(i+step)%len(ids)]})
		}
	}
	return links
}

func (in *injection) isolateOne(ctx context.Context) error {
	ids := shuffled(in.random, in.members)
	return in.cut(ctx, ids[:1], bothWays(ids[:1], slices.Concat(ids[1:], []types.NodeID{host.Clients})))
}

func (in *injection) isolateLeader(ctx context.Context) error {
	ids := in.leaderFirst(ctx)
	return in.cut(ctx, ids[:1], bothWays(ids[:1], ids[1:]))
}

func (in *injection) split(ctx context.Context) error {
	ids := in.leaderFirst(ctx)
	return in.cut(ctx, ids[:len(ids)/2], bothWays(ids[:len(ids)/2], ids[len(ids)/2:]))
}

func (in *injection) ring(ctx context.Context) error {
	ids := in.leaderFirst(ctx)
	return in.cut(ctx, ids, ringLinks(ids))
}

func (in *injection) oneWay(ctx context.Context) error {
	ids := in.leaderFirst(ctx)
	if in.random.IntN(2) == 0 {
		in.Detail = "outbound"
		return in.cut(ctx, ids[:1], oneWayLinks(ids[:1], ids[1:]))
	}
	in.Detail = "inbound"
	return in.cut(ctx, ids[:1], oneWayLinks(ids[1:], ids[:1]))
}

// cut has taken effect once a node at one end of a link cannot learn anything from the other.
func (in *injection) cut(ctx context.Context, nodes []types.NodeID, links []host.Link) error {
	in.Nodes, in.heal = nodes, in.Hosts.HealNetwork
	in.effect = func(ctx context.Context) error {
		for _, l := range links {
			for _, ends := range [][2]types.NodeID{{l.To, l.From}, {l.From, l.To}} {
				if slices.Contains(ends[:], host.Clients) || slices.Contains(links, host.Link{From: host.Clients, To: ends[0]}) {
					continue
				}
				if in.hasLost(ctx, ends[0], ends[1]) {
					return nil
				}
			}
		}
		return errNoEffect
	}
	return in.Hosts.Partition(ctx, links)
}

func (in *injection) hasLost(ctx context.Context, id, peer types.NodeID) bool {
	if slices.ContainsFunc(in.replicasAt(ctx, id), func(r admin.ReplicaStatus) bool { return r.ID == peer && r.Role == admin.RoleUnknown }) {
		return true
	}
	// A peer that has just joined has no replica to ask about.
	conn := direct.To(in.Hosts, id, direct.StatusPatience)
	defer conn.Close()
	cluster, err := conn.Cluster(ctx)
	return err == nil && !slices.ContainsFunc(cluster.Nodes, func(n admin.NodeStatus) bool { return n.ID == peer && n.Up })
}

func (in *injection) lose(ctx context.Context) error {
	const retransmission = 200 * time.Millisecond // the least that TCP waits
	percent := 10 + in.random.IntN(31)
	in.Detail = fmt.Sprintf("%d%%", percent)
	in.slowDown(ctx, retransmission)
	return in.Hosts.Lose(ctx, in.Nodes[0], percent)
}

func (in *injection) delay(ctx context.Context) error {
	delay := between(in.random, 50*time.Millisecond, 250*time.Millisecond).Round(time.Millisecond)
	in.Detail = delay.String()
	in.slowDown(ctx, delay)
	return in.Hosts.Delay(ctx, in.Nodes[0], delay, delay/2)
}

// slowDown picks a leader. The effect is that it takes at least so long to hear from all its peers.
func (in *injection) slowDown(ctx context.Context, least time.Duration) {
	in.Nodes, in.heal = aLeader(ctx, in), in.Hosts.HealNetwork
	in.effect = func(ctx context.Context) error {
		start := time.Now()
		if _, _ = in.topicAt(ctx, in.Nodes[0], in.Layout[0].Topic, direct.StatusPatience); time.Since(start) < least {
			return errNoEffect
		}
		return nil
	}
}
