// Package kafka serves the Kafka protocol on a node's client port.
//
// The table in apis.go lists what is served. To add an API, write a file with its request's layout
// and its handler, and add a row. The row says what rights the request needs, and the handler asks
// for them with the helpers in authorize.go. A handler may block for as long as it needs: its
// context ends when the client hangs up or the node stops. errors.go is the one place where errors
// become Kafka's codes.
//
// A connection's requests take effect and are answered in order. Only Produce requests overlap:
// each enters Raft as it is read, while earlier ones wait for their commit.
package kafka
