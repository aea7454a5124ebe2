// Package cluster makes a node part of its cluster. It forms the cluster, runs the metadata group,
// keeps the node's replicas in step with that group's state, and knows who leads each partition.
//
// Only changes to topics and nodes need the metadata group. Each node keeps the last state that it
// applied, and learns of leaders from the leaders themselves, so partitions go on without it.
package cluster
