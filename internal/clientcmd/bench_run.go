package clientcmd

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/internal/clientcmd/bench"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/units"
)

// benchOutcome is what a bench command prints.
type benchOutcome struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	bench.Throughput
	Acknowledged bench.Latency `json:"acknowledged,omitzero"`
	Delivered    bench.Latency `json:"delivered,omitzero"`
	Late         bench.Latency `json:"sent_late,omitzero"`
	Commits      bench.Commits `json:"commits,omitzero"`
	Check        *bench.Check  `json:"check,omitempty"`
}

// withBenchCluster runs use with the cluster, both as other commands see it and as the load does.
func withBenchCluster(c *cli.Context, use func(*remote.Cluster, bench.Kafka) error) error {
	err := withCluster(c, func(cluster *remote.Cluster) error { return use(cluster, bench.Kafka(cluster.Config())) })
	if errors.Is(err, bench.ErrStalled) {
		return fmt.Errorf("%w; check the brokers, or wait longer with --timeout", err)
	}
	return err
}

func runBenchConsume(c *cli.Context) error {
	name, err := argument(c, "topic")
	if err != nil {
		return err
	}
	asJSON, err := wantsJSON(c)
	if err != nil {
		return err
	}
	return withBenchCluster(c, func(cluster *remote.Cluster, kafka bench.Kafka) error {
		found, err := cluster.Topic(c.Context, name)
		if err != nil {
			return err
		}
		topic, outcome := kafka.Topic(name, found.Partitions), benchOutcome{Topic: name, Partitions: found.Partitions}
		if c.Bool("verify") {
			outcome.Check = new(bench.Check)
			outcome.Throughput, *outcome.Check, err = bench.ConsumeChecked(c.Context, topic, kafka.Timeout)
		} else {
			outcome.Throughput, err = bench.Consume(c.Context, topic, kafka.Timeout)
		}
		switch {
		case err != nil:
			return err
		case outcome.Records == 0:
			return fmt.Errorf("topic %q is empty; fill it with `highwater bench produce`", name)
		}
		return outcome.print(c, asJSON, "Read")
	})
}

// runBenchWrite is bench produce, or with relay bench latency.
func runBenchWrite(c *cli.Context, relay bool) error {
	var defaultRate int64
	if relay {
		defaultRate = defaultBenchRate
	}
	b, err := parseBenchWrite(c, defaultRate)
	if err != nil {
		return err
	}
	return withBenchCluster(c, func(cluster *remote.Cluster, kafka bench.Kafka) (err error) {
		if b.topic == "" {
			b.topic = fmt.Sprintf("bench-%016x", rand.Uint64())
			defer func() { err = errors.Join(err, kafka.Delete(context.WithoutCancel(c.Context), b.topic)) }()
		}
		topic, err := b.open(c, cluster, kafka)
		if err != nil {
			return err
		}
		b.load.Patience = kafka.Timeout
		outcome, err := b.measure(c.Context, topic, relay, c.Bool("verify"))
		if err != nil {
			return err
		}
		if b.load.Acks == bench.AcksNone {
			outcome.Acknowledged = bench.Latency{} // it is only the time to reach the socket
		}
		return outcome.print(c, b.json, "Wrote")
	})
}

// open makes the topic unless it exists.
func (b *benchWrite) open(c *cli.Context, cluster *remote.Cluster, kafka bench.Kafka) (bench.Topic, error) {
	found, err := cluster.Topic(c.Context, b.topic)
	switch _, absent := errors.AsType[*remote.UnknownTopicError](err); {
	case absent:
		return kafka.Create(c.Context, b.topic, b.layout)
	case err != nil:
		return nil, err
	case c.IsSet("partitions") && found.Partitions != b.layout.Partitions, c.IsSet("replicas") && found.Replicas != b.layout.Replicas, c.IsSet("set"):
		return nil, fmt.Errorf("topic %q exists, with %s and %s; leave out --partitions, --replicas and --set, or name a new topic",
			b.topic, units.Count(found.Partitions, "partition"), units.Count(found.Replicas, "replica"))
	}
	return kafka.Topic(b.topic, found.Partitions), nil
}

func (b *benchWrite) measure(ctx context.Context, topic bench.Topic, relay, verify bool) (benchOutcome, error) {
	producer, err := bench.NewProducer(ctx, topic, b.load)
	if err != nil {
		return benchOutcome{}, err
	}
	defer producer.Close()
	var (
		produced bench.Produced
		check    bench.Check
	)
	if relay {
		if b.warmUp < 0 {
			b.warmUp = int64(b.load.Writers) * int64(topic.Partitions())
		}
		produced, check, err = producer.Relay(ctx, b.warmUp, b.plan)
	} else if err = producer.Send(ctx, max(b.warmUp, 0)); err == nil {
		if produced, err = producer.Run(ctx, b.plan); err == nil && verify {
			check, err = producer.Verify(ctx)
		}
	}
	outcome := benchOutcome{
		Topic: b.topic, Partitions: topic.Partitions(), Throughput: produced.Throughput,
		Acknowledged: produced.Acknowledged, Delivered: produced.Delivered, Late: produced.Late, Commits: produced.Commits,
	}
	if relay || verify {
		outcome.Check = &check
	}
	return outcome, err
}

// print returns an error if the check found a difference.
func (o benchOutcome) print(c *cli.Context, asJSON bool, verb string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s (%s) in %.2f s: %.0f records/s, %.1f MB/s\n",
		verb, units.Count(o.Records, "record"), units.FormatSize(o.Bytes), o.Seconds, o.RecordsPerSecond, o.MBPerSecond)
	if n := o.Commits.Latency.Samples; n > 0 {
		fmt.Fprintf(&text, "Committed %s, one every %.0f ms from each writer\n", units.Count(n, "transaction"), o.Commits.IntervalMillis)
	}
	latencies := newTable("LATENCY (ms)", "P50", "P90", "P99", "P99.9", "MAX")
	add := func(name string, l bench.Latency) {
		if ms := func(v float64) string { return fmt.Sprintf("%.2f", v) }; l.Samples > 0 {
			latencies.add(name, ms(l.P50), ms(l.P90), ms(l.P99), ms(l.P999), ms(l.Max))
		}
	}
	add("sent", o.Late)
	add("acknowledged", o.Acknowledged)
	add("delivered", o.Delivered)
	add("commit", o.Commits.Latency)
	if len(latencies.rows) > 1 {
		text.WriteString(latencies.String())
	}
	var difference error
	if o.Check != nil {
		if difference = o.Check.Err(); difference == nil {
			fmt.Fprintf(&text, "Checked %s: none lost, repeated or altered\n", units.Count(o.Check.Records, "record"))
		}
	}
	return errors.Join(show(c, asJSON, o, text.String()), difference)
}
