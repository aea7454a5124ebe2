package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"highwater/fsm/metadata"
	"highwater/internal/settings"
	"highwater/internal/types"
)

// useDefault leaves a partition count or replication factor to the node's settings.
const useDefault = -1

const (
	defaultReplicationFactor = 3
	// coordinatorShards is the number of partitions of the coordinator topic. Once that exists, it is fixed.
	coordinatorShards = 12
)

// TopicSpec describes a topic to create. An Assignment takes the place of the two counts.
type TopicSpec struct {
	Name              string
	Partitions        int
	ReplicationFactor int
	Assignment        [][]types.NodeID
	Settings          map[string]string
	restore           *metadata.BeginRestore
}

// CreateTopic makes a topic. Like the other changes, any node takes it, and it returns once the
// nodes that are up have acted on it. With dryRun, it only says what would happen.
func (c *Cluster) CreateTopic(ctx context.Context, spec TopicSpec, dryRun bool) (*metadata.Topic, error) {
	if err := metadata.CheckTopicName(spec.Name); err != nil {
		return nil, err
	}
	state, err := c.create(ctx, spec, dryRun)
	if err != nil {
		return nil, err
	}
	if t := state.Topic(spec.Name); t != nil {
		return t, nil
	}
	return nil, metadata.UnknownTopic(spec.Name) // somebody has deleted it already
}

func (c *Cluster) create(ctx context.Context, spec TopicSpec, dryRun bool) (*metadata.State, error) {
	return c.change(ctx, dryRun, func(state *metadata.State) (command metadata.Command, err error) {
		create := &metadata.CreateTopic{Name: spec.Name, ID: randomID(), Assignment: spec.Assignment, Restore: spec.restore}
		if err := state.CheckNewName(spec.Name); err != nil {
			return command, err
		}
		if create.Settings, err = normalize(spec.Settings); err != nil {
			return command, err
		}
		if len(spec.Assignment) == 0 {
			create.Assignment, err = c.placeNew(state, spec)
		} else {
			err = checkAssignment(state, 0, spec.Assignment)
		}
		return metadata.Command{CreateTopic: create}, err
	})
}

// checkAssignment checks a user's choice of nodes for the partitions from first on.
func checkAssignment(state *metadata.State, first int, assignment [][]types.NodeID) error {
	for i, replicas := range assignment {
		if err := state.CheckReplicas(types.PartitionID(first+i), replicas); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) placeNew(state *metadata.State, spec TopicSpec) ([][]types.NodeID, error) {
	if spec.Partitions == useDefault {
		spec.Partitions = c.settings.NumPartitions
	}
	if spec.ReplicationFactor == useDefault {
		spec.ReplicationFactor = cmp.Or(c.settings.DefaultReplicationFactor, min(defaultReplicationFactor, state.ActiveNodes()))
	}
	if err := state.CheckGrowth(0, spec.Partitions); err != nil {
		return nil, err
	}
	return state.Place(&metadata.Topic{Name: spec.Name}, spec.Partitions, spec.ReplicationFactor, c.hasRoom)
}

// CoordinatorTopic returns the internal topic whose partitions hold the coordinators' state, and
// makes it on first use.
func (c *Cluster) CoordinatorTopic(ctx context.Context) (*metadata.Topic, error) {
	if t := c.State().Coordinators(); t != nil {
		return t, nil
	}
	replicas := min(c.shardReplicas(), c.State().ActiveNodes())
	_, err := c.create(ctx, TopicSpec{Name: metadata.CoordinatorTopic, Partitions: coordinatorShards, ReplicationFactor: replicas}, false)
	if t := c.State().Coordinators(); t != nil {
		return t, nil
	}
	if err == nil || errors.Is(err, metadata.ErrTopicExists) {
		err = ErrOutcomeUnknown // it is made, but this node has yet to hear of it
	}
	return nil, err
}

// shardReplicas is the replication factor of the coordinator topic when there are nodes enough.
func (c *Cluster) shardReplicas() int {
	return max(defaultReplicationFactor, c.settings.DefaultReplicationFactor)
}

// GrowTopic raises a topic's partitions to a total. An assignment, if given, covers the new ones.
func (c *Cluster) GrowTopic(ctx context.Context, name string, total int, assignment [][]types.NodeID, dryRun bool) error {
	_, err := c.change(ctx, dryRun, func(state *metadata.State) (command metadata.Command, err error) {
		t := state.Topic(name)
		if t == nil {
			return command, metadata.UnknownTopic(name)
		}
		grow := &metadata.GrowTopic{ID: t.ID, From: len(t.Partitions), To: total, Assignment: assignment}
		if err = state.CheckGrowth(grow.From, total); err == nil && assignment == nil {
			grow.Assignment, err = state.Place(t, total-grow.From, len(t.Partitions[0].Wanted()), c.hasRoom)
		} else if err == nil {
			err = checkAssignment(state, grow.From, assignment)
		}
		return metadata.Command{GrowTopic: grow}, err
	})
	return err
}

// SettingsChange alters a topic's settings. With ReplaceAll, those not in Set return to their defaults.
type SettingsChange struct {
	Set        map[string]string
	Unset      []string
	ReplaceAll bool
}

// AlterTopic changes a topic's settings, all or none.
func (c *Cluster) AlterTopic(ctx context.Context, name string, change SettingsChange, dryRun bool) error {
	_, err := c.change(ctx, dryRun, func(state *metadata.State) (command metadata.Command, err error) {
		t := state.Topic(name)
		if t == nil {
			return command, metadata.UnknownTopic(name)
		}
		alter := &metadata.AlterTopic{ID: t.ID, Unset: change.Unset, ReplaceAll: change.ReplaceAll}
		known := c.settings.TopicDefaults.Describe(nil)
		for _, key := range change.Unset {
			if !slices.ContainsFunc(known, func(d settings.Description) bool { return d.Key == key }) {
				_, err := settings.NormalizeTopic(key, "") // for its words on an unknown key
				return command, err
			}
		}
		alter.Set, err = normalize(change.Set)
		return metadata.Command{AlterTopic: alter}, err
	})
	return err
}

// DeleteTopic removes a topic and its records. A node that is down removes its copies on its return.
func (c *Cluster) DeleteTopic(ctx context.Context, id types.TopicID) error {
	_, err := c.change(ctx, false, func(state *metadata.State) (metadata.Command, error) {
		if state.TopicByID(id) == nil && state.RestoringByID(id) == nil {
			return metadata.Command{}, metadata.UnknownTopic(id.String())
		}
		return metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: id}}, nil
	})
	return err
}

func normalize(set map[string]string) (map[string]string, error) {
	plain := make(map[string]string, len(set))
	for _, key := range slices.Sorted(maps.Keys(set)) {
		var err error
		if plain[key], err = settings.NormalizeTopic(key, set[key]); err != nil {
			return nil, err
		}
	}
	return plain, nil
}
