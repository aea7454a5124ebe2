package metadata

import (
	"errors"
	"maps"
	"slices"

	"highwater/internal/types"
)

// Limits on partitions. Each costs every one of its nodes memory, goroutines and open files.
const (
	MaxTopicPartitions   = 10_000
	maxClusterPartitions = 100_000
)

// Command is one change to the State. Exactly one field is set.
//
// A command carries its outcome (ids, placement) rather than the wish that led to it, so that a
// better placement in a later version does not change what an old log means. For the same reason,
// what Apply does or refuses may change only from a new Protocol on.
type Command struct {
	RegisterNodes []Node       `json:"register_nodes,omitempty"`
	CreateTopic   *CreateTopic `json:"create_topic,omitempty"`
	GrowTopic     *GrowTopic   `json:"grow_topic,omitempty"`
	AlterTopic    *AlterTopic  `json:"alter_topic,omitempty"`
	DeleteTopic   *DeleteTopic `json:"delete_topic,omitempty"`
	EndRestore    *EndRestore  `json:"end_restore,omitempty"`

	AdmitNode  *AdmitNode    `json:"admit_node,omitempty"`
	DrainNode  *DrainNode    `json:"drain_node,omitempty"`
	RemoveNode *RemoveNode   `json:"remove_node,omitempty"`
	ForgetNode *types.NodeID `json:"forget_node,omitempty"`

	Reassign     []Reassign        `json:"reassign,omitempty"`
	FinishMoves  []FinishMove      `json:"finish_moves,omitempty"`
	ResetReplica *ResetReplica     `json:"reset_replica,omitempty"`
	Revive       []Revive          `json:"revive,omitempty"`
	BeginEra     *types.Generation `json:"begin_era,omitempty"`

	AlterAccess *AlterAccess `json:"alter_access,omitempty"`

	// Barrier changes nothing. A node that has applied it has every change that was made before.
	Barrier bool `json:"barrier,omitempty"`
}

// CreateTopic adds a topic, with a list of nodes for each partition.
type CreateTopic struct {
	Name       string            `json:"name"`
	ID         types.TopicID     `json:"id"`
	Settings   map[string]string `json:"settings,omitempty"`
	Assignment [][]types.NodeID  `json:"assignment"`
	Restore    *BeginRestore     `json:"restore,omitempty"`
}

// BeginRestore makes a new topic one that is being restored. See Topic for its fields.
type BeginRestore struct {
	Name      string     `json:"name"`
	FirstTerm types.Term `json:"first_term"`
}

// EndRestore shows a restored topic to clients.
type EndRestore struct {
	ID types.TopicID `json:"id"`
}

// GrowTopic takes a topic From one number of partitions To another. Assignment covers the new ones.
type GrowTopic struct {
	ID         types.TopicID    `json:"id"`
	From       int              `json:"from"`
	To         int              `json:"to"`
	Assignment [][]types.NodeID `json:"assignment"`
}

// AlterTopic changes a topic's settings. With ReplaceAll, those not in Set return to their defaults.
type AlterTopic struct {
	ID         types.TopicID     `json:"id"`
	Set        map[string]string `json:"set,omitempty"`
	Unset      []string          `json:"unset,omitempty"`
	ReplaceAll bool              `json:"replace_all,omitempty"`
}

// DeleteTopic removes a topic, and orders every node to delete its replicas.
type DeleteTopic struct {
	ID types.TopicID `json:"id"`
}

// Apply returns the state that follows from a command, or a *RefusalError.
func (s *State) Apply(c Command) (*State, error) {
	next := &State{nodes: slices.Clone(s.nodes), removed: s.removed, topics: slices.Clone(s.topics), lastSerial: s.lastSerial, era: s.era, policy: s.policy}
	next.protocol = s.protocol
	d := draft{State: next, base: s}
	var err error
	switch {
	case len(c.RegisterNodes) > 0:
		err = each(c.RegisterNodes, d.register)
	case c.CreateTopic != nil:
		err = c.CreateTopic.apply(s, next)
	case c.GrowTopic != nil:
		err = next.edit(s.byID[c.GrowTopic.ID], func(t *Topic) error { return c.GrowTopic.apply(s, t) })
	case c.AlterTopic != nil:
		err = next.edit(s.byID[c.AlterTopic.ID], c.AlterTopic.apply)
	case c.DeleteTopic != nil:
		err = next.remove(s.byID[c.DeleteTopic.ID])
	case c.EndRestore != nil:
		err = next.edit(s.byID[c.EndRestore.ID], endRestore)
	case c.AdmitNode != nil:
		err = d.admit(*c.AdmitNode)
	case c.DrainNode != nil:
		err = d.drain(*c.DrainNode)
	case c.RemoveNode != nil:
		err = d.removeNode(*c.RemoveNode)
	case c.ForgetNode != nil:
		err = d.forget(*c.ForgetNode)
	case len(c.Reassign) > 0:
		err = each(c.Reassign, d.reassign)
	case len(c.FinishMoves) > 0:
		err = each(c.FinishMoves, d.finish)
	case c.ResetReplica != nil:
		err = d.reset(*c.ResetReplica)
	case len(c.Revive) > 0:
		err = each(c.Revive, d.revive)
	case c.BeginEra != nil:
		d.beginEra(*c.BeginEra)
	case c.AlterAccess != nil:
		next.policy, err = c.AlterAccess.apply(s.Policy())
	case c.Barrier:
		return s, nil
	default:
		err = errors.New("empty metadata command")
	}
	if err != nil {
		return nil, err
	}
	next.raiseProtocol()
	next.index()
	return next, nil
}

