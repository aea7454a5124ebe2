package membership

import "errors"

// The refusals of the protocol. Each has a Kafka error code of its own.
var (
	ErrUnknownMember         = errors.New("the group has no such member; join it again")
	ErrIllegalGeneration     = errors.New("the group is in another generation; join it again")
	ErrRebalanceInProgress   = errors.New("the group is rebalancing; join it again")
	ErrMemberIDRequired      = errors.New("join again with the member id in this reply")
	ErrFencedInstance        = errors.New("another consumer has taken over this group.instance.id")
	ErrInconsistentProtocol  = errors.New("the member supports no assignment protocol that all other members do")
	ErrInvalidSessionTimeout = errors.New("the session timeout is outside group.min.session.timeout.ms and group.max.session.timeout.ms")
	ErrGroupFull             = errors.New("the group has no room for more members or subscriptions")
	ErrAssignmentTooLarge    = errors.New("the group has no room for assignments this large")
)
