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
	topic     *metadata.Topic
	partition *metadata.Partition
	members   []types.Member // the voters that it should have; the first is the preferred leader
	holders   []types.Member // members, and then those that a move is taking it from
}

// follow brings the slots in step with a state. Retiring comes first, as a new topic or a new
// generation may need the directory of an old one.
func (rs *replicaSet) follow(state *metadata.State) {
	changed := state != rs.state
	rs.state = state
	if retired := rs.retire(changed); changed || retired {
		rs.place()
	}
	rs.superseded = slices.DeleteFunc(rs.superseded, rs.dispose)
}

// place gives every partition that belongs here a slot, with its current members and settings.
func (rs *replicaSet) place() {
	self := rs.dir.Identity.Node
	for _, t := range rs.state.AllTopics() {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if !slices.Contains(p.Replicas, self) {
				continue
			}
			label := datadir.Label{
				Cluster: rs.dir.Identity.Cluster, Topic: t.Name, TopicID: t.ID, Serial: t.Serial,
				Partition: types.PartitionID(i), Generation: p.Generations[self],
			}
			s := rs.slot(label.Group())
			if s == nil {
				s = rs.newSlot(label)
				rs.mu.Lock()
				rs.slots[label.Group()] = s
				rs.mu.Unlock()
			} else if s.label != label {
				continue // an earlier generation could not be retired yet
			}
			next := &placement{topic: t, partition: p}
			for _, id := range p.Replicas {
				next.holders = append(next.holders, rs.state.Member(*p, id))
			}
			next.members = slices.Clip(next.holders[:len(p.Wanted())])
			if old, r := s.placement.Swap(next), s.replica.Load(); r != nil && old.topic != t {
				r.Configure(rs.host.Settings.TopicDefaults.With(t.Settings))
			}
		}
	}
}

func (rs *replicaSet) open(s *slot) (*partition.Replica, error) {
	p, self := s.placement.Load(), rs.member(s.label)
	firstTerm, survivor := p.topic.FirstTerm, false
	if revival := p.partition.Revival; revival != nil {
		firstTerm = revival.Term
		if survivor = revival.Survivor != nil && slices.Contains(p.partition.Founders, self); survivor {
			from := s.label
			from.Generation = revival.Survivor.Generation
			if err := rs.dir.Inherit(from, s.label); err != nil {
				return nil, err
			}
		}
	}
	dir, err := rs.dir.Claim(s.label)
	if err == nil {
		err = rs.host.Ballots.ForgetBefore(s.label.Group(), s.label.Generation)
	}
	if err != nil {
		return nil, err
	}
	return partition.Open(rs.host, partition.Config{
		Dir:        dir,
		Group:      s.label.Group(),
		Generation: s.label.Generation,
		Founders:   p.partition.Founders,
		FirstTerm:  firstTerm,
		Settings:   rs.host.Settings.TopicDefaults.With(p.topic.Settings),
		// After a fault it lets the others go first.
		Campaign: survivor || p.members[0] == self && (s.pause == 0 || len(p.members) == 1),
		Damage:   &s.damage,
		Logger:   rs.logger.With("partition", s.label.Name()),
	})
}

func (rs *replicaSet) member(l datadir.Label) types.Member {
	return types.Member{Node: rs.dir.Identity.Node, Incarnation: rs.dir.Identity.Incarnation, Generation: l.Generation}
}

// fate is what the metadata orders for the files of a replica.
type fate int

const (
	stays      fate = iota
	topicGone       // delete them
	movedAway       // delete them
	superseded      // keep them until the next generation has the log
	overruled       // keep them for good: the partition was recovered from another copy
	inherited       // the next generation goes on with them
	abandoned       // leave them where they are: the node is being removed
)