func each[T any](items []T, apply func(T) error) error {
	for _, item := range items {
		if err := apply(item); err != nil {
			return err
		}
	}
	return nil
}

func endRestore(t *Topic) error {
	if t.Restoring != "" {
		t.Restoring, t.Restored = "", t.Restoring
	}
	return nil
}

var errTopicGone = Refuse(ErrUnknownTopic, "the topic does not exist any more")

// edit replaces a topic with a changed copy.
func (s *State) edit(t *Topic, change func(*Topic) error) error {
	if t == nil {
		return errTopicGone
	}
	changed := *t
	i, _ := s.findTopic(t.Serial)
	s.topics[i] = &changed
	return change(&changed)
}

func (s *State) remove(t *Topic) error {
	if t == nil {
		return errTopicGone
	}
	i, _ := s.findTopic(t.Serial)
	s.topics = slices.Delete(s.topics, i, i+1)
	return nil
}

// CheckNewName refuses a name that is illegal, taken, or collides with one that is taken.
func (s *State) CheckNewName(name string) error {
	if name != CoordinatorTopic {
		if err := CheckTopicName(name); err != nil {
			return err
		}
	}
	if s.Restoring(name) != nil {
		return Refuse(ErrTopicExists, "topic %q is being restored; let that finish, or abandon it with `highwater topic delete`", name)
	}
	if s.byName[name] != nil {
		return Refuse(ErrTopicExists, "topic %q already exists", name)
	}
	for _, t := range s.topics {
		if collide(name, t.Name) {
			return Refuse(ErrInvalidTopic,
				"topic %q collides with the existing topic %q, as metric names treat '.' and '_' alike; choose another name", name, t.Name)
		}
	}
	return nil
}

func (c *CreateTopic) apply(s, next *State) error {
	if err := s.CheckNewName(c.Name); err != nil {
		return err
	}
	if s.byID[c.ID] != nil {
		return Refuse(ErrTopicExists, "a topic with id %s already exists", c.ID)
	}
	next.lastSerial++
	t := &Topic{Name: c.Name, ID: c.ID, Serial: next.lastSerial, Settings: c.Settings}
	if c.Restore != nil {
		t.Restoring, t.FirstTerm = c.Restore.Name, c.Restore.FirstTerm
	}
	next.topics = append(next.topics, t)
	return s.addPartitions(t, c.Assignment)
}

func (c *GrowTopic) apply(s *State, t *Topic) error {
	if len(t.Partitions) != c.From {
		return Refuse(ErrInvalidPartitions, "topic %q has %d partitions by now", t.Name, len(t.Partitions))
	}
	if len(c.Assignment) != c.To-c.From {
		return Refuse(ErrInvalidAssignment, "the topic would gain %d partitions, but %d are assigned", c.To-c.From, len(c.Assignment))
	}
	return s.addPartitions(t, c.Assignment)
}

func (c *AlterTopic) apply(t *Topic) error {
	settings := map[string]string{}
	if !c.ReplaceAll {
		maps.Copy(settings, t.Settings)
	}
	for _, key := range c.Unset {
		delete(settings, key)
	}
	maps.Copy(settings, c.Set)
	t.Settings = settings
	return nil
}

// CheckGrowth refuses to take a topic from one number of partitions (0 for a new topic) to another.
func (s *State) CheckGrowth(from, to int) error {
	switch {
	case to < 1:
		return Refuse(ErrInvalidPartitions, "a topic needs at least 1 partition, not %d", to)
	case to <= from:
		return Refuse(ErrInvalidPartitions, "the topic has %d partitions, and that number can only grow; %d is not more", from, to)
	case to > MaxTopicPartitions:
		return Refuse(ErrInvalidPartitions, "a topic can have at most %d partitions, not %d", MaxTopicPartitions, to)
	case s.partitions+to-from > maxClusterPartitions:
		return Refuse(ErrInvalidPartitions, "the cluster has %d partitions, and %d more would pass its limit of %d",
			s.partitions, to-from, maxClusterPartitions)
	}
	return nil
}

func (s *State) addPartitions(t *Topic, assignment [][]types.NodeID) error {
	if err := s.CheckGrowth(len(t.Partitions), len(t.Partitions)+len(assignment)); err != nil {
		return err
	}
	t.Partitions = slices.Clone(t.Partitions)
	for _, replicas := range assignment {
		p, err := s.newPartition(len(t.Partitions), replicas)
		if err != nil {
			return err
		}
		if len(t.Partitions) > 0 && len(replicas) != len(t.Partitions[0].Wanted()) {
			return Refuse(ErrInvalidAssignment, "partition %d has %d replicas, but partition 0 has %d",
				len(t.Partitions), len(replicas), len(t.Partitions[0].Wanted()))
		}
		if len(t.Partitions) > 0 {
			p.Owed = t.Partitions[0].Owed
		}
		t.Partitions = append(t.Partitions, p)
	}
	return nil
}

func (s *State) newPartition(number int, replicas []types.NodeID) (Partition, error) {
	p := Partition{Replicas: replicas}
	if err := s.checkReplicas(types.PartitionID(number), replicas); err != nil {
		return Partition{}, err
	}
	p.Founders = s.Members(p)
	return p, nil
}
