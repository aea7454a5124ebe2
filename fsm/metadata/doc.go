// Package metadata is the state machine of the metadata group: nodes, topics, their settings, the
// placement of their replicas, and users with their rules and quotas. It is deterministic, and reads
// no clock, network or disk.
//
// A State never changes. Applying a Command gives a new one, so readers need no lock.
// The planners only read a State, and what they choose goes into a Command.
package metadata
