package consumer

import (
	"errors"
	"fmt"
)

// The errors of a Coordinator, besides those of package membership and metadata.ErrUnknownTopic.
var (
	// ErrNotCoordinator sends the client to look for the coordinator again. No offset was changed.
	ErrNotCoordinator = errors.New("this node does not coordinate the group; ask which one does")
	// ErrNoCoordinator says that there is none to be found.
	ErrNoCoordinator = errors.New("the group has no coordinator at the moment; check that a majority of the nodes is up, and try again")
	// ErrUnavailable asks the client to try the same node again. No offset was changed.
	ErrUnavailable = errors.New("the group's state cannot be reached at the moment; try again")
	// ErrOutcomeUnknown reports a change that may or may not take effect.
	ErrOutcomeUnknown = errors.New("the change could not be confirmed; send it again")

	ErrInvalidGroupID   = fmt.Errorf("a group id must have 1 to %d bytes", maxGroupIDBytes)
	ErrGroupNotFound    = errors.New("there is no such group")
	ErrGroupNotEmpty    = errors.New("the group has members; stop them first")
	ErrSubscribed       = errors.New("the group is subscribed to the topic; stop its members first")
	ErrMetadataTooLarge = errors.New("the commit's metadata is larger than offset.metadata.max.bytes")
	ErrTooManyGroups    = errors.New("there is no room for more group state; delete unused groups or raise max.groups")
)
