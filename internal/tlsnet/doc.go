// Package tlsnet puts TLS on a node's connections, and explains the handshakes that fail.
//
// Its Conn keeps three traits of a TCP connection that crypto/tls gives up and the servers rely on:
// many buffers leave in one system call, a write goes on after its deadline has passed, and Close
// never waits. Its functions take plain connections too, so a server has one path for both.
package tlsnet
