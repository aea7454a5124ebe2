package metadata

import (
	"errors"
	"fmt"

	"highwater/internal/types"
)

// The kinds of refusal, for errors.Is. Their texts cross the network, so they never change.
var (
	ErrTopicExists              = errors.New("topic exists")
	ErrUnknownTopic             = errors.New("unknown topic")
	ErrInvalidTopic             = errors.New("invalid topic")
	ErrInvalidPartitions        = errors.New("invalid partition count")
	ErrInvalidReplicationFactor = errors.New("invalid replication factor")
	ErrInvalidAssignment        = errors.New("invalid replica assignment")
	ErrUnknownNode              = errors.New("unknown node")
	ErrOutdated                 = errors.New("outdated plan")
	ErrNoMove                   = errors.New("no move under way")
	ErrUnsafe                   = errors.New("unsafe change")
	ErrElectionNotNeeded        = errors.New("election not needed")
	ErrPreferredUnavailable     = errors.New("preferred leader unavailable")
	ErrUnknownUser              = errors.New("unknown user")
	ErrInvalidAccess            = errors.New("invalid user, rule or quota")
	ErrAccessLimit              = errors.New("too many users, rules or quotas")
)

var refusalKinds = []error{
	ErrTopicExists, ErrUnknownTopic, ErrInvalidTopic, ErrInvalidPartitions, ErrInvalidReplicationFactor, ErrInvalidAssignment,
	ErrUnknownNode, ErrOutdated, ErrNoMove, ErrUnsafe, ErrElectionNotNeeded, ErrPreferredUnavailable,
	ErrUnknownUser, ErrInvalidAccess, ErrAccessLimit,
}

// RefusalError says, in words fit for a user, why a command changed nothing.
type RefusalError struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

// Refuse returns a refusal of one of the kinds above.
func Refuse(kind error, format string, args ...any) error {
	return &RefusalError{Kind: kind.Error(), Message: fmt.Sprintf(format, args...)}
}

// UnknownTopic returns the refusal of a name that no topic has.
func UnknownTopic(name string) error {
	// A request gets one for each partition that it names, so it must stay small.
	quoted := fmt.Sprintf("%.*q", maxTopicNameLength, name)
	if len(name) > maxTopicNameLength || len(quoted) > maxTopicNameLength+len(`""`) {
		quoted = fmt.Sprintf("%.20q...", name)
	}
	return Refuse(ErrUnknownTopic, "topic %s does not exist", quoted)
}

// UnknownPartition returns the refusal of a partition that a topic does not have.
func UnknownPartition(t *Topic, p types.PartitionID) error {
	return Refuse(ErrUnknownTopic, "topic %q has partitions 0 to %d, not %d", t.Name, len(t.Partitions)-1, p)
}

func (r *RefusalError) Error() string { return r.Message }

func (r *RefusalError) Unwrap() error {
	for _, kind := range refusalKinds {
		if kind.Error() == r.Kind {
			return kind
		}
	}
	return nil
}
