// Package datadir owns a node's data directory: its lock, the identity that ties it to one node
// of one cluster, the two bolt files, and the directory of each replica.
package datadir
