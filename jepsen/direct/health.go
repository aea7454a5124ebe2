package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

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

// Placement holds the nodes that have each partition's replicas.
type Placement map[string][]types.NodeID

// On returns the partitions of which a node has a replica.
func (p Placement) On(id types.NodeID) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(name string) bool { return !slices.Contains(p[name], id) })
}

// maxVoters is how many nodes vote on metadata, at most.
const maxVoters = 5

// AwaitWhole waits until the members are the cluster and are up, nothing moves, and each replica of the topics
// votes and holds all that was committed at some time after the call. Only then may another copy
// be destroyed. It gives up after a minute in which no replica came nearer to that.
func AwaitWhole(ctx context.Context, hosts host.Cluster, members []types.NodeID, topics []string) (Placement, error) {
	s := survey{members: members, topics: topics, goals: map[string]types.Offset{}, reached: map[replica]types.Offset{}}
	for {
		s.advanced = false
		err := Await(ctx, hosts.Info().Scale(time.Minute), func() error {
			var unwell error
			for _, id := range members {
				if err := s.wholeAt(ctx, To(hosts, id, StatusPatience)); err != nil {
					unwell = fmt.Errorf("node %d: %w", id, err)
					break
				}
			}
			// The replicas are asked in any case, to see them advance. They are asked last, so
			// that the placement is from after the last move.
			return cmp.Or(s.askReplicas(ctx, hosts), unwell)
		})
		if err == nil || !s.advanced {
			return s.placed, err
		}
	}
}

// survey follows the replicas on their way to each partition's goal.
type survey struct {
	members  []types.NodeID
	topics   []string
	goals    map[string]types.Offset
	reached  map[replica]types.Offset // only for those that have been behind
	advanced bool
	placed   Placement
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
	voters := 0
	for _, n := range cluster.Nodes {
		if !n.Up || !slices.Contains(s.members, n.ID) {
			return fmt.Errorf("node %d is down, or should have left", n.ID)
		}
		if n.Voter {
			voters++
		}
	}
	if len(cluster.Nodes) != len(s.members) || voters < min(len(s.members), maxVoters) {
		return fmt.Errorf("of %d nodes, %d have joined and %d vote on metadata", len(s.members), len(cluster.Nodes), voters)
	}
	// These counts cover the coordinators' partitions too.
	if cluster.Leaderless+cluster.UnderReplicated+cluster.Moves > 0 {
		return fmt.Errorf("%d partitions have no leader, %d are under-replicated and %d are moving",
			cluster.Leaderless, cluster.UnderReplicated, cluster.Moves)
	}
	return nil
}

// askReplicas goes through one node, which asks each replica for its own figures.
func (s *survey) askReplicas(ctx context.Context, hosts host.Cluster) error {
	id, topics := s.members[rand.N(len(s.members))], make([]*admin.TopicStatus, len(s.topics))
	var asking errgroup.Group
	for i, name := range s.topics {
		asking.Go(func() (err error) {
			conn := To(hosts, id, StatusPatience)
			defer conn.Close()
			topics[i], err = conn.Topic(ctx, name)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return fmt.Errorf("node %d: %w", id, err)
	}
	var first error
	s.placed = Placement{}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			partition := fmt.Sprintf("%s-%d", topic.Topic, p.Partition)
			s.note(partition, p)
			for _, r := range p.Replicas {
				s.placed[partition] = append(s.placed[partition], r.ID)
			}
			if err := inSync(p, s.goals[partition]); err != nil && first == nil {
				first = fmt.Errorf("%s: %w", partition, err)
			}
		}
	}
	return first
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
