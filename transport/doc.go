// Package transport carries all traffic between nodes.
//
// A Mesh keeps three connections to each peer, however many Raft groups the two share: one for
// votes and heartbeats, one for log entries, and one for calls between the layers above. Each
// group gets an Endpoint, which is its raft.Transport.
//
// Raft runs without timers, and the Mesh keeps the time for all groups. One roll to each peer takes
// the place of their heartbeats, and one goroutine that of their leases and election timeouts. The
// appends of an idle group are parked.
//
// The transport sees every message of hashicorp/raft, so it is also where that library's gaps are
// closed: it bounds an append in bytes, keeps a follower's commit index off unproven entries,
// tracks followers' progress, confirms leadership for reads, silences a leader whose disk hangs, and
// has a follower copy what appends can no longer bring it.
package transport
