package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/types"
)

// BeginRestore creates a topic that stays hidden until EndRestore, with its terms above every epoch
// to be restored. If the same restore has created it before, it returns that one.
func (c *Cluster) BeginRestore(ctx context.Context, args admin.BeginRestoreArgs) (admin.RestoreTarget, error) {
	if err := metadata.CheckTopicName(args.Topic); err != nil {
		return admin.RestoreTarget{}, err
	}
	state, err := c.create(ctx, TopicSpec{
		Name: args.Topic, Partitions: args.Partitions, ReplicationFactor: args.ReplicationFactor, Settings: args.Settings,
		restore: &metadata.BeginRestore{Name: args.Restore, FirstTerm: types.Term(args.LastEpoch) + 1},
	}, args.DryRun)
	stage := admin.RestoreBegun
	switch {
	case errors.Is(err, metadata.ErrTopicExists):
		state = c.State()
	case err != nil:
		return admin.RestoreTarget{}, err
	case args.DryRun:
		stage = admin.RestoreNotBegun
	}

	t := cmp.Or(state.Restoring(args.Topic), state.Topic(args.Topic))
	switch {
	case t == nil: // this node has yet to hear of it, or somebody has deleted it already
		return admin.RestoreTarget{}, ErrOutcomeUnknown
	case t.Restored == args.Restore:
		stage = admin.RestoreEnded
	case t.Restoring == "":
		return admin.RestoreTarget{}, fmt.Errorf("%w, and a restore never overwrites one; delete it first, or name other topics with --topic", metadata.ErrTopicExists)
	case t.Restoring != args.Restore:
		return admin.RestoreTarget{}, fmt.Errorf("%w, half restored from %s; finish that restore, or abandon it with `highwater topic delete %s`",
			metadata.ErrTopicExists, t.Restoring, t.Name)
	}
	target := admin.RestoreTarget{ID: t.ID, Stage: stage, ReplicationFactor: len(t.Partitions[0].Replicas), Settings: map[string]string{}}
	for _, d := range c.settings.TopicDefaults.Describe(t.Settings) {
		target.Settings[d.Key] = d.Value
	}
	return target, nil
}

// EndRestore shows a restored topic to clients. Ending it twice changes nothing.
func (c *Cluster) EndRestore(ctx context.Context, id types.TopicID) error {
	_, err := c.change(ctx, false, func(*metadata.State) (metadata.Command, error) {
		return metadata.Command{EndRestore: &metadata.EndRestore{ID: id}}, nil
	})
	return err
}
