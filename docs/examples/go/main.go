// This example produces a record with franz-go, and reads it in a consumer group.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const topic = "example-go"

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	brokers := kgo.SeedBrokers(strings.Split(cmp.Or(os.Getenv("HIGHWATER_BROKERS"), "127.0.0.1:9092"), ",")...)

	producer, err := kgo.NewClient(brokers) // acks=all and idempotent by default
	if err != nil {
		return err
	}
	defer producer.Close()
	if _, err := kadm.NewClient(producer).CreateTopic(ctx, 1, -1, nil, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	order := &kgo.Record{Topic: topic, Key: []byte("1001"), Value: []byte("Mouse,23.05")}
	if err := producer.ProduceSync(ctx, order).FirstErr(); err != nil {
		return err
	}

	consumer, err := kgo.NewClient(brokers, kgo.ConsumeTopics(topic), kgo.ConsumerGroup("example-go"))
	if err != nil {
		return err
	}
	defer consumer.Close()
	fetches := consumer.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		return err
	}
	for r := range fetches.RecordsAll() {
		fmt.Printf("offset %d: %s %s\n", r.Offset, r.Key, r.Value)
	}
	return consumer.CommitUncommittedOffsets(ctx)
}
