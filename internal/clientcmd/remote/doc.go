// Package remote is the client's connection to a cluster.
//
// A Kafka client sends some requests to an arbitrary node, and a node that is frozen or cut off
// holds them for many seconds, because its port still accepts connections. So this package pings
// every node that it dials, refuses to dial one that does not answer, and drops the connections to
// one that falls silent. The Kafka client then turns to another node at once.
//
// The connection that carries the pings also signs in, so it is the one that finds and words a wrong
// password, a certificate that either side refuses, or TLS on one side only.
package remote
