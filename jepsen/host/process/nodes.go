package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"highwater/internal/types"
	"highwater/jepsen/host"
)

// Place says where one node listens and keeps its data.
type Place struct {
	Listen, PeerListen, HTTPListen string
	DataDir                        string
	// Start starts the command. If it is nil, the command is started as it is.
	Start func(*exec.Cmd) error
}

// Spares is how many hosts there are besides those of the nodes that found the cluster.
const Spares = 1

// Nodes implements host.Processes, and CopyLog.
type Nodes struct {
	nodes   []*node // by id, from 1
	program host.Program
}

type node struct {
	Place
	log     *os.File     // has no name, so a crash leaves nothing
	joinsAs types.NodeID // 0 until it joins
	process *os.Process
	exited  chan struct{} // closed once process has been reaped; nil before the first start
}

// New prepares one node for each place. The last are the Spares.
func New(places []Place) (*Nodes, error) {
	ns := &Nodes{}
	for _, place := range places {
		log, err := os.CreateTemp("", "highwater-jepsen-log-")
		if err != nil {
			return nil, errors.Join(err, ns.Close())
		}
		ns.nodes = append(ns.nodes, &node{Place: place, log: log})
		if err := os.Remove(log.Name()); err != nil {
			return nil, errors.Join(err, ns.Close())
		}
	}
	return ns, nil
}

// List returns the nodes for a host.Info.
func (ns *Nodes) List() []host.Node {
	list := make([]host.Node, len(ns.nodes))
	for i, n := range ns.nodes {
		list[i] = host.Node{ID: types.NodeID(i + 1), Address: n.Listen}
	}
	return list
}

// Use kills the nodes and empties their logs. From now on they run the program.
func (ns *Nodes) Use(p host.Program) error {
	ns.program = p
	for _, n := range ns.nodes {
		n.kill()
		n.joinsAs = 0
		_, err := n.log.Seek(0, io.SeekStart)
		if err := errors.Join(err, n.log.Truncate(0)); err != nil {
			return err
		}
	}
	return nil
}

// Start implements host.Processes.
func (ns *Nodes) Start(_ context.Context, id types.NodeID) error {
	n := ns.nodes[id-1]
	if n.running() {
		return nil
	}
	cmd := exec.Command(ns.program.Binary, ns.arguments(id)...)
	if certs := ns.program.Certs; certs != "" {
		if err := certs.ProvideNode(cmp.Or(n.joinsAs, id)); err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "--tls-dir", string(certs))
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = n.log, n.log, ChildAttributes()
	cmd.Env = []string{} // the user's HIGHWATER_ variables are for another cluster
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	start := n.Start
	if start == nil {
		start = (*exec.Cmd).Start
	}
	n.note("start")
	if err := start(cmd); err != nil {
		return fmt.Errorf("start node %d: %w", id, err)
	}
	exited := make(chan struct{})
	n.process, n.exited = cmd.Process, exited
	go func() { // ends with the process, which Close waits for
		_ = cmd.Wait() // the note says how it ended
		n.note(cmd.ProcessState.String())
		close(exited)
	}()
	return nil
}

// Join implements host.Processes.
func (ns *Nodes) Join(ctx context.Context, id, as types.NodeID) error {
	ns.nodes[id-1].joinsAs = as
	return ns.Start(ctx, id)
}

// cluster returns the flag that tells a node where its cluster is.
func (ns *Nodes) cluster(self *node) string {
	var founders, others []string
	for i, n := range ns.nodes {
		if i < len(ns.nodes)-Spares {
			founders = append(founders, fmt.Sprintf("%d=%s", i+1, n.PeerListen))
		}
		if n != self {
			others = append(others, n.PeerListen)
		}
	}
	if self.joinsAs != 0 {
		return "--join=" + strings.Join(others, ",")
	}
	return "--peers=" + strings.Join(founders, ",")
}

func (ns *Nodes) arguments(id types.NodeID) []string {
	n := ns.nodes[id-1]
	args := []string{
		"run", "--stop-with-stdin", "--id", fmt.Sprint(cmp.Or(n.joinsAs, id)), "--data-dir", n.DataDir, ns.cluster(n),
		"--listen", n.Listen, "--peer-listen", n.PeerListen, "--http-listen", n.HTTPListen, "--insecure",
	}
	for _, setting := range ns.program.Settings {
		args = append(args, "--set", setting)
	}
	return args
}

// Stop implements host.Processes.
func (ns *Nodes) Stop(ctx context.Context, id types.NodeID) error {
	n := ns.nodes[id-1]
	if !n.running() {
		return nil
	}
	n.signal(syscall.SIGTERM, "SIGTERM")
	n.signal(syscall.SIGCONT, "")
	select {
	case <-n.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("node %d did not stop: %w", id, ctx.Err())
	}
}

// Kill implements host.Processes.
func (ns *Nodes) Kill(_ context.Context, id types.NodeID) error {
	ns.nodes[id-1].kill()
	return nil
}

// KillTogether signals all the nodes before it waits for any.
func (ns *Nodes) KillTogether(ids []types.NodeID) {
	for _, id := range ids {
		ns.nodes[id-1].signal(syscall.SIGKILL, "")
	}
	for _, id := range ids {
		ns.nodes[id-1].kill()
	}
}

// Pause implements host.Processes.
func (ns *Nodes) Pause(_ context.Context, id types.NodeID) error {
	ns.nodes[id-1].signal(syscall.SIGSTOP, "SIGSTOP")
	return nil
}

// Resume implements host.Processes.
func (ns *Nodes) Resume(_ context.Context, id types.NodeID) error {
	ns.nodes[id-1].signal(syscall.SIGCONT, "SIGCONT")
	return nil
}

// Running implements host.Processes.
func (ns *Nodes) Running(_ context.Context, id types.NodeID) (bool, error) {
	return ns.nodes[id-1].running(), nil
}

// RequireStopped returns an error if the node runs.
func (ns *Nodes) RequireStopped(id types.NodeID) error {
	if ns.nodes[id-1].running() {
		return fmt.Errorf("node %d is running; stop it before touching its files", id)
	}
	return nil
}

// CopyLog implements host.Cluster.
func (ns *Nodes) CopyLog(_ context.Context, id types.NodeID, w io.Writer) error {
	_, err := io.Copy(w, io.NewSectionReader(ns.nodes[id-1].log, 0, math.MaxInt64))
	return err
}

// Close kills the nodes and drops their logs.
func (ns *Nodes) Close() (err error) {
	for _, n := range ns.nodes {
		n.kill()
		err = errors.Join(err, n.log.Close())
	}
	return err
}

func (n *node) running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.exited != nil
	}
}

func (n *node) kill() {
	if n.running() {
		n.signal(syscall.SIGKILL, "")
		<-n.exited
	}
}

func (n *node) signal(s syscall.Signal, note string) {
	if !n.running() {
		return
	}
	if note != "" {
		n.note(note)
	}
	_ = n.process.Signal(s) // fails only if the process has just ended
}

// note marks in the node's log what happened to it.
func (n *node) note(event string) {
	fmt.Fprintf(n.log, "%s [HOST]  %s\n", time.Now().Format("2006-01-02T15:04:05.000Z0700"), event)
}