// fateOf orders nothing on the strength of a state that is merely behind.
func fateOf(state *metadata.State, group types.RaftGroup, m types.Member) fate {
	p, known := state.Partition(group)
	placed := slices.Contains(p.Replicas, m.Node)
	node, _ := state.Node(m.Node)
	switch r := p.Revival; {
	case state.Deleted(group.Topic()):
		return topicGone
	case !known || m.Generation > types.Generation(p.Epoch) || placed && m.Generation >= p.Generations[m.Node]:
		return stays
	case r != nil && r.Survivor != nil && *r.Survivor == m && placed && p.Generations[m.Node] == r.Generation:
		return inherited
	case r != nil && m.Generation < r.Generation:
		return overruled
	case placed:
		return superseded
	case node.Status == metadata.Leaving:
		return abandoned
	}
	return movedAway
}

func (rs *replicaSet) fate(l datadir.Label) fate { return fateOf(rs.state, l.Group(), rs.member(l)) }

// retire ends the replicas that are no members any more, and reports whether there were any. One
// that has failed to end is tried again after a pause, or with a new state.
func (rs *replicaSet) retire(newState bool) bool {
	var mu sync.Mutex // guards the two below
	var retired bool
	goneTopics := map[types.TopicSerial]bool{}
	rs.forEach(func(s *slot) bool {
		return (newState || s.placement.Load() == nil && time.Now().After(s.retryAt)) && rs.fate(s.label) != stays
	}, func(s *slot) {
		s.placement.Store(nil)
		_ = s.close() // whoever opens its files again finds what is wrong with them
		fate := rs.fate(s.label)
		if err := rs.carryOut(fate, s.label); err != nil {
			rs.setBack(s, fmt.Errorf("retire the replica: %w", err))
			return
		}
		rs.mu.Lock()
		delete(rs.slots, s.label.Group())
		rs.mu.Unlock()

		mu.Lock()
		defer mu.Unlock()
		retired = true
		if fate == topicGone {
			goneTopics[s.label.Serial] = true
		}
	})
	for serial := range goneTopics {
		if err := rs.host.Ballots.Forget(serial); err != nil {
			rs.logger.Warn("cannot remove the votes of a deleted topic", "error", err)
		}
	}
	if retired {
		var err error
		if rs.superseded, err = rs.dir.Superseded(); err != nil {
			rs.logger.Warn("cannot list the files of superseded replicas", "error", err)
		}
	}
	return retired
}

func (rs *replicaSet) carryOut(f fate, l datadir.Label) (err error) {
	logger := rs.logger.With("partition", l.Name())
	switch f {
	case topicGone:
		if err = rs.dir.Discard(l); err == nil {
			logger.Info("deleted the replica of a deleted topic")
		}
		return err // the topic's ballots go together
	case movedAway:
		if err = rs.dir.Discard(l); err == nil {
			logger.Info("deleted a replica that has moved away")
		}
	case superseded:
		if err = rs.dir.Supersede(l); err == nil {
			logger.Info("starting the replica anew; its old files stay until it has the log again")
		}
	case overruled:
		var path string
		if path, err = rs.dir.SetAside(l); err == nil && path != "" {
			logger.Warn(setAsideMessage, "path", path)
		}
	case abandoned:
		return nil
	case stays, inherited:
	}
	if err != nil {
		return err
	}
	return rs.host.Ballots.Retire(l.Group(), l.Generation)
}

const setAsideMessage = "the partition was recovered without this replica, whose files are set aside; delete them once they are of no use"

// dispose deals with the files of a superseded replica if it is time, and reports whether it has.
func (rs *replicaSet) dispose(l datadir.Label) bool {
	var err error
	switch f := rs.fate(l); {
	case f == overruled:
		var path string
		if path, err = rs.dir.SetAsideSuperseded(l); err == nil {
			rs.logger.Warn(setAsideMessage, "partition", l.Name(), "path", path)
		}
	case f == topicGone || f == movedAway || f == superseded && rs.votes(l.Group()):
		err = rs.dir.DiscardSuperseded(l)
	default:
		return false
	}
	if err != nil {
		rs.logger.Warn("cannot clear away the files of a superseded replica", "partition", l.Name(), "error", err)
	}
	return true // after an error, until the next start
}

func (rs *replicaSet) votes(group types.RaftGroup) bool {
	if s := rs.slot(group); s != nil {
		r := s.replica.Load()
		return r != nil && r.Votes()
	}
	return false
}
