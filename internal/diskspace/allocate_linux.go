package diskspace

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives a file blocks without writing them. The file's size stays 0, so that a copy of
// the data directory does not carry them along.
func allocate(f *os.File, size int64) error {
	return os.NewSyscallError("fallocate", unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size))
}
