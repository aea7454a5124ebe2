//go:build !linux

package vfs

// Direct is OS. Only on Linux do large reads and writes go around the page cache.
var Direct = OS
