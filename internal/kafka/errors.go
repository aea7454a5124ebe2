package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/consumer"
	"highwater/consumer/membership"
	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/batch"
	"highwater/internal/cluster"
	"highwater/internal/coordination"
	"highwater/internal/settings"
	"highwater/internal/transaction"
	"highwater/partition"
)

// errorCodes gives Kafka's code for each error. The first match counts.
var errorCodes = []struct {
	err  error
	code *kerr.Error
}{
	// Clients take most codes to mean "not written". Only a time-out leaves the outcome open, so
	// these come first, whatever cause they wrap.
	{partition.ErrOutcomeUnknown, kerr.RequestTimedOut},
	{cluster.ErrOutcomeUnknown, kerr.RequestTimedOut},

	{partition.ErrNotLeader, kerr.NotLeaderForPartition},
	{partition.ErrNotEnoughReplicasAfterAppend, kerr.NotEnoughReplicasAfterAppend},
	{partition.ErrNotEnoughReplicas, kerr.NotEnoughReplicas},
	{partition.ErrOffsetOutOfRange, kerr.OffsetOutOfRange},
	{partition.ErrFencedEpoch, kerr.FencedLeaderEpoch},
	{partition.ErrUnknownEpoch, kerr.UnknownLeaderEpoch},
	{partition.ErrStorage, kerr.KafkaStorageError},
	{partition.ErrDiskFull, kerr.KafkaStorageError},
	{fsm.ErrOutOfOrderSequence, kerr.OutOfOrderSequenceNumber},
	{fsm.ErrStaleProducerEpoch, kerr.InvalidProducerEpoch},
	{fsm.ErrNotEnlisted, kerr.InvalidTxnState},
	{fsm.ErrTransactionOpen, kerr.InvalidTxnState},

	{batch.ErrCorrupt, kerr.CorruptMessage},
	{batch.ErrInvalid, kerr.InvalidRecord},
	{batch.ErrTooLarge, kerr.MessageTooLarge},
	{batch.ErrUnknownCodec, kerr.UnsupportedCompressionType},

	{access.ErrBadLogin, kerr.SaslAuthenticationFailed},
	{access.ErrMalformedLogin, kerr.SaslAuthenticationFailed},
	{access.ErrBusy, kerr.RequestTimedOut}, // clients give up for good on a failed login

	{metadata.ErrTopicExists, kerr.TopicAlreadyExists},
	{metadata.ErrUnknownTopic, kerr.UnknownTopicOrPartition},
	{metadata.ErrInvalidTopic, kerr.InvalidTopicException},
	{metadata.ErrInvalidPartitions, kerr.InvalidPartitions},
	{metadata.ErrInvalidReplicationFactor, kerr.InvalidReplicationFactor},
	{metadata.ErrInvalidAssignment, kerr.InvalidReplicaAssignment},
	{metadata.ErrUnknownNode, kerr.BrokerIDNotRegistered},
	{metadata.ErrNoMove, kerr.NoReassignmentInProgress},
	{metadata.ErrUnknownUser, kerr.ResourceNotFound},
	{metadata.ErrInvalidAccess, kerr.InvalidRequest},
	{metadata.ErrAccessLimit, kerr.PolicyViolation},
	{metadata.ErrUnsafe, kerr.PolicyViolation},
	{metadata.ErrElectionNotNeeded, kerr.ElectionNotNeeded},
	{metadata.ErrPreferredUnavailable, kerr.PreferredLeaderNotAvailable},
	{metadata.ErrOutdated, kerr.NotController}, // nothing was done, and admin clients ask again
	{settings.ErrInvalid, kerr.InvalidConfig},
	{cluster.ErrChangeTooLarge, kerr.PolicyViolation},
	{cluster.ErrNoController, kerr.NotController},

	{membership.ErrUnknownMember, kerr.UnknownMemberID},
	{membership.ErrIllegalGeneration, kerr.IllegalGeneration},
	{membership.ErrRebalanceInProgress, kerr.RebalanceInProgress},
	{membership.ErrMemberIDRequired, kerr.MemberIDRequired},
	{membership.ErrFencedInstance, kerr.FencedInstanceID},
	{membership.ErrInconsistentProtocol, kerr.InconsistentGroupProtocol},
	{membership.ErrInvalidSessionTimeout, kerr.InvalidSessionTimeout},
	{membership.ErrGroupFull, kerr.GroupMaxSizeReached},
	{membership.ErrAssignmentTooLarge, kerr.MessageTooLarge},

	// Every client retries a request to a coordinator on these three codes, and not all do on a time-out.
	{coordination.ErrNotCoordinator, kerr.NotCoordinator},
	{coordination.ErrUnavailable, kerr.CoordinatorLoadInProgress},
	{coordination.ErrNoCoordinator, kerr.CoordinatorNotAvailable},
	{coordination.ErrOutcomeUnknown, kerr.CoordinatorNotAvailable},

	{consumer.ErrInvalidGroupID, kerr.InvalidGroupID},
	{consumer.ErrGroupNotFound, kerr.GroupIDNotFound},
	{consumer.ErrGroupNotEmpty, kerr.NonEmptyGroup},
	{consumer.ErrSubscribed, kerr.GroupSubscribedToTopic},
	{consumer.ErrMetadataTooLarge, kerr.OffsetMetadataTooLarge},
	{consumer.ErrNoRoomForMetadata, kerr.OffsetMetadataTooLarge},
	{consumer.ErrTooManyGroups, kerr.PolicyViolation},
	{consumer.ErrUnstable, kerr.UnstableOffsetCommit},

	{transaction.ErrBusy, kerr.ConcurrentTransactions},
	{transaction.ErrInvalidID, kerr.InvalidRequest},
	{transaction.ErrInvalidTimeout, kerr.InvalidTransactionTimeout},
	{transaction.ErrUnknownID, kerr.TransactionalIDNotFound},
	{transaction.ErrUnknownProducer, kerr.InvalidProducerIDMapping},
	{transaction.ErrFenced, kerr.ProducerFenced},
	{transaction.ErrInvalidState, kerr.InvalidTxnState},
	{transaction.ErrNotAttempted, kerr.OperationNotAttempted},
	{transaction.ErrTooManyIDs, kerr.PolicyViolation},
	{transaction.ErrTooLarge, kerr.PolicyViolation},
	{coordination.ErrRefused, kerr.PolicyViolation},

	{context.DeadlineExceeded, kerr.RequestTimedOut},
	{context.Canceled, kerr.RequestTimedOut},
}

