package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/types"
)

var electLeadersLayout = layout{int8Field.since(1), structs(stringField, values(int32Field)), int32Field}

// The kinds of election.
const (
	preferredElection = 0
	uncleanElection   = 1
)

func (s *Server) electLeaders(ctx context.Context, c call, req *kmsg.ElectLeadersRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, timeout(req.TimeoutMillis))
	defer cancel()
	resp := req.ResponseKind().(*kmsg.ElectLeadersResponse)
	denial := c.onCluster()
	if resp.ErrorCode = s.errorCode(denial); denial != nil && req.Topics == nil {
		return resp
	}
	if denial == nil && req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	var elections []func()
	for name, partitions := range partitionsOrAll(s.cluster.State(), req.Topics, func(t kmsg.ElectLeadersRequestTopic) (string, []int32) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewElectLeadersResponseTopic()
		topic.Topic = name
		for _, id := range partitions {
			t, p := len(resp.Topics), len(topic.Partitions)
			out := kmsg.NewElectLeadersResponseTopicPartition()
			out.Partition = id
			elections = append(elections, func() {
				out := &resp.Topics[t].Partitions[p]
				err := denial
				if err == nil {
					err = s.elect(ctx, req.ElectionType, name, types.PartitionID(id))
				}
				c.audit(err, "elected a preferred leader", "topic", name, "partition", id)
				out.ErrorCode, out.ErrorMessage = s.explain(c, err)
			})
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	concurrently(elections)
	if req.Topics == nil { // as in Kafka, an election everywhere lists only where one was needed
		for i, t := range resp.Topics {
			resp.Topics[i].Partitions = slices.DeleteFunc(t.Partitions, func(p kmsg.ElectLeadersResponseTopicPartition) bool {
				return p.ErrorCode == kerr.ElectionNotNeeded.Code
			})
		}
	}
	return resp
}

func (s *Server) elect(ctx context.Context, kind int8, topic string, p types.PartitionID) error {
	if kind == preferredElection {
		return s.cluster.ElectPreferred(ctx, topic, p)
	}
	t, err := s.topicWith(topic, p)
	switch {
	case err != nil:
		return err
	case s.cluster.Leadership(t, p).Leader != types.NoNode:
		return refuse(kerr.ElectionNotNeeded, "the partition has a leader")
	}
	return refuse(kerr.PolicyViolation, "an unclean election can lose acknowledged records; `highwater cluster recover` says which, and asks first")
}
