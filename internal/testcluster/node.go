package testcluster

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"highwater/internal/types"
)

// Node is one node of a Cluster. It keeps its addresses and directory across restarts.
// Its methods are for one goroutine at a time.
type Node struct {
	ID                       types.NodeID
	Addr, PeerAddr, HTTPAddr string
	Dir                      string

	t       testing.TB
	flags   []string
	tls     *tls.Config // Admin's, or nil
	process *Process    // nil once the test has ended it
	log     output
	paused  bool
	damaged bool
	removed bool
}

// Command returns the command that runs this node, for a test that expects it to fail.
// A flag among extra overrides the node's own.
func (n *Node) Command(extra ...string) *exec.Cmd {
	n.t.Helper()
	return NodeCommand(n.t, slices.Concat([]string{
		"run", "--id", fmt.Sprint(n.ID), "--data-dir", n.Dir,
		"--listen", n.Addr, "--peer-listen", n.PeerAddr, "--http-listen", n.HTTPAddr,
	}, n.flags, extra)...)
}

// Start starts the node, with extra flags for this run only. It does not wait: see WaitReady.
func (n *Node) Start(extra ...string) {
	n.t.Helper()
	n.StartWith(n.Command(extra...))
}

// StartWith is Start with a command of the test's own, which must run a node on n's addresses and directory.
func (n *Node) StartWith(cmd *exec.Cmd) {
	n.t.Helper()
	if n.process != nil {
		n.t.Fatalf("node %d is started already", n.ID)
	}
	cmd.Stdout, cmd.Stderr = &n.log, &n.log
	n.note("start")
	n.process, n.paused = spawn(n.t, cmd), false
}

// WaitReady waits until the node's /readyz says so.
func (n *Node) WaitReady() {
	n.t.Helper()
	Eventually(n.t, fmt.Sprintf("node %d to be ready", n.ID), func() error {
		if !n.Running() {
			n.t.Fatalf("node %d is not running, so it will not be ready", n.ID)
		}
		return ready(n.HTTP(), n.URL("/readyz"))
	})
}

// Ready returns nil if the node with this HTTP address says that it is ready.
func Ready(httpAddr string) error { return ready(httpClient(nil), "http://"+httpAddr+"/readyz") }

// URL returns the address of a path on the node's HTTP port.
func (n *Node) URL(path string) string {
	if n.tls != nil {
		return "https://" + n.HTTPAddr + path
	}
	return "http://" + n.HTTPAddr + path
}

// HTTP returns a client for the node's HTTP port, which in a Secure cluster acts as Admin.
func (n *Node) HTTP() *http.Client { return httpClient(n.tls) }

func httpClient(config *tls.Config) *http.Client {
	return &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: config}}
}

func ready(client *http.Client, url string) error {
	client.Timeout = 5 * time.Second
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", response.Status, reason)
	}
	return nil
}

// Running reports whether the node's process exists, paused or not.
func (n *Node) Running() bool { return n.process != nil && n.process.Running() }

// Pid returns the id of the node's process.
func (n *Node) Pid() int {
	n.t.Helper()
	return n.running().Pid()
}

func (n *Node) running() *Process {
	n.t.Helper()
	if !n.Running() {
		n.t.Fatalf("node %d is not running", n.ID)
	}
	return n.process
}

// Kill sends SIGKILL, and waits until the process is gone.
func (n *Node) Kill() {
	n.t.Helper()
	n.note("SIGKILL")
	n.running().Kill()
	n.process = nil
}

// Stop sends SIGTERM, and waits for the node to exit with 0.
func (n *Node) Stop() {
	n.t.Helper()
	n.running()
	n.terminate()
	n.awaitCleanExit()
}

func (n *Node) terminate() {
	n.note("SIGTERM")
	n.process.Signal(syscall.SIGTERM)
	n.process.Signal(syscall.SIGCONT)
}

func (n *Node) awaitCleanExit() {
	n.t.Helper()
	cmd := n.process.cmd
	code := n.Wait()
	// A node that was only just started has no handler for the signal yet.
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); code != 0 && status.Signal() != syscall.SIGTERM {
		n.t.Errorf("node %d did not stop cleanly: %v", n.ID, cmd.ProcessState)
	}
}

// Wait waits for a node that is expected to end by itself, and returns its exit code.
func (n *Node) Wait() int {
	n.t.Helper()
	code := n.process.Wait().ExitCode
	n.process = nil
	return code
}

// WaitRemoved takes a node that the cluster has removed out of Nodes. If it was started, it must
// end by itself and say why.
func (n *Node) WaitRemoved() {
	n.t.Helper()
	n.removed = true
	if n.process == nil {
		return
	}
	if code := n.Wait(); code != 1 || !strings.Contains(n.Log(), "has been removed from") {
		n.t.Fatalf("node %d ended with %d, and must end with 1 and say that it has been removed", n.ID, code)
	}
}

// Pause sends SIGSTOP, and waits until all the node's threads have stopped.
func (n *Node) Pause() {
	n.t.Helper()
	if n.paused {
		return
	}
	n.paused = true
	n.note("SIGSTOP")
	n.running().Signal(syscall.SIGSTOP)
	Eventually(n.t, fmt.Sprintf("node %d to pause", n.ID), func() error {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(n.Pid(), &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		if err == nil && (pid == 0 || !status.Stopped()) {
			err = syscall.EAGAIN
		}
		return err
	})
}

// Resume undoes Pause.
func (n *Node) Resume() {
	n.t.Helper()
	n.paused = false
	n.note("SIGCONT")
	n.running().Signal(syscall.SIGCONT)
}

// Wipe deletes the data directory of a node that is not running.
func (n *Node) Wipe() {
	n.t.Helper()
	if n.Running() {
		n.t.Fatalf("node %d is running; stop it before wiping it", n.ID)
	}
	n.note("wipe")
	if err := os.RemoveAll(n.Dir); err != nil {
		n.t.Fatal(err)
	}
}

// ExpectDamage excuses the node's directory from the check at the test's end.
func (n *Node) ExpectDamage() { n.damaged = true }

// Log returns the output of all the node's runs so far.
func (n *Node) Log() string { return n.log.String() }

// note marks in the log what the test did, and when.
func (n *Node) note(event string) {
	fmt.Fprintf(&n.log, "%s [TEST]  %s\n", time.Now().Format("2006-01-02T15:04:05.000Z0700"), event)
}

// check fails the test for what a stopped node left in its log or on disk.
func (n *Node) check() {
	n.t.Helper()
	if report := crashReport(n.Log()); report != "" {
		n.t.Errorf("node %d:\n%s", n.ID, report)
	}
	if entries, _ := os.ReadDir(n.Dir); len(entries) > 0 && !n.damaged {
		if result := Run(n.t, NodeCommand(n.t, "verify", n.Dir)); result.ExitCode != 0 {
			n.t.Errorf("node %d left data that does not verify: %v", n.ID, result)
		}
	}
}

func (n *Node) printLog() {
	n.t.Helper()
	const tail = 80
	lines := strings.SplitAfter(n.Log(), "\n")
	if len(lines) > tail && os.Getenv(logVariable) == "" {
		lines = append([]string{fmt.Sprintf("(%s=info prints the %d lines before)\n", logVariable, len(lines)-tail)}, lines[len(lines)-tail:]...)
	}
	n.t.Logf("log of node %d:\n%s", n.ID, strings.Join(lines, ""))
}
