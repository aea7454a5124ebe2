package groups

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/position"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// Description is a group with its members, and its progress in each partition of its topics.
type Description struct {
	Summary
	Members    []Member   `json:"members"`
	Partitions []Progress `json:"partitions"`
}

// Member is one consumer of a group.
type Member struct {
	ID       string `json:"consumer_id"`
	Host     string `json:"host"`
	ClientID string `json:"client_id"`
}

// Progress is how far a group has got in one partition. A figure is nil if it does not exist or is
// not known: the group has committed nothing, or the partition has no leader.
type Progress struct {
	Topic           string            `json:"topic"`
	Partition       types.PartitionID `json:"partition"`
	CommittedOffset *types.Offset     `json:"committed_offset"`
	LogStartOffset  *types.Offset     `json:"log_start_offset"`
	HighWatermark   *types.Offset     `json:"high_watermark"`
	LogEndOffset    *types.Offset     `json:"log_end_offset"`
	// LagRecords leaves out what was removed before the group read it. It is 0 if no offset that is left holds a record to read.
	LagRecords *int64 `json:"lag_records"`
	// OldestUnreadMillis is the age of the record that the group reads next.
	OldestUnreadMillis *int64 `json:"oldest_unread_age_ms"`
	// Member reads the partition. It is empty if none does.
	Member
}

// Missed returns how many offsets were removed before the group read them.
func (p Progress) Missed() types.Offset {
	if p.CommittedOffset == nil || p.LogStartOffset == nil {
		return 0
	}
	return max(0, *p.LogStartOffset-*p.CommittedOffset)
}

// next returns where a group that has committed goes on.
func (p Progress) next() types.Offset { return *p.CommittedOffset + p.Missed() }

const (
	parallelGroups = 8
	// ageLimit bounds the wait for the oldest unread records, whose ages are only an extra.
	ageLimit = 3 * time.Second
)

// Describe returns one group.
func Describe(ctx context.Context, cluster *remote.Cluster, name string) ([]Description, error) {
	described, err := describe(ctx, cluster, []string{name}, false)
	if err == nil && len(described) == 0 {
		return nil, unknown(ctx, cluster, name)
	}
	return described, err
}

// DescribeAll returns every group by name.
func DescribeAll(ctx context.Context, cluster *remote.Cluster) ([]Description, error) {
	all, err := List(ctx, cluster)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(all))
	for i, g := range all {
		names[i] = g.Name
	}
	return describe(ctx, cluster, names, true)
}

// snapshot is what a coordinator says of a group.
type snapshot struct {
	kadm.DescribedGroup
	committed position.Offsets
}

// describe leaves out the groups that do not exist. It reads offsets before high watermarks, so that
// no lag comes out negative. It also leaves out the topics that the user may not describe, and such
// groups if they were only listed.
func describe(ctx context.Context, cluster *remote.Cluster, names []string, listed bool) ([]Description, error) {
	snapshots := make([]snapshot, len(names))
	err := forEach(ctx, len(names), func(ctx context.Context, i int) (err error) {
		s := &snapshots[i]
		if s.DescribedGroup, err = lookUp(ctx, cluster, names[i]); err == nil && exists(s.DescribedGroup) {
			s.committed, err = Committed(ctx, cluster, names[i])
		}
		if listed && errors.Is(err, kerr.GroupAuthorizationFailed) {
			s.Err, err = err, nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	snapshots = slices.DeleteFunc(snapshots, func(s snapshot) bool { return !exists(s.DescribedGroup) })

	topics := map[string]*admin.TopicStatus{}
	for _, s := range snapshots {
		for _, name := range s.topics() {
			if _, done := topics[name]; done {
				continue
			}
			topics[name], err = cluster.DescribeTopic(ctx, name)
			if _, deleted := errors.AsType[*remote.UnknownTopicError](err); err != nil && !deleted && !errors.Is(err, kerr.TopicAuthorizationFailed) {
				return nil, err
			}
		}
	}

	scanner := position.NewScanner(cluster, position.Committed)
	described := make([]Description, len(snapshots))
	return described, forEach(ctx, len(snapshots), func(ctx context.Context, i int) error {
		described[i] = snapshots[i].describe(topics)
		return lookAhead(ctx, scanner, described[i].Partitions)
	})
}

func forEach(ctx context.Context, n int, do func(context.Context, int) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(parallelGroups)
	for i := range n {
		workers.Go(func() error { return do(ctx, i) })
	}
	return workers.Wait()
}

func (s snapshot) topics() []string {
	names := s.AssignedPartitions().Topics()
	for partition := range s.committed {
		names = append(names, partition.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s snapshot) describe(topics map[string]*admin.TopicStatus) Description {
	d := Description{
		Summary: Summary{Name: s.Group, State: s.State, Coordinator: types.NodeID(s.Coordinator.NodeID)},
		Members: []Member{}, Partitions: []Progress{},
	}
	readers := map[position.Partition]Member{}
	for _, m := range s.Members {
		member := Member{ID: m.MemberID, Host: m.ClientHost, ClientID: m.ClientID}
		d.Members = append(d.Members, member)
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assignment.Topics {
				for _, id := range topic.Partitions {
					readers[position.Partition{Topic: topic.Topic, ID: types.PartitionID(id)}] = member
				}
			}
		}
	}
	for _, name := range s.topics() {
		if topics[name] == nil {
			continue
		}
		for _, status := range topics[name].Partitions {
			partition := position.Partition{Topic: name, ID: status.Partition}
			p := Progress{Topic: name, Partition: status.Partition, Member: readers[partition]}
			if offset, found := s.committed[partition]; found {
				p.CommittedOffset = &offset
			}
			for _, replica := range status.Replicas {
				if replica.ID == status.Leader {
					p.LogStartOffset, p.HighWatermark, p.LogEndOffset = status.LogStartOffset, status.HighWatermark, replica.LogEndOffset
				}
			}
			if p.CommittedOffset != nil && p.HighWatermark != nil {
				p.LagRecords = new(int64(*p.HighWatermark - p.next()))
			}
			d.Partitions = append(d.Partitions, p)
		}
	}
	return d
}

// lookAhead finds the next record of each partition that lags. There may be none: most clients commit
// the offset after their last record, and so stay behind its transaction's marker.
func lookAhead(ctx context.Context, scanner *position.Scanner, partitions []Progress) error {
	bounded, cancel := context.WithTimeout(ctx, ageLimit)
	defer cancel()
	_ = forEach(bounded, len(partitions), func(ctx context.Context, i int) error {
		p := &partitions[i]
		if p.LagRecords == nil || *p.LagRecords <= 0 {
			return nil
		}
		// After a failure the lag stands, without an age.
		next, reached, _ := scanner.Next(ctx, position.Partition{Topic: p.Topic, ID: p.Partition}, p.next(), *p.HighWatermark)
		switch {
		case next != nil:
			p.OldestUnreadMillis = new(max(0, time.Since(next.Timestamp).Milliseconds()))
		case reached == *p.HighWatermark:
			*p.LagRecords = 0
		}
		return nil
	})
	return ctx.Err()
}
