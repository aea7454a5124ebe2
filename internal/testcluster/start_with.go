package testcluster

import "os/exec"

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
