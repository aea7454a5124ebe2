package produce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/clientcmd/recordio"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// Values of Options.Partition other than a partition's number.
const (
	// ByKey hashes keys with murmur2, as Kafka's Java client does, and spreads records without one.
	ByKey types.PartitionID = -1
	// AsRecorded sends each record to the partition that its input names.
	AsRecorded types.PartitionID = -2
)

// Options says where records go, and how.
type Options struct {
	Topic           remote.Topic
	MaxMessageBytes int
	Partition       types.PartitionID
	Acks            kgo.Acks
	Compression     kgo.CompressionCodec
	// Headers are added to every record.
	Headers []kgo.RecordHeader
	// Transaction is nil for records that each stand alone. It needs acks from all.
	Transaction *Transaction
	// Notify is told when records have waited for long.
	Notify func(message string)
}

const (
	bufferBytes = 16 << 20
	// minBatchBytes is the lowest limit that franz-go accepts.
	minBatchBytes = 512
	linger        = 2 * time.Millisecond
	checkInterval = 50 * time.Millisecond
	noticeAfter   = 5 * time.Second
	// interruptGrace is for the records that were read before Ctrl-C.
	interruptGrace = 2 * time.Second
	// replyGrace is for the requests on the wire on giving up: each reply settles a doubt.
	replyGrace = 500 * time.Millisecond
)

// Run sends the input until it ends, a record fails, ctx ends, or no record has been acknowledged
// for the cluster's timeout. The error is nil only if the input ended and all of it was acknowledged,
// and with a Transaction committed.
//
// A read cannot be cancelled, so one call of input.Next may outlive Run. Its record is dropped.
func Run(ctx context.Context, cluster *remote.Cluster, input recordio.Reader, options Options) (Outcome, error) {
	p := &producer{cluster: cluster, options: options, ledger: newLedger()}
	var err error
	if p.client, err = cluster.NewClient(p.clientOptions()...); err != nil {
		return Outcome{}, err
	}
	if options.Transaction != nil {
		if err := p.begin(ctx); err != nil {
			p.client.Close()
			return Outcome{}, err
		}
	}
	inputEnd := make(chan error, 1)
	go func() { inputEnd <- p.feed(input) }()

	complete, err := p.supervise(ctx, inputEnd)
	p.shutDown()
	outcome := p.ledger.balance()
	outcome.Complete = complete
	if complete && len(outcome.NotWritten)+len(outcome.Unknown) == 0 {
		err = nil // the last replies came while giving up
	}
	if options.Transaction != nil {
		outcome.Fate, err = p.conclude(ctx, err)
	}
	return outcome, err
}

type producer struct {
	cluster *remote.Cluster
	client  *kgo.Client
	options Options
	ledger  *ledger
	// id and epoch are known only in a transaction.
	id    int64
	epoch int16
}

