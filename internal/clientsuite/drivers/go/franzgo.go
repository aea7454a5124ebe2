package main

import (
	"context"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

type franzGo []string

func (brokers franzGo) client(opts ...kgo.Opt) (*kgo.Client, error) {
	switch mechanism {
	case "SCRAM-SHA-256":
		opts = append(opts, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		opts = append(opts, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	case "PLAIN":
		opts = append(opts, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	}
	if config := tlsConfig(); config != nil {
		// A producer retries a refused sign-in for ever, and only the log tells.
		opts = append(opts, kgo.DialTLSConfig(config), kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)))
	}
	return kgo.NewClient(append(opts, kgo.SeedBrokers(brokers...))...)
}

func (brokers franzGo) create(ctx context.Context, topic string, partitions, replicas int) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	_, err = admin.CreateTopic(ctx, int32(partitions), int16(replicas), nil, topic)
	return err
}

func (brokers franzGo) trim(ctx context.Context, topic string, partition int32, before int64) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, before, -1)
	deleted, err := admin.DeleteRecords(ctx, offsets)
	if err != nil {
		return err
	}
	return deleted.Error()
}

// The default is acks=all.
func (brokers franzGo) produce(ctx context.Context, topic, codec string, _ bool) error {
	codecs := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	producer, err := brokers.client(kgo.ProducerBatchCompression(codecs[codec]))
	if err != nil {
		return err
	}
	defer producer.Close()
	for key, value := range records() {
		producer.Produce(ctx, &kgo.Record{Topic: topic, Key: key, Value: value}, func(_ *kgo.Record, err error) { report(key, value, err) })
	}
	return producer.Flush(ctx)
}

func (brokers franzGo) consume(ctx context.Context, topic, group string) error {
	consumer, err := brokers.client(kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for ctx.Err() == nil {
		fetches := consumer.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		fetches.EachRecord(func(r *kgo.Record) { report(r.Key, r.Value, nil) })
	}
	// Its automatic commits stay one poll behind.
	return consumer.CommitUncommittedOffsets(context.WithoutCancel(ctx))
}
