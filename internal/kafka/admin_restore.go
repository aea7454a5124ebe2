package kafka

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/admin"
	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/partition"
	"highwater/partition/seglog"
)

// maxRestoreName bounds a text that the metadata keeps with the topic.
const maxRestoreName = 4 << 10

func (s *Server) restoreCalls() []adminCall {
	// A log's state has its open transactions, for which DescribeProducers needs Read too.
	read, write := needs{topic: access.Read}, needs{topic: access.Write}
	return []adminCall{
		serveCall(admin.FindLeader, needs{topic: access.Describe}, s.findLeader),
		serveCall(admin.DescribeLog, read, s.describeLog).within(lookupTimeout),
		serveCall(admin.DescribeLogs, read, s.describeLogs).within(lookupTimeout),
		serveCall(admin.ReadPositions, read, s.readPositions).within(lookupTimeout),
		serveCall(admin.BeginRestore, write, s.beginRestore).within(lookupTimeout),
		serveDataCall(admin.RestoreBatches, write, s.restoreBatches).within(lookupTimeout),
		serveCall(admin.EndLogRestore, write, s.endLogRestore).within(lookupTimeout),
		serveCall(admin.EndRestore, write, s.endRestore).within(lookupTimeout),
	}
}

// allowedTopic also finds a topic that is being restored.
func (s *Server) allowedTopic(c call, id types.TopicID) (*metadata.Topic, error) {
	state := s.cluster.State()
	t := cmp.Or(state.TopicByID(id), state.RestoringByID(id))
	if t == nil {
		return nil, refuse(kerr.UnknownTopicID, "no topic has the id %s any more", id)
	}
	return t, c.onTopicByID(t)
}

func (s *Server) topicOfLog(c call, log admin.Log) (*metadata.Topic, error) {
	t, err := s.allowedTopic(c, log.TopicID)
	if err == nil && !t.Has(log.Partition) {
		err = metadata.UnknownPartition(t, log.Partition)
	}
	return t, err
}

// restoringReplica keeps the calls that write away from the topics that clients use, and from
// producers: to fill a topic is part of creating it.
func (s *Server) restoringReplica(c call, log admin.Log) (*partition.Replica, error) {
	t, err := s.topicOfLog(c, log)
	if err != nil {
		return nil, err
	}
	if err := c.withoutName(t, c.onNewTopic(t.Name)); err != nil {
		return nil, err
	}
	if t.Restoring == "" {
		return nil, refuse(kerr.TopicAlreadyExists, "topic %q is not being restored", t.Name)
	}
	return s.cluster.LocalReplica(t.Serial.Group(log.Partition))
}

func (s *Server) findLeader(_ context.Context, c call, log admin.Log) (types.NodeID, error) {
	t, err := s.topicOfLog(c, log)
	if err != nil {
		return types.NoNode, err
	}
	leader := s.cluster.Leadership(t, log.Partition).Leader
	if leader == types.NoNode {
		return leader, refuse(kerr.LeaderNotAvailable, "the partition has no leader")
	}
	return leader, nil
}

func (s *Server) replicaOfLog(c call, log admin.Log) (*partition.Replica, error) {
	t, err := s.topicOfLog(c, log)
	if err != nil {
		return nil, err
	}
	return s.cluster.LocalReplica(t.Serial.Group(log.Partition))
}

func (s *Server) describeLog(ctx context.Context, c call, args admin.DescribeLogArgs) (admin.LogState, error) {
	replica, err := s.replicaOfLog(c, args.Log)
	if err != nil {
		return admin.LogState{}, err
	}
	return replica.LogState(ctx, args.Epoch)
}

func (s *Server) describeLogs(ctx context.Context, c call, logs []admin.Log) ([]admin.LogState, error) {
	return readLogs(ctx, s, c, logs, func(r *partition.Replica, ctx context.Context) (admin.LogState, error) {
		return r.LogState(ctx, types.NoLeaderEpoch)
	})
}

// readPositions withholds those of the groups that the client may not describe. It names such a
// group if ListGroups would, so that a backup can say what it lacks.
func (s *Server) readPositions(ctx context.Context, c call, logs []admin.Log) ([][]admin.GroupPosition, error) {
	return readLogs(ctx, s, c, logs, func(r *partition.Replica, ctx context.Context) (shown []admin.GroupPosition, _ error) {
		all, err := r.Positions(ctx)
		for _, p := range all {
			if c.sees(access.Group(string(p.Group))) {
				shown = append(shown, p)
			} else if p.Offset >= 0 && c.sees(access.Cluster()) {
				shown = append(shown, admin.GroupPosition{Group: p.Group, Offset: types.NoOffset, Epoch: types.NoLeaderEpoch, Withheld: true})
			}
		}
		return shown, err
	})
}

