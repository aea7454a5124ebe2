package transaction

import (
	"errors"
	"fmt"
)

// The errors of a Coordinator, besides those of package coordination and metadata.ErrUnknownTopic.
var (
	// ErrBusy asks the client to try the same node again.
	ErrBusy = errors.New("an earlier transaction has not reached all its partitions, or a backup holds commits; try again")

	ErrInvalidID       = fmt.Errorf("a transactional id must have 1 to %d bytes", maxIDBytes)
	ErrInvalidTimeout  = errors.New("a transaction timeout must be positive, and at most transaction.max.timeout.ms")
	ErrUnknownID       = errors.New("there is no such transactional id")
	ErrUnknownProducer = errors.New("the transactional id has expired, or belongs to another producer id")
	ErrFenced          = errors.New("the producer was replaced, its transaction timed out or was aborted by an operator, or its coordinator was recovered")
	ErrInvalidState    = errors.New("the request does not fit the state of the transaction")
	ErrTooManyIDs      = errors.New("there is no room for another transactional id; reuse ids or raise max.transactional.ids")
	ErrTooLarge        = fmt.Errorf("a transaction may have %d partitions and %d groups, if its coordinator has room", maxPartitions, maxGroups)
	// ErrNotAttempted is for the other partitions of a request that names an unknown one.
	ErrNotAttempted = errors.New("the partition was not added, because another could not be")
)
