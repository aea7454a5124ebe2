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
	MaxClusterPartitions = 100_000
)

// Command is one change to the State. Exactly one field is set.
//
// A command carries its outcome (ids, placement) rather than the wish that led to it, so that a
// better placement in a later version does not change what an old log means.
type Command struct {
	RegisterNodes []Node       `json:"register_nodes,omitempty"`
	CreateTopic   *CreateTopic `json:"create_topic,omitempty"`
	GrowTopic     *GrowTopic   `json:"grow_topic,omitempty"`
	AlterTopic    *AlterTopic  `json:"alter_topic,omitempty"`
	DeleteTopic   *DeleteTopic `json:"delete_topic,omitempty"`
	EndRestore    *EndRestore  `json:"end_restore,omitempty"`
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

// DeleteTopic removes a topic. It is the only order on which a node deletes records.
type DeleteTopic struct {
	ID types.TopicID `json:"id"`
}

// Apply returns the state that follows from a command, or a *RefusalError.
func (s *State) Apply(c Command) (*State, error) {
	next := &State{nodes: slices.Clone(s.nodes), topics: slices.Clone(s.topics), lastSerial: s.lastSerial}
	var err error
	switch {
	case len(c.RegisterNodes) > 0:
		next.register(c.RegisterNodes)
	case c.CreateTopic != nil:
		err = c.CreateTopic.apply(s, next)
	case c.GrowTopic != nil:
		err = next.edit(s.byID[c.GrowTopic.ID], func(t *Topic) error { return c.GrowTopic.apply(s, t) })
	case c.AlterTopic != nil:
		err = next.edit(s.byID[c.AlterTopic.ID], c.AlterTopic.apply)
	case c.DeleteTopic != nil:
		err = next.remove(s.byID[c.DeleteTopic.ID])
	case c.EndRestore != nil:
		err = next.edit(s.byID[c.EndRestore.ID], func(t *Topic) error { t.Restoring = ""; return nil })
	default:
		err = errors.New("empty metadata command")
	}
	if err != nil {
		return nil, err
	}
	next.index()
	return next, nil
}

func (s *State) register(nodes []Node) {
	for _, n := range nodes {
		if i, known := s.findNode(n.ID); known {
			s.nodes[i] = n
		} else {
			s.nodes = slices.Insert(s.nodes, i, n)
		}
	}
}

var errTopicGone = refuse(ErrUnknownTopic, "the topic does not exist any more")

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
	if s.byName[name] != nil {
		return refuse(ErrTopicExists, "topic %q already exists", name)
	}
	for _, t := range s.topics {
		if collide(name, t.Name) {
			return refuse(ErrInvalidTopic,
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
		return refuse(ErrTopicExists, "a topic with id %s already exists", c.ID)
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
		return refuse(ErrInvalidPartitions, "topic %q has %d partitions by now", t.Name, len(t.Partitions))
	}
	if len(c.Assignment) != c.To-c.From {
		return refuse(ErrInvalidAssignment, "the topic would gain %d partitions, but %d are assigned", c.To-c.From, len(c.Assignment))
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
		return refuse(ErrInvalidPartitions, "a topic needs at least 1 partition, not %d", to)
	case to <= from:
		return refuse(ErrInvalidPartitions, "the topic has %d partitions, and that number can only grow; %d is not more", from, to)
	case to > MaxTopicPartitions:
		return refuse(ErrInvalidPartitions, "a topic can have at most %d partitions, not %d", MaxTopicPartitions, to)
	case s.partitions+to-from > MaxClusterPartitions:
		return refuse(ErrInvalidPartitions, "the cluster has %d partitions, and %d more would pass its limit of %d",
			s.partitions, to-from, MaxClusterPartitions)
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
		if len(t.Partitions) > 0 && len(replicas) != len(t.Partitions[0].Replicas) {
			return refuse(ErrInvalidAssignment, "partition %d has %d replicas, but partition 0 has %d",
				len(t.Partitions), len(replicas), len(t.Partitions[0].Replicas))
		}
		t.Partitions = append(t.Partitions, p)
	}
	return nil
}

func (s *State) newPartition(number int, replicas []types.NodeID) (Partition, error) {
	if len(replicas) == 0 {
		return Partition{}, refuse(ErrInvalidAssignment, "partition %d has no replicas", number)
	}
	p := Partition{Replicas: replicas}
	for i, id := range replicas {
		node, ok := s.Node(id)
		if !ok {
			return Partition{}, refuse(ErrInvalidAssignment, "partition %d names node %d, which is not in the cluster", number, id)
		}
		if slices.Contains(replicas[:i], id) {
			return Partition{}, refuse(ErrInvalidAssignment, "partition %d names node %d twice", number, id)
		}
		p.Founders = append(p.Founders, node.Member())
	}
	return p, nil
}
