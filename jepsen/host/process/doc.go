// Package process runs nodes as children of the harness, for the hosts that live on its machine.
// A node ends when the harness does, however that happens.
package process
