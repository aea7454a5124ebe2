package testcluster

import "syscall"

// childAttributes makes the kernel kill a child when the test process dies, even by a time-out.
// Strictly it is the starting thread that counts, but Go ends none unless a goroutine locked it.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
