package vfs

import "golang.org/x/sys/unix"

const uncachedFlag = unix.O_DIRECT

// Sync is fdatasync, which spares the write of the file's times. On macOS the embedded
// os.File.Sync serves instead: it issues F_FULLFSYNC, which also empties the drive's cache.
func (f osFile) Sync() error { return f.call("fdatasync", unix.Fdatasync) }
