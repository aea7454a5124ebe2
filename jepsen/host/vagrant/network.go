package vagrant

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/host"
)

// networkFaults is all that is wrong with the network. Each machine's rules are derived from it
// and replaced whole, so faults combine in any order.
type networkFaults struct {
	cut   []host.Link
	loss  map[types.NodeID]int
	delay map[types.NodeID]delay
}

type delay struct{ mean, jitter time.Duration }

// Partition implements [host.Network].
func (c *Cluster) Partition(ctx context.Context, links []host.Link) error {
	for _, link := range links {
		ends := slices.DeleteFunc([]types.NodeID{link.From, link.To}, func(id types.NodeID) bool { return id == host.Clients })
		if err := c.check(ends...); err != nil {
			return err
		}
	}
	c.faults.cut = append(c.faults.cut, links...)
	return c.applyNetwork(ctx)
}

// Lose implements [host.Network].
func (c *Cluster) Lose(ctx context.Context, id types.NodeID, percent int) error {
	if err := c.check(id); err != nil {
		return err
	}
	if c.faults.loss == nil {
		c.faults.loss = map[types.NodeID]int{}
	}
	c.faults.loss[id] = percent
	return c.applyNetwork(ctx)
}

// Delay implements [host.Network].
func (c *Cluster) Delay(ctx context.Context, id types.NodeID, mean, jitter time.Duration) error {
	if err := c.check(id); err != nil {
		return err
	}
	if c.faults.delay == nil {
		c.faults.delay = map[types.NodeID]delay{}
	}
	c.faults.delay[id] = delay{mean, jitter}
	return c.applyNetwork(ctx)
}

// HealNetwork implements [host.Network].
func (c *Cluster) HealNetwork(ctx context.Context) error {
	c.faults = networkFaults{}
	return c.applyNetwork(ctx)
}

// applyNetwork brings the rules of every machine that has power up to date.
func (c *Cluster) applyNetwork(ctx context.Context) error {
	return each(c.machines, func(m *machine) error {
		if m.off {
			return nil
		}
		if err := m.replace(ctx, "filter", &m.filter, c.faults.filter(m, c.machines)); err != nil {
			return err
		}
		return m.replace(ctx, "shape", &m.shape, c.faults.shape(m, c.machines))
	})
}

func (m *machine) replace(ctx context.Context, action string, current *string, wanted string) error {
	if *current == wanted {
		return nil
	}
	*current = "unknown" // a cancelled command may still take effect, and healing must not skip it
	if err := m.stream(ctx, strings.NewReader(wanted), nil, action); err != nil {
		return err
	}
	*current = wanted
	return nil
}

// filter returns a machine's nftables chains. Packets between nodes are dropped where they arrive,
// so that the sender learns nothing. The clients' machine is not ours to filter on.
func (f networkFaults) filter(m *machine, all []*machine) string {
	var input, output strings.Builder
	for _, peer := range all {
		if peer == m {
			continue
		}
		percent := max(f.loss[m.id], f.loss[peer.id])
		if percent >= 100 || slices.Contains(f.cut, host.Link{From: peer.id, To: m.id}) {
			fmt.Fprintf(&input, "ip saddr %s drop\n", peer.address.Addr())
		} else if percent > 0 {
			fmt.Fprintf(&input, "ip saddr %s numgen random mod 100 < %d drop\n", peer.address.Addr(), percent)
		}
	}

	addresses := make([]string, len(all))
	for i, node := range all {
		addresses[i] = node.address.Addr().String()
	}
	nodes := strings.Join(addresses, ", ")
	if slices.Contains(f.cut, host.Link{From: host.Clients, To: m.id}) {
		fmt.Fprintf(&input, "ip saddr != { %s } ip daddr %s drop\n", nodes, m.address.Addr())
	}
	if slices.Contains(f.cut, host.Link{From: m.id, To: host.Clients}) {
		fmt.Fprintf(&output, "ip saddr %s ip daddr != { %s } drop\n", m.address.Addr(), nodes)
	}
	return chain("input", input.String()) + chain("output", output.String())
}

func chain(hook, rules string) string {
	if rules == "" {
		return ""
	}
	return fmt.Sprintf("chain %s {\ntype filter hook %[1]s priority 0;\n%s}\n", hook, rules)
}

// shape returns a line for each peer to which the machine's packets are late. Where both ends
// are slow, the longer delay applies.
func (f networkFaults) shape(m *machine, all []*machine) string {
	var lines strings.Builder
	for _, peer := range all {
		d := f.delay[m.id]
		if theirs := f.delay[peer.id]; theirs.mean > d.mean {
			d = theirs
		}
		if peer != m && d.mean > 0 {
			fmt.Fprintf(&lines, "%s %dus %dus\n", peer.address.Addr(), d.mean.Microseconds(), d.jitter.Microseconds())
		}
	}
	return lines.String()
}
