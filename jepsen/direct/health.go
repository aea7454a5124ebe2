package direct

import (
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/internal/admin"
	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/jepsen/host"
)

// Sleep returns nil after the time has passed, or the context's error before.
func Sleep(ctx context.Context, d time.Duration) error {
	notify.Sleep(ctx, d)
	return ctx.Err()
}

// Await calls try until it returns nil. Past the limit, it gives the last error.
func Await(ctx context.Context, limit time.Duration, try func() error) error {
	for deadline := time.Now().Add(limit); ; {
		late := time.Now().After(deadline)
		if err := try(); err == nil || late {
			return err
		}
		if err := Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// AwaitWhole waits until all nodes are up and vote, and each replica of the topics votes and holds
// all that was committed at some time after the call. Only then may another copy be destroyed.
// It gives up after a minute in which no replica came nearer to that.
func AwaitWhole(ctx context.Context, hosts host.Cluster, topics []string) error {
	s := survey{topics: topics, goals: map[string]types.Offset{}, reached: map[replica]types.Offset{}}
	for {
		s.advanced = false
		err := Await(ctx, hosts.Info().Scale(time.Minute), func() error {
			for _, id := range hosts.Info().IDs() {
				if err := s.wholeAt(ctx, To(hosts, id, StatusPatience)); err != nil {
					return fmt.Errorf("node %d: %w", id, err)
				}
			}
			return nil
		})
		if err == nil || !s.advanced {
			return err
		}
	}
}

// survey follows the replicas on their way to each partition's goal.
type survey struct {
	topics   []string
	goals    map[string]types.Offset
	reached  map[replica]types.Offset // only for those that have been behind
	advanced bool
}

type replica struct {
	partition string
	node      types.NodeID
}

func (s *survey) note(partition string, p admin.PartitionStatus) {
	if _, ok := s.goals[partition]; !ok && p.Leader != types.NoNode {
		s.goals[partition] = *p.HighWatermark
	}
	for _, r := range p.Replicas {
		key := replica{partition, r.ID}
		if at := r.HighWatermark; at != nil && *at < s.goals[partition] && *at > s.reached[key] {
			s.reached[key], s.advanced = *at, true
		}
	}
}

func (s *survey) wholeAt(ctx context.Context, c *Conn) error {
	defer c.Close()
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return err
	}
	for _, n := range cluster.Nodes {
		if !n.Up || !n.Voter {
			return fmt.Errorf("node %d is down, or has no vote on metadata", n.ID)
		}
	}
	for _, name := range s.topics {
		topic, err := c.Topic(ctx, name)
		if err != nil {
			return err
		}
		for _, p := range topic.Partitions {
			partition := fmt.Sprintf("%s-%d", name, p.Partition)
			s.note(partition, p)
			if err := inSync(p, s.goals[partition]); err != nil {
				return fmt.Errorf("%s: %w", partition, err)
			}
		}
	}
	// These counts cover the coordinators' partitions too.
	if len(cluster.Nodes) != len(c.hosts.Info().Nodes) || cluster.Leaderless+cluster.UnderReplicated > 0 {
		return fmt.Errorf("%d nodes have joined, %d partitions have no leader and %d are under-replicated",
			len(cluster.Nodes), cluster.Leaderless, cluster.UnderReplicated)
	}
	return nil
}

func inSync(p admin.PartitionStatus, goal types.Offset) error {
	for _, r := range p.Replicas {
		switch {
		case r.Problem != "":
			return fmt.Errorf("the replica on node %d says: %s", r.ID, r.Problem)
		case r.Role != admin.RoleLeader && r.Role != admin.RoleFollower:
			return fmt.Errorf("the replica on node %d is %s", r.ID, r.Role)
		case *r.HighWatermark < goal:
			return fmt.Errorf("the replica on node %d is at offset %d of %d", r.ID, *r.HighWatermark, goal)
		}
	}
	if p.Leader == types.NoNode {
		return errors.New("there is no leader")
	} else if len(p.ISR) < len(p.Replicas) {
		return fmt.Errorf("only %v are in sync", p.ISR)
	}
	return nil
}
