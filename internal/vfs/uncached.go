package vfs

import (
	"errors"
	"os"
	"syscall"
	"unsafe"
)

// alignment is the unit of uncached I/O. It suits the sectors of any disk, and the pages of most machines.
const alignment = 4096

// OpenUncached opens a file for writes that bypass the page cache, where the system has those. Each
// must be a multiple of alignment, at such a position, from an AlignedBuffer. They still need a Sync.
func OpenUncached(fs FS, path string) (File, error) {
	if os.Getpagesize() > alignment { // ZFS would take the flag, and refuse each write of less than a page.
		return fs.OpenFile(path, os.O_RDWR)
	}
	f, err := fs.OpenFile(path, os.O_RDWR|uncachedFlag)
	if errors.Is(err, syscall.EINVAL) {
		return fs.OpenFile(path, os.O_RDWR)
	}
	return f, err
}

// AlignedBuffer returns zeros that start at a multiple of alignment in memory.
func AlignedBuffer(size int) []byte {
	b := make([]byte, size+alignment)
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) % alignment)
	return b[skip : skip+size : skip+size]
}
