// Package gate decides which connections a port keeps when there are too many.
//
// A Count refuses newcomers, and suits clients that are known. A Lobby puts out someone who is
// there, and suits strangers, who could otherwise keep everyone out by doing nothing.
package gate
