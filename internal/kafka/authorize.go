package kafka

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/cluster"
	"highwater/internal/coordination"
	"highwater/partition"
)

// needs gives the operation that a request must be allowed on each kind of resource that it names.
// Its handler asks with onCluster, onTopic and so on before it looks a name up, so that a denial is
// the same whether or not the thing exists.
type needs struct {
	cluster, topic, group, transaction access.Operation
	// noLogin lets a client send the request before it has shown who it is.
	noLogin bool
}

// The needs of requests that no rule forbids.
var (
	anyUser     = needs{}
	beforeLogin = needs{noLogin: true}
)

func (c call) onCluster() error          { return c.require(c.needs.cluster, access.Cluster()) }
func (c call) onTopic(name string) error { return c.require(c.needs.topic, access.Topic(name)) }
func (c call) onGroup(id string) error   { return c.require(c.needs.group, access.Group(id)) }

func (c call) onTransaction(id string) error {
	return c.require(c.needs.transaction, access.TransactionalID(id))
}

// require returns a denial, which it logs, or nil.
func (c call) require(op access.Operation, r access.Resource) error {
	return c.guard.Check(c.principal, op, r)
}

// may is for a right whose lack does not fail the request, and so logs nothing.
func (c call) may(op access.Operation, r access.Resource) bool {
	return c.guard.Allowed(c.principal, op, r)
}

// sees reports whether the client may know of a resource.
func (c call) sees(r access.Resource) bool { return c.may(access.Describe, r) }

// onNewTopic decides on making a topic, for which a right on the cluster will do as well.
func (c call) onNewTopic(name string) error {
	if c.may(access.Create, access.Cluster()) {
		return nil
	}
	return c.require(access.Create, access.Topic(name))
}

// onTopicByID is onTopic for a client that gave only the id. An id is no secret, but the name may be.
func (c call) onTopicByID(t *metadata.Topic) error { return c.withoutName(t, c.onTopic(t.Name)) }

func (c call) withoutName(t *metadata.Topic, denial error) error {
	if denial != nil && !c.sees(access.Topic(t.Name)) {
		return refuse(kerr.TopicAuthorizationFailed, "%s may not describe the topic with the id %s", c.principal, t.ID)
	}
	return denial
}

// onPartitions returns the partitions whose topics are allowed, and the denials of the others.
// A denial of the whole request stands for them all.
func (c call) onPartitions(whole error, names []coordination.TopicPartition) (
	allowed []coordination.TopicPartition, denied map[coordination.TopicPartition]error,
) {
	denied = map[coordination.TopicPartition]error{}
	for topic, partitions := range runsOfTopics(names) {
		err := whole
		if err == nil {
			err = c.onTopic(topic)
		}
		if err == nil {
			allowed = append(allowed, partitions...)
			continue
		}
		for _, p := range partitions {
			denied[p] = err
		}
	}
	return allowed, denied
}

// visibleTopics returns those of a state's topics that the client may know of.
func (c call) visibleTopics(state *metadata.State) []*metadata.Topic {
	return slices.DeleteFunc(slices.Clone(state.Topics()), func(t *metadata.Topic) bool { return !c.sees(access.Topic(t.Name)) })
}

// operations returns what the client may do with a resource, as a bit for each operation.
func (c call) operations(r access.Resource) (bits int32) {
	if !c.sees(r) {
		return 0
	}
	for _, op := range r.Type.Operations() {
		if c.may(op, r) {
			bits |= 1 << op
		}
	}
	return bits
}

// audit logs a change, given how it ended: as made, as perhaps made, or not at all.
func (c call) audit(outcome error, what string, details ...any) {
	switch {
	case outcome == nil:
		c.guard.Changed(c.principal, what, details...)
	case slices.ContainsFunc(openOutcomes, func(open error) bool { return errors.Is(outcome, open) }):
		c.guard.Changed(c.principal, what, append(details, "outcome", "unknown")...)
	}
}

// openOutcomes are the errors after which a change may still take effect.
var openOutcomes = []error{
	cluster.ErrOutcomeUnknown, partition.ErrOutcomeUnknown, coordination.ErrOutcomeUnknown, context.DeadlineExceeded, context.Canceled,
}
