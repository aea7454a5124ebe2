// Package node assembles a running node: its data directory, its part in the cluster, and its
// listeners for clients, peers and HTTP.
package node
