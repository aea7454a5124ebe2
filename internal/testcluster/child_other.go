//go:build !linux

package testcluster

import "syscall"

// childAttributes can do nothing here for a test process that dies without cleaning up.
func childAttributes() *syscall.SysProcAttr { return nil }
