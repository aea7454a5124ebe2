// Package admin defines the calls that Highwater adds to the Kafka protocol, for what Kafka's own
// APIs cannot say, such as each replica's high watermark or the draining of a node.
package admin
