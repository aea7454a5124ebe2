// Package partition is one replica of a partition: a Raft instance over a segment log.
//
// The log end offset is the next offset at the replica's last log index, and the high watermark
// is the next offset at its commit index. A Replica takes writes and serves reads only while it has
// a Lead, which begins once it has applied an entry of its own term. Before that, its high
// watermark could be behind the previous leader's.
package partition
