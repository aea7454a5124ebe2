package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// A transaction's markers reach its partitions one by one, so high watermarks that are read at any
// odd time may have it committed in one and open in another. They are therefore read while the
// coordinators decide no commit, and have finished those that they had decided. Each transaction
// is then committed in all its partitions, with its offsets, or in none.

const (
	// holdLease is the longest that commits wait, should the backup die while it holds them.
	holdLease = 5 * time.Second
	// controllerWait is how long a backup waits for a controller that it can do without.
	controllerWait = 5 * time.Second
)

// errTopicsGrew says that a transaction in the cut may have a part where the backup does not look.
var errTopicsGrew = errors.New("transactions keep reaching topics and partitions that are newer than the backup; run it again")

// cut gives each copier its goal and its groups' positions.
func (r *backupRun) cut(ctx context.Context, links links, copiers []*copier) error {
	if len(copiers) == 0 {
		return nil
	}
	err := r.cluster.Retry(ctx, func(ctx context.Context, anyNode *kgo.Client) error {
		// Commits are not to wait while a partition is being looked for.
		if err := eachCopier(ctx, links, copiers, (*copier).locate); err != nil {
			return err
		}
		hold, err := call(ctx, anyNode, admin.HoldCommits, admin.HoldCommitsArgs{LeaseMillis: holdLease.Milliseconds()}, nil)
		if errors.Is(err, kerr.ConcurrentTransactions) {
			return worthARetry("a transaction that has committed cannot reach all its partitions; see `highwater transaction list --open`")
		} else if err != nil {
			return err
		}
		err = readCut(ctx, links, copiers)
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second) // even if interrupted
		defer cancel()
		held, releaseErr := call(releasing, anyNode, admin.ReleaseCommits, hold, nil)
		if err == nil && releaseErr == nil && !held {
			return worthARetry("the coordinators did not hold back commits for long enough")
		}
		return errors.Join(err, releaseErr)
	})
	if err != nil {
		return fmt.Errorf("cannot find a point that splits no transaction: %w", err)
	}
	return eachCopier(ctx, links, copiers, (*copier).aimAtCut)
}

func worthARetry(reason string) error {
	return remote.Refused(kerr.CoordinatorNotAvailable.Code, &reason)
}

// readCut reads all positions before any high watermark. So the backup has whatever a consumer had
// produced when it committed a position, with or without a transaction.
func readCut(ctx context.Context, links links, copiers []*copier) error {
	ctx, cancel := context.WithTimeout(ctx, holdLease)
	defer cancel()
	byLeader := map[types.NodeID][]*copier{}
	for _, c := range copiers {
		byLeader[c.leader] = append(byLeader[c.leader], c)
	}
	var calls [][]*copier
	for _, led := range byLeader {
		calls = slices.AppendSeq(calls, slices.Chunk(led, admin.MaxLogsPerCall))
	}
	if err := askLeaders(ctx, links, calls, admin.ReadPositions, (*copier).setPositions); err != nil {
		return err
	}
	return askLeaders(ctx, links, calls, admin.DescribeLogs, func(c *copier, state admin.LogState) { c.cut = state })
}

// askLeaders makes each call once, for copiers that have the same leader. If it fails, they forget that leader.
func askLeaders[T any](ctx context.Context, links links, calls [][]*copier, ask admin.Call[[]admin.Log, []T], take func(*copier, T)) error {
	return each(ctx, calls, func(ctx context.Context, worker int, copiers []*copier) error {
		logs, leader := make([]admin.Log, len(copiers)), copiers[0].leader
		for i, c := range copiers {
			logs[i], c.leader = c.log, types.NoNode
		}
		answers, err := call(ctx, links[worker].client.Broker(int(leader)), ask, logs, nil)
		if err != nil {
			return err
		}
		if len(answers) != len(logs) {
			return fmt.Errorf("node %d has answered for %d of %d partitions", leader, len(answers), len(logs))
		}
		for i, c := range copiers {
			c.leader = leader
			take(c, answers[i])
		}
		return nil
	})
}

// locate waits for the partition to have a leader that answers, unless it knows of one.
func (c *copier) locate(ctx context.Context, l *link) (err error) {
	if c.leader == types.NoNode {
		_, err = l.describe(ctx, c.log, types.NoLeaderEpoch)
		c.leader = l.leader
	}
	return err
}

func (c *copier) setPositions(positions []admin.GroupPosition) {
	c.held.Groups, c.withheld = nil, nil
	for _, p := range positions {
		if p.Withheld {
			c.withheld = append(c.withheld, string(p.Group))
		} else if p.Offset >= 0 {
			c.held.Groups = append(c.held.Groups, groupOffset{anyBytes(p.Group), p.Offset, p.Epoch, anyBytes(p.Metadata)})
		}
	}
}

func (r *backupRun) noteWithheld(copiers []*copier) {
	var groups []string
	for _, c := range copiers {
		groups = append(groups, c.withheld...)
	}
	slices.Sort(groups)
	for _, group := range slices.Compact(groups) {
		r.report.notice("warning: this user may not describe group %q, so the backup lacks its positions", group)
	}
}

func (c *copier) aimAtCut(context.Context, *link) error {
	if c.cut.HighWatermark < c.next {
		return errLostRecords(c.next)
	}
	c.held.Open, c.held.TransactionsEnd, c.pastCut = c.cut.Open, c.cut.TransactionsEnd, false
	c.aim(c.cut)
	return nil
}

// topicsAfterCut prefers the controller's word where there are transactions, as a node may be behind.
func (r *backupRun) topicsAfterCut(ctx context.Context, copiers []*copier) ([]remote.Topic, error) {
	if slices.ContainsFunc(copiers, func(c *copier) bool { return c.cut.TransactionsEnd > 0 }) {
		brief, cancel := context.WithTimeout(ctx, controllerWait)
		defer cancel()
		if listed, err := confirmTopics(brief, r.cluster); err == nil {
			return listed, nil
		}
	}
	return r.cluster.Topics(ctx)
}

// checkNoneMissed looks at the partitions that were made between the survey and the cut.
func (r *backupRun) checkNoneMissed(ctx context.Context, l *link, copiers []*copier) error {
	listed, err := r.topicsAfterCut(ctx, copiers)
	if err != nil {
		return err
	}
	known := map[types.TopicID]int{}
	for _, t := range r.next.Topics {
		known[t.ID] = len(t.Partitions)
	}
	for _, t := range listed {
		for id := known[t.ID]; id < t.Partitions && r.wants(t.Name); id++ {
			state, err := l.describe(ctx, admin.Log{TopicID: t.ID, Partition: types.PartitionID(id)}, types.NoLeaderEpoch)
			switch {
			case errors.Is(err, kerr.UnknownTopicID): // deleted again
			case err != nil:
				return fmt.Errorf("cannot look at the new partition %d of %q: %w", id, t.Name, err)
			case state.TransactionsEnd > 0 || state.Groups > 0:
				return errTopicsGrew
			}
		}
	}
	return nil
}
