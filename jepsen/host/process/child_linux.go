package process

import "syscall"

// childAttributes keeps Ctrl-C from a node, and has the kernel kill it with the harness.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
