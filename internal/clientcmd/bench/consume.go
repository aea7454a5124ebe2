package bench

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"highwater/internal/notify"
)

const pollInterval = 20 * time.Millisecond

// Consume reads all that a topic holds.
func Consume(ctx context.Context, topic Topic, patience time.Duration) (Throughput, error) {
	return consume(ctx, topic, patience, nil)
}

// ConsumeChecked is Consume for a topic that only Producers have written. Not knowing what they
// wrote, it cannot see the loss of a writer's first or last records in a partition.
func ConsumeChecked(ctx context.Context, topic Topic, patience time.Duration) (Throughput, Check, error) {
	v := newVerifier(topic.Partitions(), nil)
	read, err := consume(ctx, topic, patience, v)
	return read, v.check, err
}

func consume(ctx context.Context, topic Topic, patience time.Duration, v *verifier) (Throughput, error) {
	spans, err := topic.Spans(ctx)
	if err != nil {
		return Throughput{}, err
	}
	return readSpans(ctx, topic, spans, patience, v)
}

// readSpans shows the records to v, unless it is nil.
func readSpans(ctx context.Context, topic Topic, spans []Span, patience time.Duration, v *verifier) (Throughput, error) {
	open := map[int]bool{}
	for p, span := range spans {
		if span.Start < span.End {
			open[p] = true
		}
	}
	if len(open) == 0 {
		return Throughput{}, nil
	}
	var (
		records atomic.Int64
		bytes   int64
		took    time.Duration
	)
	start := now()
	group, ctx := errgroup.WithContext(ctx)
	finished := make(chan struct{})
	group.Go(func() error { return watch(ctx, &records, patience, finished) })
	group.Go(func() error {
		defer close(finished)
		return topic.Read(ctx, spans, func(r Record) bool {
			end := spans[r.Partition].End
			if r.Offset < end && !r.Marker {
				records.Add(1)
				bytes += int64(len(r.Value))
				if v != nil {
					v.observe(r)
				}
			}
			if r.Offset >= end-1 {
				delete(open, int(r.Partition))
				took = now().since(start)
			}
			return len(open) > 0
		})
	})
	err := group.Wait()
	return throughput(records.Load(), bytes, took), err
}

// watch returns when finished is closed, or with an error if the count of records stands still.
func watch(ctx context.Context, records *atomic.Int64, patience time.Duration, finished <-chan struct{}) error {
	ticker := time.NewTicker(patience / 4)
	defer ticker.Stop()
	for seen, progress := records.Load(), now(); ; {
		select {
		case <-finished:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if n := records.Load(); n > seen {
			seen, progress = n, now()
		} else if now().since(progress) >= patience {
			return stalled("read", patience)
		}
	}
}

// Relay is Run with a consumer that follows the topic, and times and checks every record. The writers
// first send warmUp records, and the run starts when the consumer has them. It must be the
// Producer's first write.
func (p *Producer) Relay(ctx context.Context, warmUp int64, plan Plan) (Produced, Check, error) {
	from := make([]Span, len(p.before))
	for i, span := range p.before {
		from[i] = Span{span.End, span.End}
	}
	var (
		v         = newVerifier(len(from), p.written())
		delivered Histogram
		received  atomic.Int64
		produced  Produced
	)
	group, ctx := errgroup.WithContext(ctx)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	group.Go(func() error {
		err := p.topic.Read(reading, from, func(r Record) bool {
			if r.Marker {
				return true
			}
			s, intact := v.observe(r)
			if intact && !v.whole[s.writer] {
				return true // another run's, with another clock
			}
			if s.due != untimed {
				delivered.Add(now().since(s.due))
			}
			received.Add(1)
			return true
		})
		if reading.Err() != nil {
			return nil
		}
		return err
	})
	group.Go(func() (err error) {
		defer stop()
		if err := p.Send(ctx, warmUp); err != nil {
			return err
		}
		if err := p.awaitReader(ctx, &received); err != nil {
			return err
		}
		if produced, err = p.Run(ctx, plan); err != nil {
			return err
		}
		return p.awaitReader(ctx, &received)
	})
	if err := group.Wait(); err != nil {
		return Produced{}, Check{}, err
	}
	produced.Delivered = delivered.Latency()
	return produced, v.finish(p.written()), nil
}

// awaitReader waits until as many records are received as were written, or no more come. Those that
// are missing then count as lost.
func (p *Producer) awaitReader(ctx context.Context, received *atomic.Int64) error {
	written := p.written().records()
	for seen, progress := received.Load(), now(); seen < written && now().since(progress) < p.load.Patience; {
		if !notify.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
		if n := received.Load(); n > seen {
			seen, progress = n, now()
		}
	}
	return nil
}
