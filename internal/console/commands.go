package console

import (
	"fmt"
	"slices"
	"strings"

	"highwater/internal/admin"
	"highwater/internal/console/search"
	"highwater/internal/monitor"
	"highwater/internal/shell"
)

// command is how to make a change that the console, being read-only, does not.
type command struct {
	Does string `json:"does"`
	Line string `json:"command"`
	// Destructive says that it removes records or offsets, and asks no question first.
	Destructive bool `json:"destructive"`
}

func (n *Node) command(does, verb string, name any, flags ...any) command {
	words := append([]string{"highwater"}, strings.Fields(verb)...)
	var last []string
	if name != nil {
		if name := fmt.Sprint(name); strings.HasPrefix(name, "-") {
			last = []string{"--", name}
		} else {
			words = append(words, name)
		}
	}
	words = slices.Concat(words, each(flags, func(flag any) string { return fmt.Sprint(flag) }), n.Flags, last)
	return command{Does: does, Line: shell.Line(words...)}
}

func destructive(c command) command {
	c.Destructive = true
	return c
}

func (n *Node) clusterCommands(nodes []monitor.Node) []command {
	all := []command{
		n.command("Even out the replicas", "cluster rebalance", nil),
		n.command("Check every checksum", "cluster scrub", nil),
	}
	for _, node := range nodes {
		if node.Up && node.State == admin.NodeActive {
			all = append(all, n.command(fmt.Sprintf("Move all replicas off node %d", node.ID), "cluster drain", node.ID))
		} else {
			all = append(all, n.command(fmt.Sprintf("Remove node %d for good", node.ID), "cluster remove", node.ID))
		}
	}
	return all
}

func (n *Node) topicsCommands() []command {
	return []command{n.command("Create a topic", "topic create", "my-topic", "--partitions", 3)}
}

func (n *Node) topicCommands(t *monitor.Topic) []command {
	return []command{
		n.command("Write each line of input as a record", "produce", t.Name),
		n.command("Add a partition", "topic alter", t.Name, "--partitions", len(t.Partitions)+1),
		n.command("Have three replicas", "topic alter", t.Name, "--replicas", 3),
		destructive(n.command("Keep records for 30 days", "topic alter", t.Name, "--set", "retention.ms=30d")),
		destructive(n.command("Remove records older than 7 days", "topic trim", t.Name, "--all-partitions", "--before", "7d")),
		destructive(n.command("Delete the topic", "topic delete", t.Name)),
	}
}

func (n *Node) partitionCommands(topic string, p *monitor.Partition) []command {
	if len(p.MovingTo) > 0 {
		return []command{n.command(fmt.Sprintf("Take back the move of partition %d", p.ID), "topic move", topic, "--partition", p.ID, "--cancel")}
	}
	nodes := each(p.Replicas, func(r monitor.Replica) string { return fmt.Sprint(r.Node) })
	return []command{n.command(fmt.Sprintf("Place partition %d on these nodes", p.ID), "topic move", topic, "--partition", p.ID, "--to", strings.Join(nodes, ","))}
}

func (n *Node) groupCommands(g *monitor.GroupSummary) (all []command) {
	const mostTopics = 10
	for _, topic := range g.Topics[:min(len(g.Topics), mostTopics)] {
		all = append(all,
			n.command("Read "+topic+" again", "group reset", g.Name, "--topic", topic, "--to", "beginning"),
			n.command("Skip what is unread in "+topic, "group reset", g.Name, "--topic", topic, "--to", "latest"))
	}
	return append(all, destructive(n.command("Delete the group", "group delete", g.Name)))
}

func (n *Node) recordCommands(topic string, r search.Record) []command {
	return []command{
		n.command("Print all of it", "consume", topic, "--partition", r.Partition, "--from", r.Offset, "--until", r.Offset+1, "--format", "json"),
		destructive(n.command("Remove all records before it", "topic trim", topic, "--partition", r.Partition, "--before", r.Offset)),
	}
}
