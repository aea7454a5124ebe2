// Package cluster makes a node part of its cluster. It forms the cluster, runs the metadata group,
// keeps the node's replicas in step with that group's state, and knows who leads each partition.
//
// Only changes to topics and nodes need the metadata group. Each node keeps the last state that it
// applied, and learns of leaders from the leaders themselves, so partitions go on without it.
//
// A change of placement takes four steps, each safe to repeat after a crash. The metadata records a
// target (moves.go, drain.go). The new nodes open empty replicas (placement.go). The partition's
// leader changes its Raft group, and then has the metadata finish the move (steer.go). On that
// order the old nodes delete their replicas (placement.go again).
package cluster
