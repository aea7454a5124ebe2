package diskspace

import "golang.org/x/sys/unix"

// Usage is the size of a file system, and how much of it a user may still fill, in bytes.
// Some file systems have no size.
type Usage struct{ Total, Free int64 }

// Measure returns the usage of the file system that holds a path.
func Measure(path string) (Usage, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return Usage{}, err
	}
	block := blockSize(&stat)
	return Usage{Total: int64(stat.Blocks) * block, Free: int64(stat.Bavail) * block}, nil
}
