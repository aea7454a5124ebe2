package nodecmd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"highwater/internal/cmdline"
	"highwater/internal/settings"
	"highwater/internal/shell"
)

const (
	defaultPort = 9092
	// A node's peer and HTTP ports lie this far above its Kafka port.
	peerPortOffset = 100
	httpPortOffset = 200
	maxDevNodes    = peerPortOffset

	devSlowStart   = 15 * time.Second
	devStopTimeout = 30 * time.Second
)

func devCommand() *cli.Command {
	return &cli.Command{
		Name:  "dev",
		Usage: "Run a cluster on this machine, until Ctrl-C",
		Description: `Each node is a process of its own, which you may kill to see the others take over.
The data stays in --data-dir, and dev resumes the cluster that it finds there.

Example:
  highwater-node dev --nodes 5 --set auto.create.topics.enable=true`,
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "nodes", Value: 3, Usage: "start `N` nodes; a resumed cluster keeps its number"},
			&cli.StringFlag{Name: "data-dir", Value: "highwater-dev", Usage: "the `DIR` for all nodes' data and logs"},
			&cli.IntFlag{Name: "port", Value: defaultPort, Usage: "node 1's Kafka `PORT`; each further node has the next, with the peer port 100 and the HTTP port 200 above"},
			&cli.BoolFlag{Name: "secure", Usage: "use TLS and --auth, with certificates and an administrator's password made in --data-dir; a resumed cluster keeps this"},
			setFlag(),
			logLevelFlag(),
		},
		Before: noArguments,
		Action: dev,
	}
}

// devCluster is the cluster that `dev` supervises. One goroutine uses it.
type devCluster struct {
	dir      string
	port     int
	nodes    int
	common   []string    // flags for every node
	tls      *tls.Config // trusts the nodes of a secure cluster, and is otherwise nil
	commands commandNames
	messages io.Writer

	running map[int]*child // by node id
	exits   chan *child    // each child arrives once, when it has ended
}

