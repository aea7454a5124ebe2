package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/access"
	"highwater/internal/cluster"
	"highwater/internal/types"
)

var createTopicsLayout = layout{
	structs(
		stringField, int32Field, int16Field, // name, partitions, replication factor
		structs(int32Field, values(int32Field)), // assignment
		structs(stringField, stringField),       // settings
	),
	int32Field, boolField.since(1), // timeout, validate only
}

func (s *Server) createTopics(ctx context.Context, c call, req *kmsg.CreateTopicsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeout(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.CreateTopicsResponse)
	// Real topics are made one by one, which is slow, and must not keep memory from fetches meanwhile.
	refusal := checkConfigured(len(req.Topics))
	if req.ValidateOnly {
		refusal = c.reserveConfigs(ctx, len(req.Topics))
	}
	var steps []func()
	for in, repeated := range distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
		i := len(resp.Topics)
		resp.Topics = append(resp.Topics, kmsg.NewCreateTopicsResponseTopic())
		steps = append(steps, func() {
			out := &resp.Topics[i]
			out.Topic = in.Topic
			spec, err := topicSpec(in)
			if repeated {
				err = errRepeated("topic")
			}
			var t *metadata.Topic
			if err = cmp.Or(c.onNewTopic(in.Topic), refusal, err); err == nil {
				t, err = s.createTopic(ctx, c, spec, req.ValidateOnly)
			}
			if out.ErrorCode, out.ErrorMessage = s.explain(c, err); err == nil {
				s.describeCreated(c, out, t, req.ValidateOnly)
			}
		})
	}
	concurrently(steps)
	return resp
}

func (s *Server) createTopic(ctx context.Context, c call, spec cluster.TopicSpec, dryRun bool) (*metadata.Topic, error) {
	t, err := s.cluster.CreateTopic(ctx, spec, dryRun)
	if !dryRun {
		c.audit(err, "created a topic", "topic", spec.Name, "set", spec.Settings)
	}
	return t, err
}

func topicSpec(in kmsg.CreateTopicsRequestTopic) (cluster.TopicSpec, error) {
	spec := cluster.TopicSpec{
		Name: in.Topic, Partitions: int(in.NumPartitions), ReplicationFactor: int(in.ReplicationFactor),
		Settings: make(map[string]string, len(in.Configs)),
	}
	for _, c := range in.Configs {
		if c.Value == nil {
			return spec, refuse(kerr.InvalidConfig, "setting %q is null; give it a value or leave it out", c.Name)
		}
		spec.Settings[c.Name] = *c.Value
	}
	if len(in.ReplicaAssignment) == 0 {
		return spec, nil
	}
	if in.NumPartitions != -1 || in.ReplicationFactor != -1 {
		return spec, refuse(kerr.InvalidRequest, "with a replica assignment, the partition count and the replication factor must be -1")
	}
	spec.Assignment = make([][]types.NodeID, len(in.ReplicaAssignment))
	for _, a := range in.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(spec.Assignment) || spec.Assignment[a.Partition] != nil {
			return spec, refuse(kerr.InvalidReplicaAssignment, "the assignment must name each of the partitions 0 to %d once", len(spec.Assignment)-1)
		}
		spec.Assignment[a.Partition] = nodeIDs(a.Replicas)
	}
	return spec, nil
}

func nodeIDs(brokers []int32) []types.NodeID {
	ids := make([]types.NodeID, len(brokers))
	for i, id := range brokers {
		ids[i] = types.NodeID(id)
	}
	return ids
}

func (s *Server) describeCreated(c call, out *kmsg.CreateTopicsResponseTopic, t *metadata.Topic, dryRun bool) {
	if !dryRun {
		out.TopicID = t.ID
	}
	if !c.may(access.DescribeConfigs, access.Topic(t.Name)) {
		out.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return
	}
	out.NumPartitions, out.ReplicationFactor = int32(len(t.Partitions)), int16(len(t.Partitions[0].Replicas))
	for _, d := range s.settings.TopicDefaults.Describe(t.Settings) {
		config := kmsg.NewCreateTopicsResponseTopicConfig()
		config.Name, config.Value, config.Source = d.Key, &d.Value, int8(configSources[d.Source])
		out.Configs = append(out.Configs, config)
	}
}
