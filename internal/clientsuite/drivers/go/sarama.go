package main

import (
	"context"
	"errors"
	"log"
	"sync"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

type saramaClient []string

func saramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Net.TLS.Config = tlsConfig()
	config.Net.TLS.Enable = config.Net.TLS.Config != nil
	sasl := &config.Net.SASL
	sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = mechanism != "", sarama.SASLMechanism(mechanism), user, password
	sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return new(saramaSCRAM) }
	return config
}

// saramaSCRAM is the part of SCRAM that sarama leaves to its user.
type saramaSCRAM struct{ *scram.ClientConversation }

func (s *saramaSCRAM) Begin(user, password, authzID string) error {
	hash := scram.SHA512
	if mechanism == sarama.SASLTypeSCRAMSHA256 {
		hash = scram.SHA256
	}
	client, err := hash.NewClient(user, password, authzID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

func (brokers saramaClient) create(_ context.Context, topic string, partitions, replicas int) error {
	admin, err := sarama.NewClusterAdmin(brokers, sarama.NewConfig())
	if err != nil {
		return err
	}
	err = admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: int32(partitions), ReplicationFactor: int16(replicas)}, false)
	return errors.Join(err, admin.Close())
}

func (brokers saramaClient) trim(_ context.Context, topic string, partition int32, before int64) error {
	admin, err := sarama.NewClusterAdmin(brokers, sarama.NewConfig())
	if err != nil {
		return err
	}
	return errors.Join(admin.DeleteRecords(topic, map[int32]int64{partition: before}), admin.Close())
}

func (brokers saramaClient) produce(_ context.Context, topic, codec string, acksAll bool) error {
	config := saramaConfig()
	config.Producer.Return.Successes = true
	if acksAll {
		config.Producer.RequiredAcks = sarama.WaitForAll
	}
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	producer, err := sarama.NewAsyncProducer(brokers, config)
	if err != nil {
		return err
	}
	var outcomes sync.WaitGroup
	outcomes.Go(func() {
		for m := range producer.Successes() {
			report(m.Key.(sarama.ByteEncoder), m.Value.(sarama.ByteEncoder), nil)
		}
	})
	outcomes.Go(func() {
		for failure := range producer.Errors() {
			report(failure.Msg.Key.(sarama.ByteEncoder), nil, failure.Err)
		}
	})
	for key, value := range records() {
		producer.Input() <- &sarama.ProducerMessage{Topic: topic, Key: sarama.ByteEncoder(key), Value: sarama.ByteEncoder(value)}
	}
	producer.AsyncClose()
	outcomes.Wait()
	return nil
}

func (brokers saramaClient) consume(ctx context.Context, topic, group string) error {
	config := saramaConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	consumer, err := sarama.NewConsumerGroup(brokers, group, config)
	if err != nil {
		return err
	}
	for ctx.Err() == nil { // Consume returns at each rebalance
		if err := consumer.Consume(ctx, []string{topic}, saramaHandler{}); err != nil {
			log.Print(err)
		}
	}
	return consumer.Close()
}

type saramaHandler struct{}

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		report(m.Key, m.Value, nil)
		session.MarkMessage(m, "")
	}
	return nil
}
