package kafka

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/access"
	"highwater/internal/batch"
	"highwater/internal/settings"
	"highwater/internal/types"
	"highwater/partition"
)

var produceLayout = layout{
	stringField.since(3), int16Field, int32Field, // transactional id, acks, timeout
	structs(stringField, structs(int32Field, bytesField)),
}

const (
	// firstBatchVersion is the first Produce with record batches. Older ones are listed, because
	// librdkafka 2.0 otherwise stops compressing, but they are refused.
	firstBatchVersion = 3
	firstZstdVersion  = 7
	// firstStorageErrorVersion is the first Produce whose clients know that KAFKA_STORAGE_ERROR is retriable.
	firstStorageErrorVersion = 4
	// firstRedirectVersion is the first Produce whose answer can name the leader (KIP-951).
	firstRedirectVersion = 10
	// leaderPatience is how long a request may wait for leaderships that are changing hands.
	leaderPatience = time.Second
)

// production is a Produce request whose batches have entered their partitions, or been refused.
type production struct {
	server             *Server
	call               call
	acks               partition.Acks
	hasTransactionalID bool
	deadline           time.Time
	patience           time.Time // until when it waits for new leaders
	resp               *kmsg.ProduceResponse
	writes             []pendingWrite
	failure            error // the first, if any
}

// pendingWrite is a batch on its way, and the place of its result in the response.
type pendingWrite struct {
	write interface {
		Wait(context.Context) (partition.Appended, error)
	}
	topic, partition int
}

func (s *Server) produce(ctx context.Context, c call, req *kmsg.ProduceRequest) completion {
	p := &production{server: s, call: c, acks: partition.Acks(req.Acks), resp: req.ResponseKind().(*kmsg.ProduceResponse)}
	p.hasTransactionalID = req.TransactionID != nil
	limit := timeout(req.TimeoutMillis)
	if p.acks != partition.AcksAll {
		limit = max(limit, defaultTimeout) // in Kafka the timeout only bounds the wait for replicas
	}
	now := time.Now()
	p.deadline, p.patience = now.Add(limit), now.Add(min(limit, leaderPatience))
	ctx, cancel := context.WithDeadline(ctx, p.deadline)
	defer cancel()

	refusal := checkProduce(c, req)
	for name, partitions := range byTopic(req.Topics, func(t kmsg.ProduceRequestTopic) (string, []kmsg.ProduceRequestTopicPartition) {
		return t.Topic, t.Partitions
	}) {
		topic := kmsg.NewProduceResponseTopic()
		topic.Topic = name
		refusal := refusal
		if refusal == nil {
			refusal = c.onTopic(name)
		}
		for in, repeated := range distinct(partitions, func(p kmsg.ProduceRequestTopicPartition) int32 { return p.Partition }) {
			out := kmsg.NewProduceResponseTopicPartition()
			out.Partition, out.BaseOffset = in.Partition, int64(types.NoOffset)
			if refusal != nil {
				p.fail(&out, refusal)
			} else if repeated {
				p.fail(&out, errRepeated("partition"))
			} else if write, err := p.append(ctx, name, in); err != nil {
				p.fail(&out, err)
			} else {
				p.writes = append(p.writes, pendingWrite{write, len(p.resp.Topics), len(topic.Partitions)})
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		p.resp.Topics = append(p.resp.Topics, topic)
	}
	return p.complete
}

func checkProduce(c call, req *kmsg.ProduceRequest) error {
	switch acks := partition.Acks(req.Acks); {
	case req.Version < firstBatchVersion:
		return refuse(kerr.UnsupportedVersion, "Produce v%d carries a message format from before Kafka 0.11", req.Version)
	case acks != partition.AcksAll && acks != partition.AcksLeader && acks != partition.AcksNone:
		return refuse(kerr.InvalidRequiredAcks, "acks is %d; use -1, 0 or 1", req.Acks)
	case req.TransactionID != nil && !c.may(c.needs.transaction, access.TransactionalID(*req.TransactionID)) && hasTransactionalBatch(req):
		return c.onTransaction(*req.TransactionID)
	}
	return nil
}

func hasTransactionalBatch(req *kmsg.ProduceRequest) bool {
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			if b, err := batch.Parse(p.Records); err == nil && b.Transactional() {
				return true
			}
		}
	}
	return false
}

