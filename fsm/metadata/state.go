package metadata

import (
	"cmp"
	"slices"

	"highwater/internal/access"
	"highwater/internal/types"
)

// Topic is a topic and the placement of its partitions.
type Topic struct {
	Name   string            `json:"name"`
	ID     types.TopicID     `json:"id"`
	Serial types.TopicSerial `json:"serial"`
	// Settings holds the values set on this topic, in Kafka's plain form.
	Settings   map[string]string `json:"settings,omitempty"`
	Partitions []Partition       `json:"partitions"`
	// FirstTerm, if set, is the term in which its partitions are founded: above every restored epoch.
	FirstTerm types.Term `json:"first_term,omitempty"`
	// Restoring names the restore that is filling the topic. Until that ends, clients do not see it.
	Restoring string `json:"restoring,omitempty"`
	// Restored takes that name over, so that a restore which is run again knows what it has finished.
	Restored string `json:"restored,omitempty"`
}

// Internal reports whether the topic is Highwater's own, and so hidden from clients.
func (t *Topic) Internal() bool { return t.Name == CoordinatorTopic }

// Has reports whether the topic has a partition.
func (t *Topic) Has(p types.PartitionID) bool { return p >= 0 && int(p) < len(t.Partitions) }

// State is the cluster after some prefix of the metadata log.
type State struct {
	nodes      []Node         // by id
	removed    []types.NodeID // in order
	topics     []*Topic       // by serial
	lastSerial types.TopicSerial
	era        types.Generation
	policy     *access.Policy // nil is an empty one
	protocol   types.Protocol

	// Derived from topics by index.
	listed     []*Topic // by name, without internal ones
	byName     map[string]*Topic
	byID       map[types.TopicID]*Topic
	partitions int
}

// NewState returns the state of an empty log.
func NewState() *State { return &State{} }

func (s *State) index() {
	s.listed, s.partitions = nil, 0
	s.byName = make(map[string]*Topic, len(s.topics))
	s.byID = make(map[types.TopicID]*Topic, len(s.topics))
	for _, t := range s.topics {
		s.byName[t.Name], s.byID[t.ID] = t, t
		s.partitions += len(t.Partitions)
		if visible(t) != nil {
			s.listed = append(s.listed, t)
		}
	}
	slices.SortFunc(s.listed, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
}

// Topics returns the topics that clients see, by name.
func (s *State) Topics() []*Topic { return s.listed }

// AllTopics returns the internal topics too.
func (s *State) AllTopics() []*Topic { return s.topics }

// Topic finds a topic that clients see, or returns nil.
func (s *State) Topic(name string) *Topic { return visible(s.byName[name]) }

// TopicByID finds a topic that clients see, or returns nil.
func (s *State) TopicByID(id types.TopicID) *Topic { return visible(s.byID[id]) }

func visible(t *Topic) *Topic {
	if t == nil || t.Internal() || t.Restoring != "" {
		return nil
	}
	return t
}

// Restoring finds a topic that is being restored, or returns nil.
func (s *State) Restoring(name string) *Topic {
	if t := s.byName[name]; t != nil && t.Restoring != "" {
		return t
	}
	return nil
}

// RestoringByID is Restoring by id.
func (s *State) RestoringByID(id types.TopicID) *Topic {
	if t := s.byID[id]; t != nil && t.Restoring != "" {
		return t
	}
	return nil
}

// Coordinators returns the internal topic of coordinator shards, or nil before its first use.
func (s *State) Coordinators() *Topic { return s.byName[CoordinatorTopic] }

// TopicBySerial finds any topic, or returns nil.
func (s *State) TopicBySerial(serial types.TopicSerial) *Topic {
	if i, ok := s.findTopic(serial); ok {
		return s.topics[i]
	}
	return nil
}

func (s *State) findTopic(serial types.TopicSerial) (int, bool) {
	return slices.BinarySearchFunc(s.topics, serial, func(t *Topic, serial types.TopicSerial) int {
		return cmp.Compare(t.Serial, serial)
	})
}

// Deleted reports whether a committed command has deleted the topic. That is not the same as
// being unknown: a state that is merely behind has deleted nothing that it has yet to hear of.
func (s *State) Deleted(serial types.TopicSerial) bool {
	return serial > 0 && serial <= s.lastSerial && s.TopicBySerial(serial) == nil
}
