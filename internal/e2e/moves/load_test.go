package moves

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/notify"
	"highwater/internal/testcluster"
)

// slowCopies makes a copy of a filled topic take seconds, so that a test can act in the middle of it.
var slowCopies = testcluster.Set("replica.catchup.bytes.per.second", "2MiB")

const (
	fillRecords = 200
	fillBytes   = 64 << 10
)

// load writes numbered records to a topic with one partition.
type load struct {
	site
	topic   string
	client  *kgo.Client
	written int
	stop    func()
	err     error
}

// startLoad fills a topic if asked to, and then goes on writing to it slowly.
func (s site) startLoad(topic string, fill bool) *load {
	s.t.Helper()
	l := &load{site: s, topic: topic, client: s.Kafka(
		kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.ProducerLinger(0),
	)}
	for fill && l.written < fillRecords {
		testcluster.Must(s.t, l.write(strings.Repeat("x", fillBytes)))
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for l.err == nil && notify.Sleep(ctx, 20*time.Millisecond) {
			l.err = l.write("")
		}
	})
	l.stop = func() { cancel(); writing.Wait() }
	return l
}

func (l *load) write(value string) error {
	ctx, cancel := context.WithTimeout(context.Background(), testcluster.Patience)
	defer cancel()
	record := &kgo.Record{Key: fmt.Append(nil, l.written), Value: []byte(value)}
	l.written++
	outcome := make(chan error, 1)
	l.client.Produce(ctx, record, func(_ *kgo.Record, err error) { outcome <- err })
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done(): // The client never gives up on an idempotent batch that it has sent.
		return fmt.Errorf("record %s has no outcome: %w", record.Key, ctx.Err())
	}
}

// check ends the load. No write may have failed, and each record must be there once, in its place.
func (l *load) check() {
	l.t.Helper()
	l.stop()
	testcluster.Must(l.t, l.err)
	testcluster.Must(l.t, l.write(""))
	ctx, cancel := context.WithTimeout(l.t.Context(), testcluster.Patience)
	defer cancel()
	reader := l.Kafka(kgo.ConsumeTopics(l.topic))
	for next := 0; next < l.written; {
		fetches := reader.PollFetches(ctx)
		testcluster.Must(l.t, fetches.Err())
		for _, r := range fetches.Records() {
			if string(r.Key) != fmt.Sprint(next) || r.Offset != int64(next) {
				l.t.Fatalf("record %s is at offset %d, where %d is due", r.Key, r.Offset, next)
			}
			next++
		}
	}
}
