package system

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// childAttributes keeps Ctrl-C from a node, which this program ends, and lets none outlive it.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func syncData(f *os.File) error { return unix.Fdatasync(int(f.Fd())) }

func syncFileSystem(dir *os.File) error { return unix.Syncfs(int(dir.Fd())) }
