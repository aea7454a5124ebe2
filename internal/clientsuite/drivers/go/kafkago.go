package main

import (
	"context"
	"log"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

type kafkaGo []string

// kafkaGoSASL returns nil if there is no user.
func kafkaGoSASL() sasl.Mechanism {
	algorithm := scram.SHA512
	switch mechanism {
	case "":
		return nil
	case "PLAIN":
		return plain.Mechanism{Username: user, Password: password}
	case "SCRAM-SHA-256":
		algorithm = scram.SHA256
	}
	m, err := scram.Mechanism(algorithm, user, password)
	if err != nil {
		log.Fatal(err)
	}
	return m
}

func (brokers kafkaGo) create(ctx context.Context, topic string, partitions, replicas int) error {
	admin := kafka.Client{Addr: kafka.TCP(brokers...)}
	response, err := admin.CreateTopics(ctx, &kafka.CreateTopicsRequest{
		Topics: []kafka.TopicConfig{{Topic: topic, NumPartitions: partitions, ReplicationFactor: replicas}},
	})
	if err != nil {
		return err
	}
	return response.Errors[topic]
}

func (brokers kafkaGo) produce(ctx context.Context, topic, codec string, acksAll bool) error {
	writer := kafka.Writer{
		Addr: kafka.TCP(brokers...), Topic: topic,
		Async: true, // or each call waits a second for its batch to fill
		Completion: func(messages []kafka.Message, err error) {
			for _, m := range messages {
				report(m.Key, m.Value, err)
			}
		},
	}
	if config := tlsConfig(); config != nil {
		writer.Transport = &kafka.Transport{TLS: config, SASL: kafkaGoSASL()}
	}
	if acksAll {
		writer.RequiredAcks = kafka.RequireAll
	}
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	for key, value := range records() {
		if err := writer.WriteMessages(ctx, kafka.Message{Key: key, Value: value}); err != nil {
			report(key, value, err)
		}
	}
	return writer.Close()
}

func (brokers kafkaGo) consume(ctx context.Context, topic, group string) error {
	dialer := *kafka.DefaultDialer
	dialer.TLS, dialer.SASLMechanism = tlsConfig(), kafkaGoSASL()
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: brokers, Dialer: &dialer, Topic: topic, GroupID: group, ErrorLogger: log.Default()})
	for ctx.Err() == nil {
		// ReadMessage would drop a message whose commit fails.
		m, err := reader.FetchMessage(ctx)
		if err == nil {
			report(m.Key, m.Value, nil)
			err = reader.CommitMessages(context.WithoutCancel(ctx), m)
		}
		if err != nil {
			log.Print(err)
		}
	}
	return reader.Close()
}
