// Package raftgroup runs one hashicorp/raft instance among thousands in a process. Partitions and
// the metadata group both build on it.
//
// It keeps the library's habits from harming the node. A storage fault stops one instance, where
// the library would panic. The log is never trimmed. No future is ever waited on, as futures can
// hang at shutdown: whoever submits an entry learns its fate from the state machine.
package raftgroup
