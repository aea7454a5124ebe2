package consumer

import (
	"errors"
	"fmt"
)

// The errors of a Coordinator, besides those of packages membership and coordination, and metadata.ErrUnknownTopic.
var (
	ErrInvalidGroupID    = fmt.Errorf("a group id must have 1 to %d bytes", MaxGroupIDBytes)
	ErrGroupNotFound     = errors.New("there is no such group")
	ErrGroupNotEmpty     = errors.New("the group has members; stop them first")
	ErrSubscribed        = errors.New("the group is subscribed to the topic; stop its members first")
	ErrMetadataTooLarge  = errors.New("the commit's metadata is larger than offset.metadata.max.bytes")
	ErrNoRoomForMetadata = errors.New("there is no room for that much metadata; commit less, or delete unused groups")
	ErrUnstable          = errors.New("an open transaction has staged another offset; try again")
	ErrTooManyGroups     = errors.New("there is no room for more group state; delete unused groups or raise max.groups")
)
