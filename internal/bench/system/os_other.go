//go:build !linux

package system

import (
	"os"
	"syscall"
)

func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func syncData(f *os.File) error { return f.Sync() }

func syncFileSystem(*os.File) error { return syscall.Sync() }
