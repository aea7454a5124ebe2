package remote

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// RefusalError is an error code from a node, with the node's own explanation if it gave one.
type RefusalError struct {
	Code    *kerr.Error
	Message string
}

// Refused returns the *RefusalError for an error code of a reply, or nil for code 0.
func Refused(code int16, message *string) error {
	if code == 0 {
		return nil
	}
	r := &RefusalError{Code: kerr.TypedErrorForCode(code)}
	if message != nil {
		r.Message = *message
	}
	return r
}

// Explain turns one of franz-go's bare error codes into a *RefusalError. Other errors pass unchanged.
func Explain(err error) error {
	if _, done := errors.AsType[*RefusalError](err); done {
		return err
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return &RefusalError{Code: code}
	}
	return err
}

// meanings words the codes that users meet without a message, in Highwater's terms.
var meanings = map[*kerr.Error]string{
	kerr.NotEnoughReplicas:            "fewer replicas are in sync than min.insync.replicas requires",
	kerr.NotEnoughReplicasAfterAppend: "the records reached fewer replicas than min.insync.replicas requires",
	kerr.RequestTimedOut:              "a majority did not confirm the change in time, and it may still take effect",
	kerr.LeaderNotAvailable:           "the partition has no leader",
	kerr.NotLeaderForPartition:        "the partition has no settled leader",
	kerr.NotController:                "the metadata group has no leader, which needs a majority of its nodes",
	kerr.CoordinatorNotAvailable:      "there is no coordinator, which needs a majority of its nodes",
	kerr.UnknownTopicOrPartition:      "the topic does not exist any more",
	kerr.KafkaStorageError:            "the leader cannot use its disk; see its log",

	kerr.TopicAuthorizationFailed:           "no rule lets this user do that with the topic",
	kerr.GroupAuthorizationFailed:           "no rule lets this user do that with the group",
	kerr.TransactionalIDAuthorizationFailed: "no rule lets this user do that with the transactional id",
	kerr.ClusterAuthorizationFailed:         "no rule lets this user do that with the cluster",
}

func (r *RefusalError) Error() string {
	text := r.Message
	if text == "" {
		text = meanings[r.Code]
	}
	if text == "" {
		text = r.Code.Description
	}
	return fmt.Sprintf("%s (%s)", strings.TrimSuffix(text, "."), r.Code.Message)
}

// Unwrap lets errors.Is match the code.
func (r *RefusalError) Unwrap() error { return r.Code }
