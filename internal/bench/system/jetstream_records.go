package system

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"highwater/internal/clientcmd/bench"
	"highwater/internal/types"
)

// publisher publishes asynchronously, straight to each stream's leader, as a Kafka client would.
//
// On the wire it is the library's PublishAsync. It leaves out that call's future, map entry and JSON
// decoding for each record, so that JetStream does not lose its cores to its own client.
type publisher struct {
	leaders  []int
	subjects []string
	conns    []*nats.Conn // by server
	inbox    string

	mu   sync.RWMutex  // guards done
	done []func(error) // by the last token of the reply subject
}

func (s streams) NewSender(_ context.Context, d bench.Delivery) (bench.Sender, error) {
	if d.Acks != bench.AcksAll {
		return nil, errors.New("JetStream is measured only with acknowledgements")
	}
	p := &publisher{leaders: s.leaders, inbox: nats.NewInbox() + "."}
	for partition := range s.leaders {
		p.subjects = append(p.subjects, streamName(partition))
	}
	for server, address := range s.servers {
		if err := p.connect(server, address); err != nil {
			p.Close()
			return nil, err
		}
	}
	return p, nil
}

// Each server has its own reply subjects, so that an acknowledgement travels no further.
func (p *publisher) replyPrefix(server int) string { return p.inbox + strconv.Itoa(server) + "." }

func (p *publisher) connect(server int, address string) error {
	conn, err := nats.Connect(address, nats.NoReconnect())
	if err != nil {
		return err
	}
	p.conns = append(p.conns, conn)
	prefix := p.replyPrefix(server)
	_, err = conn.Subscribe(prefix+"*", func(reply *nats.Msg) {
		slot, _ := strconv.Atoi(reply.Subject[len(prefix):]) // Bind made the subject
		p.mu.RLock()
		done := p.done[slot]
		p.mu.RUnlock()
		done(refusal(reply))
	})
	if err != nil {
		return err
	}
	return conn.Flush()
}

func refusal(reply *nats.Msg) error {
	if bytes.Contains(reply.Data, []byte(`"seq":`)) && !bytes.Contains(reply.Data, []byte(`"error":`)) {
		return nil
	}
	return fmt.Errorf("JetStream refused a record: %s %s", reply.Header.Get("Status"), reply.Data)
}

func (p *publisher) Bind(value []byte, done func(error)) bench.Send {
	p.mu.Lock()
	slot := strconv.Itoa(len(p.done))
	p.done = append(p.done, done)
	p.mu.Unlock()
	replies := make([]string, len(p.conns))
	for server := range replies {
		replies[server] = p.replyPrefix(server) + slot
	}
	return func(partition types.PartitionID, _ time.Time) {
		server := p.leaders[partition]
		if err := p.conns[server].PublishRequest(p.subjects[partition], replies[server], value); err != nil {
			done(err)
		}
	}
}

func (p *publisher) Close() {
	for _, conn := range p.conns {
		conn.Close()
	}
}

// Read uses an ordered consumer for each stream.
func (s streams) Read(ctx context.Context, from []bench.Span, each func(bench.Record) bool) error {
	conn, err := nats.Connect(s.servers[s.leaders[0]])
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	// A server drops a client for which 64 MiB are waiting.
	const pulled = 16 << 20
	var (
		mu      sync.Mutex // guards stopped, and keeps the calls of each apart
		stopped bool
		outcome = make(chan error, 1)
	)
	defer func() {
		mu.Lock()
		stopped = true
		mu.Unlock()
	}()
	receive := func(partition int, msg jetstream.Msg) {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return
		}
		place, err := msg.Metadata()
		stopped = err != nil || !each(bench.Record{
			Partition: types.PartitionID(partition), Offset: types.Offset(place.Sequence.Stream - 1), Value: msg.Data(),
		})
		if stopped {
			outcome <- err
		}
	}
	for p, span := range from {
		consumer, err := js.OrderedConsumer(ctx, streamName(p), jetstream.OrderedConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: uint64(span.Start) + 1,
		})
		if err != nil {
			return fmt.Errorf("reading stream %s: %w", streamName(p), err)
		}
		consuming, err := consumer.Consume(func(msg jetstream.Msg) { receive(p, msg) }, jetstream.PullMaxBytes(pulled/len(from)))
		if err != nil {
			return fmt.Errorf("reading stream %s: %w", streamName(p), err)
		}
		defer consuming.Stop()
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
