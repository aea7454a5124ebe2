package cluster

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"highwater/fsm/metadata"
	"highwater/internal/datadir"
	"highwater/internal/types"
	"highwater/partition"
)

// placement is what the metadata says of a partition that belongs on this node.
type placement struct {
	topic   *metadata.Topic
	members []types.Member // the first is the preferred leader
}

// place gives every partition that belongs here a slot, with its current members and settings.
func (rs *replicaSet) place() {
	for _, t := range rs.state.AllTopics() {
		for i, p := range t.Partitions {
			if !slices.Contains(p.Replicas, rs.dir.Identity.Node) {
				continue
			}
			label := datadir.Label{Cluster: rs.dir.Identity.Cluster, Topic: t.Name, TopicID: t.ID, Serial: t.Serial, Partition: types.PartitionID(i)}
			s := rs.slot(label.Group())
			if s == nil {
				s = &slot{label: label}
				rs.mu.Lock()
				rs.slots[label.Group()] = s
				rs.mu.Unlock()
			}
			next := &placement{topic: t}
			for _, id := range p.Replicas {
				node, _ := rs.state.Node(id)
				next.members = append(next.members, node.Member())
			}
			if old, r := s.placement.Swap(next), s.replica.Load(); r != nil && old.topic != t {
				r.Configure(rs.host.Settings.TopicDefaults.With(t.Settings))
			}
		}
	}
}

func (rs *replicaSet) open(s *slot) (*partition.Replica, error) {
	dir, err := rs.dir.Claim(s.label)
	if err != nil {
		return nil, err
	}
	p := s.placement.Load()
	return partition.Open(rs.host, partition.Config{
		Dir:       dir,
		Group:     s.label.Group(),
		Founders:  p.topic.Partitions[s.label.Partition].Founders,
		FirstTerm: p.topic.FirstTerm,
		Settings:  rs.host.Settings.TopicDefaults.With(p.topic.Settings),
		// After a fault it lets the others go first.
		Campaign: p.members[0].Node == rs.dir.Identity.Node && (s.pause == 0 || len(p.members) == 1),
		Damage:   &s.damage,
		Logger:   rs.logger.With("partition", s.label.Name()),
	})
}

func (rs *replicaSet) deleteDoomed() {
	var topics sync.Map
	rs.forEach(func(s *slot) bool {
		return rs.state.Deleted(s.label.Serial) && (s.placement.Load() != nil || time.Now().After(s.retryAt))
	}, func(s *slot) {
		s.placement.Store(nil)
		_ = s.close() // its files are about to go
		if err := rs.dir.Discard(s.label); err != nil {
			rs.setBack(s, fmt.Errorf("delete the replica: %w", err))
			return
		}
		rs.logger.Info("deleted the replica of a deleted topic", "partition", s.label.Name())
		topics.Store(s.label.Serial, nil)
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.slots, s.label.Group())
	})
	for serial := range topics.Range {
		if err := rs.host.Ballots.Forget(serial.(types.TopicSerial)); err != nil {
			rs.logger.Warn("cannot remove the votes of a deleted topic", "error", err)
		}
	}
}
