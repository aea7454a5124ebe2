package system

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"highwater/internal/clientcmd/bench"
)

// Kafka is an Apache Kafka cluster that runs already. Nothing of it is changed but the run's own topic.
type Kafka struct {
	kafka bench.Kafka
	pids  []int
	fsync bool
	topic string
}

// UseKafka returns the cluster at these addresses. With fsync, its topic has flush.messages=1.
func UseKafka(brokers []string, pids []int, fsync bool) *Kafka {
	return &Kafka{kafka: bench.Kafka{Brokers: brokers, ClientID: clientID, Timeout: Patience}, pids: pids, fsync: fsync}
}

// A deleted topic's files stay for the broker's deleteDelay, whatever the topic's own
// file.delete.delay.ms. At the default of a minute, those of ten runs would pile up.
const (
	deleteDelay          = "log.segment.delete.delay.ms"
	maxDeleteDelayMillis = 1000
)

// Inspect returns an error unless the cluster answers, and is fit to be measured.
func (k *Kafka) Inspect(ctx context.Context) error {
	if _, err := readUsage(k.pids); err != nil {
		return err
	}
	return k.kafka.Admin(ctx, func(ctx context.Context, admin *kadm.Client) error {
		brokers, err := admin.ListBrokers(ctx)
		if err != nil {
			return err
		}
		if len(brokers) != Replicas {
			return fmt.Errorf("it has %d brokers, and needs %d", len(brokers), Replicas)
		}
		described, err := admin.DescribeBrokerConfigs(ctx, brokers.NodeIDs()...)
		if err != nil {
			return err
		}
		for _, broker := range described {
			for _, config := range broker.Configs {
				if millis, _ := strconv.Atoi(config.MaybeValue()); config.Key == deleteDelay && millis > maxDeleteDelayMillis {
					return fmt.Errorf("broker %s keeps deleted topics on disk for %d ms; set %s=200", broker.Name, millis, deleteDelay)
				}
			}
		}
		return nil
	})
}

// Create implements Cluster.
func (k *Kafka) Create(ctx context.Context, partitions int) (bench.Topic, error) {
	settings := map[string]string{}
	if k.fsync {
		settings["flush.messages"] = "1"
	}
	k.topic = fmt.Sprintf("bench-%016x", rand.Uint64())
	return k.kafka.Create(ctx, k.topic, bench.Layout{Partitions: partitions, Replicas: Replicas, Settings: settings})
}

// Pids implements Cluster.
func (k *Kafka) Pids() []int { return k.pids }

// Close deletes the topic, and waits for the brokers to be done with that, if it can watch them.
func (k *Kafka) Close() error {
	if k.topic == "" {
		return nil
	}
	if err := k.kafka.Delete(context.Background(), k.topic); err != nil {
		return err
	}
	const look, looks = 250 * time.Millisecond, 40
	for range looks {
		if used, known := Watch(k.pids, func() { time.Sleep(look) }); !known || used.CPU < look/5 {
			break
		}
	}
	return nil
}
