package testcluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"highwater/internal/types"
)

const logVariable = "HIGHWATER_TEST_LOG"

// Cluster is a set of node processes, numbered from 1, that lasts until its test ends.
type Cluster struct {
	t       testing.TB
	nodes   []*Node // removed ones too
	options options
	dir     string
	port    int
	issuing sync.Mutex // guards the making of users' certificates
}

type options struct {
	nodes  int
	racks  []string
	flags  []string
	secure bool
}

// Option changes a cluster before it starts.
type Option func(*options)

// Nodes sets the number of nodes, which is otherwise 3.
func Nodes(n int) Option { return func(o *options) { o.nodes = n } }

// Set gives every node a setting.
func Set(key, value string) Option {
	return func(o *options) { o.flags = append(o.flags, "--set", key+"="+value) }
}

// Racks puts the nodes in these racks, in turn.
func Racks(names ...string) Option { return func(o *options) { o.racks = names } }

// Start starts a cluster and waits until every node is ready.
func Start(t testing.TB, opts ...Option) *Cluster {
	t.Helper()
	c := New(t, opts...)
	c.StartAll()
	return c
}

// New lays out a cluster without starting a node. Its settings are the defaults, except that
// groups form without the initial delay.
func New(t testing.TB, opts ...Option) *Cluster {
	t.Helper()
	o := options{nodes: 3}
	Set("group.initial.rebalance.delay.ms", "0")(&o)
	Set("log.retention.ms", "-1")(&o) // tests give records fixed timestamps, which are long past
	if level := os.Getenv(logVariable); level != "" {
		o.flags = append(o.flags, "--log-level", level)
	}
	for _, apply := range opts {
		apply(&o)
	}
	if o.nodes < 1 || o.nodes > maxNodes {
		t.Fatalf("testcluster: a cluster has 1 to %d nodes, not %d", maxNodes, o.nodes)
	}

	c := &Cluster{t: t, options: o, dir: t.TempDir(), port: Ports(t)}
	var peers []string
	for range o.nodes {
		n := c.layOut()
		peers = append(peers, fmt.Sprintf("%d=%s", n.ID, n.PeerAddr))
	}
	for _, n := range c.nodes {
		n.flags = append(n.flags, "--peers", strings.Join(peers, ","))
	}
	t.Cleanup(c.finish)
	return c
}

// layOut adds a node with the next id.
func (c *Cluster) layOut() *Node {
	c.t.Helper()
	i := len(c.nodes)
	if i == maxNodes {
		c.t.Fatalf("testcluster: a cluster has at most %d nodes, removed ones included", maxNodes)
	}
	n := &Node{
		ID:       types.NodeID(i + 1),
		Addr:     Address(c.port + i),
		PeerAddr: Address(c.port + i + peerPortOffset),
		HTTPAddr: Address(c.port + i + httpPortOffset),
		Dir:      filepath.Join(c.dir, fmt.Sprint("node-", i+1)),
		t:        c.t,
		flags:    slices.Clone(c.options.flags),
	}
	if racks := c.options.racks; len(racks) > 0 {
		n.flags = append(n.flags, "--rack", racks[i%len(racks)])
	}
	if c.options.secure {
		c.secure(n)
	}
	c.nodes = append(c.nodes, n)
	return n
}

// Add lays out a node with the next id, without starting it. It has --join with these seeds, or
// else with all the nodes so far.
func (c *Cluster) Add(seeds ...*Node) *Node {
	c.t.Helper()
	if len(seeds) == 0 {
		seeds = c.Nodes()
	}
	var addresses []string
	for _, seed := range seeds {
		addresses = append(addresses, seed.PeerAddr)
	}
	n := c.layOut()
	n.flags = append(n.flags, "--join", strings.Join(addresses, ","))
	return n
}

// Join adds a node, starts it, and waits until it is ready.
func (c *Cluster) Join(seeds ...*Node) *Node {
	c.t.Helper()
	n := c.Add(seeds...)
	n.Start()
	n.WaitReady()
	return n
}

// StartAll starts the nodes that are not running, and waits until every node is ready.
func (c *Cluster) StartAll() {
	c.t.Helper()
	for _, n := range c.Nodes() {
		if !n.Running() {
			n.Start()
		}
	}
	for _, n := range c.Nodes() {
		n.WaitReady()
	}
}

// KillAll kills the nodes that are running.
func (c *Cluster) KillAll() {
	c.t.Helper()
	for _, n := range c.nodes {
		if n.Running() {
			n.Kill()
		}
	}
}

// StopAll sends SIGTERM to all started nodes at once, and waits for each to exit with 0.
func (c *Cluster) StopAll() {
	c.t.Helper()
	started := slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return n.process == nil })
	for _, n := range started {
		if !n.Running() {
			c.t.Errorf("node %d has ended by itself", n.ID)
		}
		n.terminate()
	}
	for _, n := range started {
		n.awaitCleanExit()
	}
}

func (c *Cluster) finish() {
	c.t.Helper()
	c.StopAll()
	for _, n := range c.nodes {
		n.check()
	}
	if c.t.Failed() || os.Getenv(logVariable) != "" {
		for _, n := range c.nodes {
			n.printLog()
		}
	}
}

// Nodes returns all nodes, running or not, by id. It leaves out those that are known to be removed.
func (c *Cluster) Nodes() []*Node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *Node) bool { return n.removed })
}

// Node returns the node with this id.
func (c *Cluster) Node(id types.NodeID) *Node {
	c.t.Helper()
	if id < 1 || int(id) > len(c.nodes) {
		c.t.Fatalf("testcluster: there is no node %d", id)
	}
	return c.nodes[id-1]
}

// Others returns all nodes but one, by id.
func (c *Cluster) Others(n *Node) []*Node {
	return slices.DeleteFunc(c.Nodes(), func(other *Node) bool { return other == n })
}

// Brokers returns the Kafka addresses of all nodes.
func (c *Cluster) Brokers() []string {
	var addresses []string
	for _, n := range c.Nodes() {
		addresses = append(addresses, n.Addr)
	}
	return addresses
}

// Command returns a command that runs the highwater client against this cluster.
// The brokers are in its environment, so --brokers overrides them.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	c.t.Helper()
	cmd := ClientCommand(c.t, args...)
	cmd.Env = append(cmd.Env, "HIGHWATER_BROKERS="+strings.Join(c.Brokers(), ","))
	cmd.Env = append(cmd.Env, c.clientEnvironment()...)
	return cmd
}

// Run runs the highwater client against this cluster, to its end.
func (c *Cluster) Run(stdin string, args ...string) Result {
	c.t.Helper()
	cmd := c.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return Run(c.t, cmd)
}
