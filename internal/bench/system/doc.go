// Package system starts, watches and stops what the benchmark measures: three nodes of Highwater or
// of NATS JetStream, a Kafka cluster that someone else has started, and the bare disk.
package system
