// Package fsm is the state machine of a partition, and the format of its commands and checkpoints.
//
// The same entries give the same state on every replica: nothing here reads a clock, a network
// or a disk. The state holds no records. Those stay in the Raft log, where fetches read them.
package fsm