func (p *producer) clientOptions() []kgo.Opt {
	o := p.options
	opts := []kgo.Opt{
		kgo.Dialer(p.dial),
		kgo.DefaultProduceTopic(o.Topic.Name),
		kgo.RequiredAcks(o.Acks),
		kgo.ProducerBatchCompression(o.Compression),
		kgo.ProducerBatchMaxBytes(int32(max(o.MaxMessageBytes, minBatchBytes))),
		kgo.MaxBufferedBytes(max(bufferBytes, o.MaxMessageBytes)),
		kgo.BrokerMaxWriteBytes(int32(max(bufferBytes, o.MaxMessageBytes) + 64<<10)),
		kgo.ProducerLinger(linger),
		// Shorter than our own patience, so that the leader gets to say what it is waiting for.
		kgo.ProduceRequestTimeout(min(max(p.cluster.Timeout()/2, 100*time.Millisecond), 10*time.Second)),
		// Otherwise a gap in the sequence is papered over with a new epoch, at the risk of duplicates.
		kgo.StopProducerOnDataLossDetected(),
		// A node that has just restarted may not know the topic yet.
		kgo.UnknownTopicRetries(30),
	}
	if o.Acks != kgo.AllISRAcks() {
		opts = append(opts, kgo.DisableIdempotentWrite())
	}
	if o.Transaction != nil {
		opts = append(opts, kgo.TransactionalID(o.Transaction.ID), kgo.TransactionTimeout(o.Transaction.Timeout))
	}
	if o.Partition != ByKey {
		opts = append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	if o.MaxMessageBytes < minBatchBytes {
		opts = append(opts, kgo.MaxBufferedRecords(1))
	}
	return opts
}

func (p *producer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := p.cluster.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &tap{Conn: conn, ledger: p.ledger, replies: p.options.Acks != kgo.NoAck()}, nil
}

// feed hands records to the client until the input ends, which is io.EOF, or the ledger closes.
func (p *producer) feed(input recordio.Reader) error {
	for {
		record, span, err := input.Next()
		if line, ok := errors.AsType[*recordio.LineError](err); ok && errors.Is(err, recordio.ErrLineTooLong) {
			return fmt.Errorf("line %d %w", line.Line, p.tooLarge())
		}
		if err != nil {
			return err
		}
		if err := p.prepare(record); err != nil {
			return fmt.Errorf("%s %w", Spans{span}.Describe(input.Unit()), err)
		}
		ticket, ok := p.ledger.admit(span)
		if !ok {
			return nil
		}
		p.client.Produce(context.Background(), record, func(r *kgo.Record, err error) {
			p.ledger.settle(ticket, len(r.Key)+len(r.Value), err)
		})
	}
}

// prepare completes a record. It refuses what the client would, but before later records are sent.
func (p *producer) prepare(r *kgo.Record) error {
	if r.Headers == nil {
		r.Headers = p.options.Headers
	} else {
		r.Headers = append(r.Headers, p.options.Headers...)
	}
	if batchBytes(r) > p.options.MaxMessageBytes {
		return p.tooLarge()
	}
	if p.options.Partition != AsRecorded {
		r.Partition = int32(p.options.Partition)
		return nil
	}
	if r.Partition < 0 {
		return errors.New(`names no "partition", which --keep-partition needs`)
	}
	if err := p.options.Topic.CheckPartition(types.PartitionID(r.Partition)); err != nil {
		return fmt.Errorf("cannot keep its partition: %w", err)
	}
	return nil
}

func (p *producer) tooLarge() error {
	return fmt.Errorf("does not fit the topic's max.message.bytes of %d; raise that with `highwater topic alter %s --set max.message.bytes=SIZE`, or cut the input into pieces with --raw",
		p.options.MaxMessageBytes, p.options.Topic.Name)
}

// supervise waits until every record that will be sent has an outcome, or it is time to give up.
func (p *producer) supervise(ctx context.Context, inputEnd <-chan error) (complete bool, err error) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	interrupt := ctx.Done()
	var graceOver <-chan time.Time
	var noticed bool
	for {
		select {
		case inputErr := <-inputEnd:
			p.ledger.close()
			if complete = errors.Is(inputErr, io.EOF); !complete && inputErr != nil {
				err = inputErr
			}
		case <-interrupt:
			p.ledger.close()
			interrupt, graceOver = nil, time.After(interruptGrace)
			if err == nil {
				err = ctx.Err()
			}
		case <-graceOver:
			return complete, err
		case <-p.ledger.changed:
		case <-ticker.C:
		}

		s := p.ledger.status()
		switch {
		case s.closed && s.pending == 0 && s.failure != nil:
			return complete, p.explain(s)
		case s.closed && s.pending == 0:
			return complete, err
		case s.stalled >= p.cluster.Timeout(), s.stalled > 0 && p.cluster.Barred() != nil:
			return complete, p.cluster.GaveUp(s.refusal)
		case s.stalled >= noticeAfter && !noticed:
			p.options.Notify("still trying: " + p.reason(s))
		}
		noticed = s.stalled >= noticeAfter
	}
}

func (p *producer) reason(s status) string {
	if s.refusal != nil {
		return s.refusal.Error()
	}
	if trouble := p.cluster.Trouble(); trouble != "" {
		return trouble
	}
	return "no acknowledgement has come yet"
}

// explain prefers the node's own words for a failure to franz-go's.
func (p *producer) explain(s status) error {
	if code, ok := errors.AsType[*kerr.Error](s.failure); ok && errors.Is(s.refusal, code) {
		return s.refusal
	}
	return remote.Explain(s.failure)
}

// shutDown closes the client, and returns once it has failed every record that it still holds.
func (p *producer) shutDown() {
	p.ledger.seal()
	for start := time.Now(); p.ledger.status().unanswered > 0 && time.Since(start) < replyGrace; {
		time.Sleep(checkInterval)
	}
	p.ledger.abandon()
	p.client.Close()
	for p.ledger.status().pending > 0 {
		<-p.ledger.changed
	}
}
