package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm"
	"highwater/internal/types"
)

var describeProducersLayout = layout{structs(stringField, values(int32Field))}

// describedProducerBytes is the memory of one producer in a reply: as a struct, and as written.
const describedProducerBytes = 128

type describedProducer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

// describeProducers answers from this node's replicas, whether or not they lead, as Kafka does.
func (s *Server) describeProducers(ctx context.Context, c call, req *kmsg.DescribeProducersRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeProducersResponse)
	for name, partitions := range byTopic(req.Topics, func(t kmsg.DescribeProducersRequestTopic) (string, []int32) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewDescribeProducersResponseTopic()
		topic.Topic = name
		denial := c.onTopic(name)
		for id := range distinct(partitions, func(id int32) int32 { return id }) {
			out := kmsg.NewDescribeProducersResponseTopicPartition()
			out.Partition = id
			err := denial
			if err == nil {
				out.ActiveProducers, err = s.producersOf(ctx, c.records, name, types.PartitionID(id))
			}
			out.ErrorCode, out.ErrorMessage = s.explain(c, err)
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (s *Server) producersOf(ctx context.Context, memory *account, topic string, id types.PartitionID) ([]describedProducer, error) {
	replica, err := s.cluster.Replica(topic, id)
	if err != nil {
		return nil, err
	}
	var count int
	replica.Peek(func(state *fsm.State) { count = state.ProducerCount() })

	// Only a request that holds no memory may wait for some.
	if size := count * describedProducerBytes; memory.held.Load() == 0 {
		if err := memory.take(ctx, size); err != nil {
			return nil, err
		}
	} else if !memory.tryTake(size) {
		return nil, refuse(kerr.RequestTimedOut, "the reply has no room for %d more producers; ask for fewer partitions at once", count)
	}
	var producers []fsm.Producer
	replica.Peek(func(state *fsm.State) { producers = state.Producers() })
	described := make([]describedProducer, len(producers))
	for i, p := range producers {
		described[i] = describedProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: int64(p.LastTimestamp),
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: int64(p.TransactionStart),
		}
	}
	return described, nil
}