// readLogs reads them side by side, as each waits for a majority, and commits wait for the caller.
func readLogs[T any](ctx context.Context, s *Server, c call, logs []admin.Log, read func(*partition.Replica, context.Context) (T, error)) ([]T, error) {
	if len(logs) > admin.MaxLogsPerCall {
		return nil, refuse(kerr.InvalidRequest, "a call takes at most %d partitions, not %d", admin.MaxLogsPerCall, len(logs))
	}
	results, errs, steps := make([]T, len(logs)), make([]error, len(logs)), make([]func(), len(logs))
	for i, log := range logs {
		if slices.Contains(logs[:i], log) {
			return nil, errRepeated("partition")
		}
		replica, err := s.replicaOfLog(c, log)
		if err != nil {
			return nil, err
		}
		steps[i] = func() { results[i], errs[i] = read(replica, ctx) }
	}
	concurrently(steps)
	return results, cmp.Or(errs...)
}

// beginRestore asks for all that the restore will need of the topic, so that none stops halfway for
// want of it: the answer has its settings, and its logs are described and committed to.
func (s *Server) beginRestore(ctx context.Context, c call, args admin.BeginRestoreArgs) (admin.RestoreTarget, error) {
	topic := access.Topic(args.Topic)
	switch denial := cmp.Or(c.onNewTopic(args.Topic), c.onTopic(args.Topic), c.require(access.Read, topic), c.require(access.DescribeConfigs, topic)); {
	case denial != nil:
		return admin.RestoreTarget{}, denial
	case args.Restore == "" || len(args.Restore) > maxRestoreName:
		return admin.RestoreTarget{}, refuse(kerr.InvalidRequest, "a restore's name has 1 to %d bytes, not %d", maxRestoreName, len(args.Restore))
	case args.LastEpoch < 0 || args.LastEpoch > admin.MaxRestoredEpoch:
		return admin.RestoreTarget{}, refuse(kerr.InvalidRequest, "restored leader epochs go from 0 to %d, not to %d", admin.MaxRestoredEpoch, args.LastEpoch)
	}
	target, err := s.cluster.BeginRestore(ctx, args)
	if !args.DryRun {
		c.audit(err, "began a restore", "topic", args.Topic, "from", args.Restore)
	}
	return target, err
}

func (s *Server) restoreBatches(ctx context.Context, c call, args admin.RestoreBatchesArgs, data []byte) (none struct{}, err error) {
	replica, err := s.restoringReplica(c, args.Log)
	if err != nil {
		return none, err
	}
	var batches []batch.Batch
	for b, err := range batch.Split(data) {
		if err == nil {
			err = s.validateRestored(ctx, b)
		}
		if err != nil {
			return none, err
		}
		if len(batches) == admin.MaxRestoreBatches {
			return none, refuse(kerr.InvalidRequest, "a call takes at most %d batches", admin.MaxRestoreBatches)
		}
		// The log's cache keeps the batch, and with it the frame that it points into.
		if len(b) < len(data)/2 {
			b = bytes.Clone(b)
		}
		batches = append(batches, b)
	}
	return none, replica.AppendRestored(ctx, args.Follows, batches)
}

// validateRestored leaves out the topic's limit on size and its need for keys: either may have come
// after the batch was produced.
func (s *Server) validateRestored(ctx context.Context, b batch.Batch) error {
	if len(b) > seglog.MaxEntryBytes {
		return refuse(kerr.MessageTooLarge, "the batch at offset %d has %d bytes, and a log takes %d", b.BaseOffset(), len(b), seglog.MaxEntryBytes)
	}
	if b.Codec() != batch.None {
		if err := s.decompressions.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.decompressions.Release(1)
	}
	_, err := batch.ValidateStored(b, batch.Limits{MaxDecompressedBytes: s.settings.MaxDecompressedBytes})
	return err
}

func (s *Server) endLogRestore(ctx context.Context, c call, args admin.EndLogRestoreArgs) (none struct{}, err error) {
	if args.Start < 0 || args.Start > args.End {
		return none, refuse(kerr.InvalidRequest, "a log cannot start at offset %d and end at %d", args.Start, args.End)
	}
	replica, err := s.restoringReplica(c, args.Log)
	if err != nil {
		return none, err
	}
	return none, replica.EndRestore(ctx, args.Start, args.End)
}

func (s *Server) endRestore(ctx context.Context, c call, id types.TopicID) (none struct{}, err error) {
	t, err := s.allowedTopic(c, id)
	if err == nil {
		err = c.withoutName(t, c.onNewTopic(t.Name))
	}
	if err != nil {
		return none, err
	}
	err = s.cluster.EndRestore(ctx, id)
	c.audit(err, "ended a restore", "topic", t.Name)
	return none, err
}
