//go:build !linux

package process

import "syscall"

// childAttributes keeps Ctrl-C from a node. It stops when its standard input ends with the harness.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
