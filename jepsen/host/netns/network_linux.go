package netns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/host"
)

// The clients' namespace holds the bridge, and a veth pair joins each node to it. The subnet is
// known only in there, and has no route out.
var subnet = netip.MustParsePrefix("10.77.0.0/24")

const bridge = "br0"

func addressOf(id types.NodeID) netip.Addr {
	a := subnet.Addr().As4()
	a[3] = 10 + byte(id)
	return netip.AddrFrom4(a)
}

func portOf(id types.NodeID) string { return fmt.Sprint("node", id) }

// Packets are dropped where they arrive, since a sender would be told of its own firewall's drops.
// ARP passes, so that a healed link works at once.
const (
	makeFirewall = "add table ip faults; add chain ip faults input { type filter hook input priority 0; }"
	dropRule     = "add rule ip faults input ip saddr %s %s drop"
)

// network implements host.Network.
type network struct {
	spaces   []*namespace // by id; host.Clients has the first
	filtered map[types.NodeID]bool
	wires    map[types.NodeID]*wire
}

func (n *network) build(ctx context.Context, nodes int) error {
	n.filtered, n.wires = map[types.NodeID]bool{}, map[types.NodeID]*wire{}
	for range nodes + 1 {
		ns, err := newNamespace()
		if err != nil {
			return err
		}
		n.spaces = append(n.spaces, ns)
	}
	hub := n.spaces[host.Clients]
	for i, ns := range n.spaces {
		id, device := types.NodeID(i), "eth0"
		// A bridge without an address of its own changes it as ports come and go.
		plug := []string{"link add " + bridge + " address 02:00:00:00:00:01 type bridge"}
		if id == host.Clients {
			device = bridge
		} else {
			plug = []string{
				fmt.Sprintf("link add %s type veth peer name %s netns %s", portOf(id), device, ns.path()),
				fmt.Sprintf("link set %s master %s up", portOf(id), bridge),
			}
		}
		if err := hub.ip(ctx, plug...); err != nil {
			return err
		}
		address := fmt.Sprintf("address add %s/%d dev %s", addressOf(id), subnet.Bits(), device)
		if err := errors.Join(ns.ip(ctx, address, "link set "+device+" up", "link set lo up"), ns.nft(ctx, makeFirewall)); err != nil {
			return err
		}
	}
	return nil
}

// Dial implements host.Cluster.
func (n *network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be resolved and dialled by other threads, outside the namespace.
	if to, err := netip.ParseAddrPort(address); err != nil || !subnet.Contains(to.Addr()) {
		return nil, fmt.Errorf("%s is not the address of a node", address)
	}
	err = n.spaces[host.Clients].do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Partition implements host.Network.
func (n *network) Partition(ctx context.Context, links []host.Link) error {
	return n.drop(ctx, links, "")
}

// Lose implements host.Network.
func (n *network) Lose(ctx context.Context, id types.NodeID, percent int) error {
	var links []host.Link
	for peer := types.NodeID(1); int(peer) < len(n.spaces); peer++ {
		if peer != id {
			links = append(links, host.Link{From: id, To: peer}, host.Link{From: peer, To: id})
		}
	}
	return n.drop(ctx, links, fmt.Sprintf("numgen random mod 100 <= %d", percent-1))
}

func (n *network) drop(ctx context.Context, links []host.Link, condition string) error {
	rules := map[types.NodeID][]string{}
	for _, l := range links {
		rules[l.To] = append(rules[l.To], fmt.Sprintf(dropRule, addressOf(l.From), condition))
	}
	for id, commands := range rules {
		n.filtered[id] = true
		if err := n.spaces[id].nft(ctx, commands...); err != nil {
			return err
		}
	}
	return nil
}

// Delay implements host.Network. It holds up the node's traffic with clients too.
func (n *network) Delay(ctx context.Context, id types.NodeID, delay, jitter time.Duration) error {
	if err := n.removeWire(ctx, id); err != nil {
		return err
	}
	hub, port := n.spaces[host.Clients], portOf(id)
	near, far, side := port+"near", port+"far", port+"side"
	w, err := newWire(hub, near, far, delay, jitter)
	if err != nil {
		return err
	}
	n.wires[id] = w
	return hub.ip(ctx,
		"link add "+side+" up type bridge",
		"link set "+near+" master "+side+" up",
		"link set "+far+" master "+bridge+" up",
		"link set "+port+" master "+side)
}

func (n *network) removeWire(ctx context.Context, id types.NodeID) error {
	w, port := n.wires[id], portOf(id)
	if w == nil {
		return nil
	}
	delete(n.wires, id)
	return errors.Join(w.close(), n.spaces[host.Clients].ip(ctx, "link set "+port+" master "+bridge, "link delete "+port+"side"))
}

// HealNetwork implements host.Network.
func (n *network) HealNetwork(ctx context.Context) (err error) {
	for id := range n.filtered {
		err = errors.Join(err, n.spaces[id].nft(ctx, "flush chain ip faults input"))
	}
	clear(n.filtered)
	for id := range n.wires {
		err = errors.Join(err, n.removeWire(ctx, id))
	}
	return err
}

func (n *network) close() (err error) {
	for _, w := range n.wires {
		err = errors.Join(err, w.close())
	}
	for _, ns := range n.spaces {
		err = errors.Join(err, ns.file.Close())
	}
	return err
}
