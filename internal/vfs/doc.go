// Package vfs is the one door to the file system for everything that must survive a crash.
// It is small, so that package memfs can implement all of it and let a test fail or crash any call.
//
// Nothing is durable until it is synced: a file's contents by File.Sync, and its name
// (after a create, a rename or a removal) by FS.SyncDir on the directory that holds it.
package vfs