func (p *production) append(ctx context.Context, topic string, in kmsg.ProduceRequestTopicPartition) (*partition.Write, error) {
	replica, err := p.server.cluster.Replica(topic, types.PartitionID(in.Partition))
	if err != nil {
		return nil, err
	}
	b, err := p.validate(ctx, in.Records, replica.Settings())
	if err != nil {
		return nil, err
	}
	// The log's cache keeps the batch, and with it the frame that it points into.
	if len(b) < p.call.size/2 {
		b = bytes.Clone(b)
	}
	if _, err := replica.Lead(); err != nil {
		waiting, cancel := context.WithDeadline(ctx, p.patience)
		defer cancel()
		replica.AwaitLead(waiting)
	}
	return replica.Append(ctx, b, p.acks)
}

func (p *production) validate(ctx context.Context, raw []byte, topic settings.Topic) (batch.Batch, error) {
	b, err := batch.Parse(raw)
	if err != nil {
		return nil, err
	}
	if b.Transactional() && !b.Control() && !p.hasTransactionalID {
		return nil, refuse(kerr.TransactionalIDAuthorizationFailed, "the batch is transactional, but the request names no transactional id")
	}
	if b.Codec() == batch.Zstd && p.resp.Version < firstZstdVersion {
		return nil, fmt.Errorf("%w: zstd needs Produce v%d", batch.ErrUnknownCodec, firstZstdVersion)
	}
	if b.Codec() != batch.None {
		if err := p.server.decompressions.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer p.server.decompressions.Release(1)
	}
	return batch.Validate(b, batch.Limits{
		MaxBytes:             topic.MaxMessageBytes,
		MaxDecompressedBytes: p.server.settings.MaxDecompressedBytes,
		RequireKeys:          topic.Compact,
	})
}

func (p *production) fail(out *kmsg.ProduceResponseTopicPartition, err error) {
	out.ErrorCode, out.ErrorMessage = p.server.explain(p.call, err)
	if out.ErrorCode == kerr.KafkaStorageError.Code && p.resp.Version < firstStorageErrorVersion {
		out.ErrorCode = kerr.NotLeaderForPartition.Code
	}
	if p.failure == nil {
		p.failure = err
	}
}

func (p *production) complete(replying context.Context) (kmsg.Response, error) {
	ctx, cancel := context.WithDeadline(replying, p.deadline)
	defer cancel()
	for _, w := range p.writes {
		out := &p.resp.Topics[w.topic].Partitions[w.partition]
		appended, err := w.write.Wait(ctx)
		if err != nil {
			p.fail(out, err)
			continue
		}
		out.BaseOffset = int64(appended.BaseOffset)
		out.LogStartOffset = int64(appended.LogStart)
		out.LogAppendTime = int64(appended.AppendTime)
	}
	if p.failure != nil && replying.Err() != nil {
		p.outlastClient()
	}
	switch {
	case p.acks != partition.AcksNone:
		if p.failure != nil && p.resp.Version >= firstRedirectVersion {
			p.redirect(ctx)
		}
		return p.resp, nil
	case p.failure != nil && replying.Err() == nil:
		// Losing its connection is the only way in which such a producer learns to refresh its metadata.
		return nil, fmt.Errorf("a produce with acks=0 failed: %w", p.failure)
	}
	return nil, nil
}

// outlastClient waits for the writes of a client that has gone. They stay in memory, so the request
// has to keep its share of the budget, or reconnecting would be a way around that.
func (p *production) outlastClient() {
	ctx := p.call.serving
	if p.acks != partition.AcksNone { // A deadline withdraws the write, which only such a producer would not send again.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, p.deadline)
		defer cancel()
	}
	for _, w := range p.writes {
		_, _ = w.write.Wait(ctx) // nobody is left to tell
	}
}

// redirect names the leader of each partition that is led elsewhere. The client then goes there at
// once, whereas it may let seconds pass before it asks for metadata again.
func (p *production) redirect(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, p.patience)
	defer cancel()
	named := map[types.NodeID]bool{}
	for _, topic := range p.resp.Topics {
		for i := range topic.Partitions {
			out := &topic.Partitions[i]
			if out.ErrorCode != kerr.NotLeaderForPartition.Code {
				continue
			}
			if leader, epoch, known := p.server.cluster.Redirect(ctx, topic.Topic, types.PartitionID(out.Partition)); known {
				out.CurrentLeader.LeaderID, out.CurrentLeader.LeaderEpoch = int32(leader), int32(epoch)
				named[leader] = true
			}
		}
	}
	for _, n := range p.server.cluster.Brokers() {
		if named[n.ID] {
			b := kmsg.NewProduceResponseBroker()
			b.NodeID = int32(n.ID)
			b.Host, b.Port, b.Rack = locate(n)
			p.resp.Brokers = append(p.resp.Brokers, b)
		}
	}
}
