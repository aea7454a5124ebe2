// Package batch reads and checks Kafka record batches (magic 2), the unit that producers send,
// the log stores and consumers receive. A batch stays in its wire form throughout, compressed or
// not: this package reads it in place, and rewrites only header fields. Filter alone, which takes
// records out, encodes a batch anew.
package batch
