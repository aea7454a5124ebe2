package host

import (
	"context"
	"errors"
	"io"
	"net"
	"os/exec"
	"slices"
	"time"

	"highwater/internal/pki"
	"highwater/internal/types"
)

// ErrUnsupported is returned by a method whose Ability the hosts lack.
var ErrUnsupported = errors.New("this kind of host cannot do that")

// Cluster is a set of hosts with one node each.
//
// Info, Dial and StartClient are for any goroutine at any time, and the rest for one goroutine at a time.
// A method returns once its effect is in force. It succeeds if that was so already, so that
// healing needs no memory of what was broken.
type Cluster interface {
	Processes
	Network
	Disks

	Info() Info
	// Install kills the nodes, undoes every fault, deletes their data and logs, and puts the
	// program in place. It starts nothing.
	Install(ctx context.Context, p Program) error
	// Dial connects to a node's address from the place where clients run.
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	// StartClient starts a process in that place.
	StartClient(cmd *exec.Cmd) error
	// ShiftClock sets a host's clock to the true time plus offset. Zero heals it.
	ShiftClock(ctx context.Context, id types.NodeID, offset time.Duration) error
	// CopyLog writes all that the node has logged since Install.
	CopyLog(ctx context.Context, id types.NodeID, w io.Writer) error
	// Close removes what opening the cluster made, and leaves no fault in force.
	Close() error
}

// Processes controls the nodes' processes. Nothing but Start restarts a node: neither its own
// exit nor PowerOn does.
type Processes interface {
	// Start does not wait for the node to be ready, and does not fail if the node soon exits.
	Start(ctx context.Context, id types.NodeID) error
	// Join is like Start for a host whose node is no member. From now on that runs with --join and
	// the id as, which Of must map to the host's.
	Join(ctx context.Context, id, as types.NodeID) error
	// Stop sends SIGTERM, and waits for the exit.
	Stop(ctx context.Context, id types.NodeID) error
	// Kill sends SIGKILL, and waits for the exit.
	Kill(ctx context.Context, id types.NodeID) error
	// Pause sends SIGSTOP.
	Pause(ctx context.Context, id types.NodeID) error
	// Resume sends SIGCONT, if the node runs.
	Resume(ctx context.Context, id types.NodeID) error
	// Running reports whether the process exists, paused or not.
	Running(ctx context.Context, id types.NodeID) (bool, error)
}

// Network harms traffic to the nodes' ports, and never the harness's own way of reaching a host.
type Network interface {
	// Partition silently drops all packets on the links, besides those dropped already.
	Partition(ctx context.Context, links []Link) error
	// Lose drops a share of the packets between the node and its peers.
	Lose(ctx context.Context, id types.NodeID, percent int) error
	// Delay holds up the packets between the node and its peers by delay, give or take jitter.
	// It may do the same to those of clients.
	Delay(ctx context.Context, id types.NodeID, delay, jitter time.Duration) error
	// HealNetwork undoes all three, everywhere.
	HealNetwork(ctx context.Context) error
}

// Disks harms the storage under the nodes.
type Disks interface {
	// PowerOff ends the nodes, as nearly at once as it can, and loses what they had not synced.
	PowerOff(ctx context.Context, ids []types.NodeID) error
	// PowerOn brings the hosts and their disks back. A network fault may or may not outlast it.
	PowerOn(ctx context.Context, ids []types.NodeID) error
	// FillDisk leaves no more than so many bytes free for the node's data directory.
	FillDisk(ctx context.Context, id types.NodeID, leave int64) error
	// FailDisk makes writes to the data directory fail, and loses nothing that was synced.
	FailDisk(ctx context.Context, id types.NodeID) error
	// HealDisk undoes both. After FailDisk it may kill the node.
	HealDisk(ctx context.Context, id types.NodeID) error
	// ReadFiles calls read with a local path that holds the data directory of a stopped node.
	ReadFiles(ctx context.Context, id types.NodeID, read func(dir string) error) error
	// EditFiles is like ReadFiles, and then makes the changes and deletions durable on the host.
	EditFiles(ctx context.Context, id types.NodeID, edit func(dir string) error) error
	// EditLiveFiles is like EditFiles, on the very files that a running node uses.
	EditLiveFiles(ctx context.Context, id types.NodeID, edit func(dir string) error) error
	// Wipe durably empties the data directory of a stopped node.
	Wipe(ctx context.Context, id types.NodeID) error
}

// A cluster never takes back the id of a node that it has removed. So the nodes on host 2 have the
// ids 2, 12, 22 and so on. The harness knows them all as 2.
const idStep = 10

// Of returns the id of a node's host.
func Of(node types.NodeID) types.NodeID { return node % idStep }

// Successor returns the id of the next node on the same host.
func Successor(node types.NodeID) types.NodeID { return node + idStep }

// Link is one direction between two nodes, or between a node and Clients.
type Link struct{ From, To types.NodeID }

// Clients stands in a Link for all clients.
const Clients types.NodeID = 0

// Program is what the hosts run.
type Program struct {
	// Binary is the local path of a static highwater-node.
	Binary string
	// Settings are node settings as KEY=VALUE. They override the hosts' own.
	Settings []string
	// Certs is Info.Certs. Hosts on this machine put each node's certificate there.
	Certs pki.Directory
}

// Info describes a cluster, and does not change.
type Info struct {
	// Kind is "local", "netns" or "vagrant".
	Kind string
	// Nodes have the ids 1, 2, 3 and so on, in that order.
	Nodes []Node
	// Spares is how many of the last Nodes are left out of --peers, to Join later.
	Spares int
	// ClockError is how far a host's clock may be off without a fault.
	ClockError time.Duration
	// Abilities lists what the hosts can do besides Processes and the access to files.
	Abilities []Ability
	// TimeScale is 1, or more on slow hosts. The harness multiplies its own waits and the nodes'
	// time-outs by it.
	TimeScale float64
	// Certs holds the authority of nodes that have TLS, and is otherwise empty.
	Certs pki.Directory
}

// Node is one node.
type Node struct {
	ID types.NodeID
	// Address is the host:port that the node advertises to Kafka clients.
	Address string
}

// Ability is a group of faults that only some kinds of host can cause.
type Ability string

// The abilities, with the methods that need them.
const (
	CanPartition  Ability = "partitions"                  // Partition
	CanLose       Ability = "packet loss"                 // Lose
	CanDelay      Ability = "packet delay"                // Delay
	CanPowerOff   Ability = "power loss"                  // PowerOff, PowerOn
	CanFillDisk   Ability = "full disks"                  // FillDisk
	CanFailDisk   Ability = "I/O errors"                  // FailDisk
	CanShiftClock Ability = "clock jumps"                 // ShiftClock
	CanEditLive   Ability = "damage under a running node" // EditLiveFiles
	CanJoin       Ability = "a node to join"              // Join
)

// Can reports whether the hosts have the ability.
func (i Info) Can(a Ability) bool { return slices.Contains(i.Abilities, a) }

// IDs returns the ids of all nodes.
func (i Info) IDs() []types.NodeID {
	ids := make([]types.NodeID, len(i.Nodes))
	for n, node := range i.Nodes {
		ids[n] = node.ID
	}
	return ids
}

// Founders returns the ids of the nodes that form the cluster.
func (i Info) Founders() []types.NodeID { return i.IDs()[:len(i.Nodes)-i.Spares] }

// Scale stretches a duration by TimeScale.
func (i Info) Scale(d time.Duration) time.Duration { return time.Duration(float64(d) * i.TimeScale) }
