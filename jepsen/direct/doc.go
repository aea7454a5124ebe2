// Package direct asks one node one thing, once.
//
// A full Kafka client finds the leader and retries. That hides what a deposed leader would have
// said, and whether an earlier attempt was ambiguous.
package direct
