package partition

import "errors"

// Errors of a write. All but ErrOutcomeUnknown and ErrNotEnoughReplicasAfterAppend mean that it
// was not written, and never will be.
var (
	ErrNotLeader                    = errors.New("this node does not lead the partition")
	ErrOutcomeUnknown               = errors.New("the write was not confirmed, and may or may not be committed")
	ErrDiskFull                     = errors.New("the disk is nearly full on the partition's leader, or on too many of its replicas; trim topics or add space")
	ErrNotEnoughReplicas            = errors.New("too few replicas are in sync")
	ErrNotEnoughReplicasAfterAppend = errors.New("the write is committed, but too few replicas are in sync")
)

// Errors of a read, besides ErrNotLeader.
var (
	ErrOffsetOutOfRange = errors.New("the offset is outside the log")
	ErrFencedEpoch      = errors.New("the request names an older leader epoch")
	ErrUnknownEpoch     = errors.New("the request names a newer leader epoch")
	ErrStorage          = errors.New("the replica cannot read its log")
)

// ErrRestart is the Err of a replica that has stopped in order to change its files, which its Close
// does. That is no fault, and its owner opens another at once.
var ErrRestart = errors.New("the replica is restarting")

var errDiskHung = errors.New("a write to the disk took longer than log.disk.timeout.ms")
