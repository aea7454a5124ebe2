// Package journal lets the small writes of many logs share one sync.
//
// A log writes to its own file without syncing it, and commits a copy to the journal: a ring in one
// file, whose blocks are overwritten, so that a sync writes no metadata. After a crash the copies
// are replayed. Before their room is used again, the logs are made to sync their own files.
//
// No writer waits for room or for a repair. When the journal is full or has failed, it declines,
// and the log syncs its own file. docs/storage.md has the format and the crash argument.
package journal