func dev(c *cli.Context) error {
	d, err := planDev(c)
	if err != nil {
		return err
	}
	dir, err := openDevDir(d.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	switch {
	case dir.nodes != 0 && !c.IsSet("nodes"):
		d.nodes = dir.nodes
	case dir.nodes != 0 && dir.nodes != d.nodes:
		return fmt.Errorf("%s holds a cluster of %d, not %d; leave out --nodes, or choose another --data-dir", d.dir, dir.nodes, d.nodes)
	}
	if err := d.checkPorts(); err != nil {
		return err
	}
	secure := c.Bool("secure") || dir.secure && !c.IsSet("secure")
	if err := dir.record(devRecord{Nodes: d.nodes, Secure: secure}); err != nil {
		return err
	}
	if secure {
		if err := d.secure(); err != nil {
			return err
		}
	}

	defer d.stop()
	if err := d.start(c.Context); err != nil {
		return err
	}
	if err := d.describe(c.App.Writer, dir.nodes != 0); err != nil {
		return err
	}
	return d.watch(c.Context)
}

// planDev checks the flags here, so that a mistake is reported once and not by each node.
func planDev(c *cli.Context) (*devCluster, error) {
	d := &devCluster{port: c.Int("port"), nodes: c.Int("nodes"), messages: c.App.ErrWriter, running: map[int]*child{}, exits: make(chan *child, maxDevNodes)}
	if d.nodes < 1 || d.nodes > maxDevNodes {
		return nil, cmdline.Usagef("--nodes cannot be %d; it takes 1 to %d", d.nodes, maxDevNodes)
	}
	if highest := math.MaxUint16 - httpPortOffset - d.nodes + 1; d.port < 1 || d.port > highest {
		return nil, cmdline.Usagef("--port cannot be %d; it takes 1 to %d", d.port, highest)
	}
	if c.String("data-dir") == "" {
		return nil, cmdline.Usagef("--data-dir cannot be empty")
	}

	// Someone trying things out would take the usual delay for a hang.
	pairs := append([]string{"group.initial.rebalance.delay.ms=0"}, givenSettings(c)...)
	nodeSettings := settings.DefaultNode()
	if err := applySettings(&nodeSettings, pairs); err != nil {
		return nil, err
	}
	for _, pair := range pairs {
		d.common = append(d.common, "--set", pair)
	}
	if level := c.String("log-level"); c.IsSet("log-level") && level != "" {
		if _, err := logLevel(level); err != nil {
			return nil, err
		}
		d.common = append(d.common, "--log-level", level)
	}

	var err error
	if d.dir, err = filepath.Abs(c.String("data-dir")); err != nil {
		return nil, err
	}
	d.commands, err = findCommands()
	return d, err
}

func (d *devCluster) address(id, offset int) string {
	return "127.0.0.1:" + strconv.Itoa(d.port+id-1+offset)
}

func (d *devCluster) nodeDir(id int) string { return filepath.Join(d.dir, "node-"+strconv.Itoa(id)) }

func (d *devCluster) runArguments(id int) []string {
	peers := make([]string, d.nodes)
	for i := range peers {
		peers[i] = fmt.Sprintf("%d=%s", i+1, d.address(i+1, peerPortOffset))
	}
	return slices.Concat([]string{
		"run", "--id", strconv.Itoa(id), "--data-dir", d.nodeDir(id),
		"--listen", d.address(id, 0),
		"--peer-listen", d.address(id, peerPortOffset),
		"--http-listen", d.address(id, httpPortOffset),
		"--peers", strings.Join(peers, ","),
	}, d.common)
}

// checkPorts runs before any node starts, so that no node talks to a stranger on a peer's port.
func (d *devCluster) checkPorts() error {
	for id := 1; id <= d.nodes; id++ {
		for _, offset := range []int{0, peerPortOffset, httpPortOffset} {
			listener, err := net.Listen("tcp", d.address(id, offset))
			if errors.Is(err, syscall.EADDRINUSE) {
				return fmt.Errorf("%s is already in use; stop what listens there, or choose another --port", d.address(id, offset))
			}
			if err != nil {
				return fmt.Errorf("%w; choose another --port", err)
			}
			if err := listener.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// start returns once every node is ready.
func (d *devCluster) start(ctx context.Context) error {
	for id := 1; id <= d.nodes; id++ {
		c, err := startChild(id, d.commands.executable, d.runArguments(id), d.nodeDir(id)+".log", d.exits)
		if err != nil {
			return fmt.Errorf("cannot start node %d: %w", id, err)
		}
		d.running[id] = c
	}
	slow := time.After(devSlowStart)
	for id := 1; id <= d.nodes; {
		if isReady(ctx, d.site(id), d.tls) {
			id++
			continue
		}
		select {
		case <-time.After(25 * time.Millisecond):
		case <-slow:
			fmt.Fprintf(d.messages, "Still waiting for node %d. Its log is %s\n", id, shell.Word(d.running[id].logPath))
		case c := <-d.exits:
			delete(d.running, c.id)
			return fmt.Errorf("node %d did not start: %s", c.id, c.failure())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (d *devCluster) describe(out io.Writer, resumed bool) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	verb := "Started"
	if resumed {
		verb = "Resumed"
	}
	fmt.Fprintf(w, "%s a Highwater cluster. It is ready.\n\nNODE\tPID\tKAFKA\tPEER\tHTTP\n", verb)
	var brokers []string
	for id := 1; id <= d.nodes; id++ {
		brokers = append(brokers, d.address(id, 0))
		fmt.Fprintf(w, "%d\t%d\t%s\t%s\t%s\n", id, d.running[id].pid(), d.address(id, 0), d.address(id, peerPortOffset), d.site(id))
	}
	fmt.Fprintf(w, "\nConsole: %s\n", d.site(1))
	d.describeSignIn(w)
	fmt.Fprintf(w, "\nData: %[1]s/node-N\nLogs: %[1]s/node-N.log\n", shell.Word(d.dir))

	// With every address, the commands go on working whichever node is killed.
	fmt.Fprintf(w, "\nTry this in another terminal, in the same directory:\n\n  export %sBROKERS=%s\n", variablePrefix, strings.Join(brokers, ","))
	d.exportSignIn(w)
	if resumed {
		fmt.Fprintf(w, "  %[1]s cluster status\n  %[1]s topic list\n", d.commands.client)
	} else {
		fmt.Fprintf(w, `  %[1]s topic create orders --partitions 3
  echo '1001:Mouse,23.05' | %[1]s produce orders --key-separator :
  %[1]s consume orders --print-key --until-end
  %[1]s topic describe orders
`, d.commands.client)
	}
	fmt.Fprintln(w, "\nCtrl-C stops the cluster and keeps its data.")
	return w.Flush()
}

// watch leaves a node that ended as it is: people kill one to see the cluster do without it.
func (d *devCluster) watch(ctx context.Context) error {
	for len(d.running) > 0 {
		select {
		case c := <-d.exits:
			delete(d.running, c.id)
			fmt.Fprintf(d.messages, "\nNode %d (pid %d) has ended: %s\nTo start it again:\n\n  %s %s\n",
				c.id, c.pid(), cmdline.Printable(c.failure()), d.commands.node, shell.Line(d.runArguments(c.id)...))
		case <-ctx.Done():
			fmt.Fprintln(d.messages, "\nStopping the cluster.")
			return nil
		}
	}
	return errors.New("every node has ended; run dev again with the same --data-dir to resume the cluster")
}

// stop returns once no child is left.
func (d *devCluster) stop() {
	for _, c := range d.running {
		c.signal(syscall.SIGTERM)
		c.signal(syscall.SIGCONT) // in case it was paused
	}
	timeout := time.After(devStopTimeout)
	for len(d.running) > 0 {
		select {
		case c := <-d.exits:
			delete(d.running, c.id)
		case <-timeout:
			for _, c := range d.running {
				fmt.Fprintf(d.messages, "Killing node %d, which has not stopped in %v.\n", c.id, devStopTimeout)
				c.signal(syscall.SIGKILL)
			}
		}
	}
}