var denialCodes = map[access.ResourceType]*kerr.Error{
	access.ClusterType:         kerr.ClusterAuthorizationFailed,
	access.TopicType:           kerr.TopicAuthorizationFailed,
	access.GroupType:           kerr.GroupAuthorizationFailed,
	access.TransactionalIDType: kerr.TransactionalIDAuthorizationFailed,
}

// refusalError is an error that only the protocol knows, and that therefore names its own code.
type refusalError struct {
	code    *kerr.Error
	message string
}

func (e *refusalError) Error() string { return e.message }

func refuse(code *kerr.Error, format string, args ...any) error {
	return &refusalError{code: code, message: fmt.Sprintf(format, args...)}
}

func errRepeated(what string) error {
	return refuse(kerr.InvalidRequest, "the request names this %s more than once", what)
}

// errorCode returns Kafka's code for err, and 0 for nil.
func (s *Server) errorCode(err error) int16 {
	if err == nil {
		return 0
	}
	if refusal, ok := errors.AsType[*refusalError](err); ok {
		return refusal.code.Code
	}
	if denial, ok := errors.AsType[*access.DeniedError](err); ok {
		return denialCodes[denial.Resource.Type].Code
	}
	for _, known := range errorCodes {
		if errors.Is(err, known.err) {
			return known.code.Code
		}
	}
	s.warn("a request failed with an unexpected error", "error", err)
	return kerr.UnknownServerError.Code
}

// readErrorCode is errorCode for reading a partition. A read times out when the leader cannot
// confirm that it leads, and consumers treat REQUEST_TIMED_OUT there as fatal.
func (s *Server) readErrorCode(err error) int16 {
	if code := s.errorCode(err); code != kerr.RequestTimedOut.Code {
		return code
	}
	return kerr.NotLeaderForPartition.Code
}

// transactionErrorCode is errorCode for a producer's request, whose version may be older than PRODUCER_FENCED.
func (s *Server) transactionErrorCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, transaction.ErrFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return s.errorCode(err)
}

const (
	// maxMessageBytes keeps a message that quotes the client's text within what a reply can carry.
	maxMessageBytes = 1000
	// maxExplainedBytes bounds all messages of a reply, where each of a topic's partitions may repeat its name.
	maxExplainedBytes = 256 << 10
)

// explain returns the code and the message for err. kmsg drops the message where a version has none.
func (s *Server) explain(c call, err error) (int16, *string) {
	if err == nil || c.explained.Load() >= maxExplainedBytes {
		return s.errorCode(err), nil
	}
	message := err.Error()
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "..."
	}
	c.explained.Add(int32(len(message)))
	return s.errorCode(err), new(strings.ToValidUTF8(message, "?"))
}
