package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/types"
	"highwater/transport"
)

const (
	methodReport transport.Method = "replicas.report"
	// reportTime is how long a node has to answer before its replicas show as unknown.
	reportTime = time.Second
)

// report is what one replica says of itself.
type report struct {
	admin.ReplicaStatus
	ISR []types.NodeID `json:"isr,omitempty"` // from a leader
}

type reports map[types.PartitionID]report

func (c *Cluster) serveReport(_ context.Context, serial types.TopicSerial) (reports, error) {
	all := reports{}
	for _, s := range c.replicas.all() {
		if s.label.Serial == serial {
			all[s.label.Partition] = s.report(c.Self())
		}
	}
	return all, nil
}

func (s *slot) report(self types.NodeID) report {
	r := s.replica.Load()
	if r == nil || r.Err() != nil {
		offline := report{ReplicaStatus: admin.ReplicaStatus{ID: self, Role: admin.RoleOffline}}
		if problem := s.problem.Load(); problem != nil {
			offline.Problem = *problem
		}
		return offline
	}
	rep := report{ReplicaStatus: r.Status()}
	if lead := s.lead(); lead != nil {
		rep.ISR = lead.InSync()
	}
	return rep
}

// DescribeTopic asks each replica for its own figures. It needs no quorum.
func (c *Cluster) DescribeTopic(ctx context.Context, name string) (*admin.TopicStatus, error) {
	state := c.State()
	t := state.Topic(name)
	if t == nil {
		return nil, metadata.UnknownTopic(name)
	}
	ctx, cancel := context.WithTimeout(ctx, reportTime)
	defer cancel()
	var mu sync.Mutex // guards byNode
	byNode := map[types.NodeID]reports{}
	var asking sync.WaitGroup
	for _, n := range state.Nodes() {
		asking.Go(func() {
			if answer, err := callJSON[reports](ctx, c.mesh, n.ID, methodReport, t.Serial); err == nil {
				mu.Lock()
				defer mu.Unlock()
				byNode[n.ID] = answer
			}
		})
	}
	asking.Wait()

	status := &admin.TopicStatus{Topic: t.Name, ID: t.ID, Settings: map[string]string{}}
	maps.Copy(status.Settings, t.Settings)
	for i, p := range t.Partitions {
		described := describePartition(types.PartitionID(i), p.Replicas, byNode)
		if p.Move != nil {
			described.MovingTo = p.Move.To
		}
		status.Partitions = append(status.Partitions, described)
		status.ReplicationFactor = max(status.ReplicationFactor, p.Factor())
	}
	return status, nil
}

func describePartition(p types.PartitionID, replicas []types.NodeID, byNode map[types.NodeID]reports) admin.PartitionStatus {
	s := admin.PartitionStatus{Partition: p, Leader: types.NoNode, LeaderEpoch: types.NoLeaderEpoch, ISR: []types.NodeID{}, MovingTo: []types.NodeID{}}
	var leader *report
	for _, node := range slices.Sorted(slices.Values(replicas)) {
		rep, ok := byNode[node][p]
		if !ok {
			rep.ID, rep.Role = node, admin.RoleUnknown
			if byNode[node] != nil {
				rep.Role = admin.RoleOffline
			}
		}
		s.Replicas = append(s.Replicas, rep.ReplicaStatus)
		if rep.Term == nil || rep.HighWatermark == nil {
			continue
		}
		s.LeaderEpoch = max(s.LeaderEpoch, rep.Term.Epoch())
		if s.HighWatermark == nil || *rep.HighWatermark > *s.HighWatermark {
			s.HighWatermark, s.LastStableOffset, s.LogStartOffset = rep.HighWatermark, rep.LastStableOffset, rep.LogStartOffset
		}
		if rep.Role == admin.RoleLeader && len(rep.ISR) > 0 && (leader == nil || *rep.Term > *leader.Term) {
			leader = &rep
		}
	}
	if leader != nil {
		s.Leader, s.LeaderEpoch = leader.ID, leader.Term.Epoch()
		// The leader may not have heard yet that a replica has started again from nothing.
		s.ISR = slices.DeleteFunc(leader.ISR, func(node types.NodeID) bool { return byNode[node][p].Role == admin.RoleLearner })
		s.HighWatermark, s.LastStableOffset, s.LogStartOffset = leader.HighWatermark, leader.LastStableOffset, leader.LogStartOffset
	}
	return s
}

// Describe returns the cluster as this node sees it.
func (c *Cluster) Describe() *admin.ClusterStatus {
	state := c.State()
	status := &admin.ClusterStatus{
		ClusterID: c.ID(), AnsweredBy: c.Self(), Controller: c.liveController(), Topics: len(state.Topics()), Protocol: state.Protocol(),
		ShortTopics: []admin.ShortTopic{},
	}
	replicas, internal, leaders := map[types.NodeID]int{}, map[types.NodeID]int{}, map[types.NodeID]int{}
	for _, t := range state.AllTopics() {
		for i, p := range t.Partitions {
			l := c.Leadership(t, types.PartitionID(i))
			if l.Leader == types.NoNode {
				status.Leaderless++
			}
			if len(l.ISR) < p.Copies() {
				status.UnderReplicated++
			}
			if p.Move != nil {
				status.Moves++
			}
			held := replicas
			if t.Internal() {
				status.InternalPartitions++
				held = internal
			} else {
				status.Partitions++
				leaders[l.Leader]++
			}
			for _, node := range p.Replicas {
				held[node]++
			}
		}
		if short := shortfall(t); short.Partitions > 0 && !t.Internal() {
			status.ShortTopics = append(status.ShortTopics, short)
		}
	}
	voters := c.metadata.group.Roster().Voters
	for _, n := range state.Nodes() {
		node := admin.NodeStatus{
			ID: n.ID, State: nodeStates[n.Status], Address: n.Address, PeerAddress: n.PeerAddress, Rack: n.Rack, Protocol: n.Protocol,
			Voter:    slices.ContainsFunc(voters, func(m types.Member) bool { return m.Directory() == n.Member() }),
			Replicas: replicas[n.ID], InternalReplicas: internal[n.ID], Leaders: leaders[n.ID],
		}
		if _, node.Up = c.mesh.Up(n.ID); node.Up {
			node.Disk = c.mesh.Disk(n.ID).String()
		}
		status.Nodes = append(status.Nodes, node)
	}
	return status
}

var nodeStates = map[metadata.NodeStatus]admin.NodeState{
	metadata.Active: admin.NodeActive, metadata.Draining: admin.NodeDraining, metadata.Leaving: admin.NodeLeaving,
}

func shortfall(t *metadata.Topic) admin.ShortTopic {
	short := admin.ShortTopic{Topic: t.Name}
	for _, p := range t.Partitions {
		if p.Owed > 0 {
			short.Partitions++
			short.Replicas, short.Factor = len(p.Wanted()), p.Owed
		}
	}
	return short
}
