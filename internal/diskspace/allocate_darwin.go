package diskspace

import (
	"os"

	"golang.org/x/sys/unix"
)

// allocate gives a file blocks without writing them. They are counted from the file's end, so it
// is emptied first.
func allocate(f *os.File, size int64) error {
	if err := f.Truncate(0); err != nil {
		return err
	}
	store := unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size}
	if err := unix.FcntlFstore(f.Fd(), unix.F_PREALLOCATE, &store); err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	return f.Truncate(size)
}
