package consume

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/clientcmd/position"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// Group makes a consumer share its topics with the other members of a group.
type Group struct {
	Name string
	// CommitEach commits every record before the next is printed. Otherwise what has been printed
	// is committed every CommitInterval, before a partition moves, and at the end.
	CommitEach     bool
	CommitInterval time.Duration
	// SessionTimeout is how long the group waits for a member that has died.
	SessionTimeout time.Duration
}

const (
	lastCommitLimit = 10 * time.Second
	leaveLimit      = 2 * time.Second
)

// pollLimit keeps a member's polls small, because a rebalance waits until a poll is printed.
// Without a group there is no limit.
func (g *Group) pollLimit() int {
	switch {
	case g == nil:
		return 0
	case g.CommitEach:
		return 50
	}
	return 2000
}

func (c *consumer) membership() []kgo.Opt {
	group := c.options.Group
	topics := make([]string, len(c.options.Topics))
	for i, topic := range c.options.Topics {
		topics[i] = topic.Name
	}
	return []kgo.Opt{
		kgo.ConsumerGroup(group.Name),
		kgo.ConsumeTopics(topics...),
		// Eager only: in a cooperative group a newcomer first gets nothing, and would take that for
		// the end. The last two are for sharing a group with other clients' defaults.
		kgo.Balancers(kgo.StickyBalancer(), kgo.RangeBalancer(), kgo.RoundRobinBalancer()),
		kgo.SessionTimeout(group.SessionTimeout),
		kgo.HeartbeatInterval(min(time.Second, group.SessionTimeout/3)),
		// Together these commit only what was printed, and all of it before a partition moves.
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(group.CommitInterval),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(c.assigned),
		kgo.OnPartitionsRevoked(c.revoked),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { c.goal.unassign() }),
		kgo.AdjustFetchOffsetsFn(c.chooseStarts),
	}
}

func (c *consumer) assigned(_ context.Context, _ *kgo.Client, assignment map[string][]int32) {
	var parts []string
	for _, topic := range slices.Sorted(maps.Keys(assignment)) {
		if ids := assignment[topic]; len(ids) > 0 {
			parts = append(parts, fmt.Sprintf("%s %v", topic, slices.Sorted(slices.Values(ids))))
		}
	}
	if len(parts) > 0 {
		c.options.Notify("assigned " + strings.Join(parts, ", "))
		return
	}
	c.options.Notify("assigned nothing: other members of the group hold every partition")
	c.goal.assign(nil)
}

func (c *consumer) revoked(ctx context.Context, client *kgo.Client, _ map[string][]int32) {
	c.goal.unassign()
	if err := c.commit(ctx, client, lastCommitLimit); err != nil && ctx.Err() == nil {
		c.options.Notify(err.Error())
	}
}

// chooseStarts applies --from to the partitions without a committed offset. Its offsets date from
// the start of the process, so a partition taken over later misses nothing that came since.
func (c *consumer) chooseStarts(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	starts := position.Offsets{}
	for topic, partitions := range offsets {
		for id, offset := range partitions {
			partition := position.Partition{Topic: topic, ID: types.PartitionID(id)}
			start := types.Offset(offset.EpochOffset().Offset)
			if start < 0 {
				start = c.starts[partition] // 0 for a partition added since
				partitions[id] = kgo.NewOffset().At(int64(start))
			}
			starts[partition] = start
		}
	}
	c.goal.assign(starts)
	return offsets, nil
}

// markPrinted lets the records up to last be committed.
func (c *consumer) markPrinted(ctx context.Context, last *kgo.Record) error {
	c.client.MarkCommitRecords(last)
	if !c.options.Group.CommitEach {
		return nil
	}
	err := c.commit(ctx, c.client, c.cluster.Timeout())
	if ctx.Err() != nil {
		return context.Cause(ctx) // leave commits it
	}
	return err
}

// commit commits what is printed. It takes the client because a callback may run before c has it.
func (c *consumer) commit(ctx context.Context, client *kgo.Client, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var refusal error
	for len(client.MarkedOffsets()) > 0 {
		err := client.CommitMarkedOffsets(ctx)
		if err == nil {
			break
		}
		if code, refused := errors.AsType[*kerr.Error](err); refused {
			if refusal = remote.Explain(err); !code.Retriable {
				return c.uncommitted(refusal)
			}
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			if refusal == nil {
				refusal = errors.New("the group's coordinator did not answer")
			}
			return c.uncommitted(refusal)
		}
	}
	return nil
}

func (c *consumer) uncommitted(cause error) error {
	return fmt.Errorf("cannot commit for group %q, which may get the last printed records again: %w", c.options.Group.Name, cause)
}

// leave commits what is printed, then hands the partitions over without the wait for a time-out.
func (c *consumer) leave(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	err := c.commit(ctx, c.client, min(c.cluster.Timeout(), lastCommitLimit))
	c.client.AllowRebalance()
	ctx, cancel := context.WithTimeout(ctx, leaveLimit)
	defer cancel()
	_ = c.client.LeaveGroupContext(ctx) // if this fails, the session times out instead
	return err
}

// judgeSession returns an error if joining the group again cannot help.
func (c *consumer) judgeSession(err error) error {
	name := c.options.Group.Name
	switch code, refused := errors.AsType[*kerr.Error](err); {
	case !refused:
	case errors.Is(code, kerr.InvalidSessionTimeout):
		return fmt.Errorf("the cluster does not allow a session timeout of %v; choose a --session-timeout between its group.min.session.timeout.ms and group.max.session.timeout.ms", c.options.Group.SessionTimeout)
	case errors.Is(code, kerr.InconsistentGroupProtocol):
		return fmt.Errorf("the members of group %q use none of the assignors sticky, range and roundrobin; choose another group", name)
	case errors.Is(code, kerr.UnknownMemberID), errors.Is(code, kerr.IllegalGeneration):
		c.options.Notify(fmt.Sprintf("group %q went on without this member; joining again, and uncommitted records may be printed twice", name))
	case code.Retriable:
		c.refusal = remote.Explain(err)
	default:
		return fmt.Errorf("cannot join group %q: %w", name, remote.Explain(err))
	}
	return nil
}
