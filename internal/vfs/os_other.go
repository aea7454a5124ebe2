//go:build !linux

package vfs

const uncachedFlag = 0
