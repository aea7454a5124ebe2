package diskspace

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// blockSize is the unit of the counts. Bsize is only the best size for a transfer, and on virtiofs much larger.
func blockSize(stat *unix.Statfs_t) int64 { return cmp.Or(stat.Frsize, stat.Bsize) }
