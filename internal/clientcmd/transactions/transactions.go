package transactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/suggest"
	"highwater/internal/types"
)

// State is how far a transaction has got, in Kafka's words.
type State string

// The states in which a transaction holds up readers of committed records.
const (
	Ongoing           State = "Ongoing"
	PrepareCommit     State = "PrepareCommit"
	PrepareAbort      State = "PrepareAbort"
	PrepareEpochFence State = "PrepareEpochFence"
)

// The states of a transaction whose markers are all written.
const (
	CompleteCommit State = "CompleteCommit"
	CompleteAbort  State = "CompleteAbort"
)

// Open reports whether some partition may still wait for the transaction's marker.
func (s State) Open() bool { return s == Ongoing || s.decided() }

func (s State) decided() bool {
	return s == PrepareCommit || s == PrepareAbort || s == PrepareEpochFence
}

// Transaction is the latest transaction of a transactional id.
type Transaction struct {
	ID            string       `json:"transactional_id"`
	State         State        `json:"state"`
	Coordinator   types.NodeID `json:"coordinator"`
	ProducerID    int64        `json:"producer_id,string"` // too large for many readers of JSON
	ProducerEpoch int16        `json:"producer_epoch"`
	TimeoutMillis int64        `json:"timeout_ms"`
	// OpenMillis is for how long it has been open, or nil.
	OpenMillis *int64      `json:"open_ms"`
	Partitions []Partition `json:"partitions"`
}

// Topics returns the topics of the partitions.
func (t Transaction) Topics() []string {
	topics := make([]string, len(t.Partitions))
	for i, p := range t.Partitions {
		topics[i] = p.Topic
	}
	return slices.Compact(topics)
}

// Partition is one that an open transaction includes.
type Partition struct {
	Topic     string            `json:"topic"`
	Partition types.PartitionID `json:"partition"`
	// FirstOffset is that of the transaction's first record there, if it has one. Only Describe asks for it.
	FirstOffset *types.Offset `json:"first_offset,omitempty"`
}

// offsetsLimit bounds the wait for the partitions' leaders. A missing one is a likely reason to look.
const offsetsLimit = 2 * time.Second

// List returns the transactions by id. It fails rather than leave out those of a node that is down.
func List(ctx context.Context, cluster *remote.Cluster, onlyOpen bool) ([]Transaction, error) {
	all := []Transaction{}
	ids, err := IDs(ctx, cluster, onlyOpen)
	if err == nil && len(ids) > 0 {
		all, err = lookUp(ctx, cluster, ids...)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list the transactions: %w", err)
	}
	return slices.DeleteFunc(all, func(t Transaction) bool { return onlyOpen && !t.State.Open() }), nil
}

// IDs returns the transactional ids in order.
func IDs(ctx context.Context, cluster *remote.Cluster, onlyOpen bool) (ids []string, err error) {
	err = cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		listed, err := kadm.NewClient(client).ListTransactions(ctx, nil, nil)
		maps.DeleteFunc(listed, func(_ string, t kadm.ListedTransaction) bool { return onlyOpen && !State(t.State).Open() })
		ids = slices.Sorted(maps.Keys(listed))
		return err
	})
	return ids, err
}

// Describe returns one transaction, with its first offset in each partition whose leader answers.
func Describe(ctx context.Context, cluster *remote.Cluster, id string) (Transaction, error) {
	found, err := lookUp(ctx, cluster, id)
	switch {
	case err != nil:
		return Transaction{}, fmt.Errorf("cannot describe transaction %q: %w", id, err)
	case len(found) == 0:
		return Transaction{}, unknown(ctx, cluster, id)
	}
	found[0].addFirstOffsets(ctx, cluster)
	return found[0], ctx.Err()
}

func (t Transaction) addFirstOffsets(ctx context.Context, cluster *remote.Cluster) {
	var partitions kadm.TopicsSet
	for _, p := range t.Partitions {
		partitions.Add(p.Topic, int32(p.Partition))
	}
	if len(partitions) == 0 { // which kadm would take for all
		return
	}
	ctx, cancel := context.WithTimeout(ctx, offsetsLimit)
	defer cancel()
	var described kadm.DescribedProducersTopics
	_ = cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		described, _ = kadm.NewClient(client).DescribeProducers(ctx, partitions) // part of them will do
		return nil
	})
	for i, p := range t.Partitions {
		producer, found := described[p.Topic].Partitions[int32(p.Partition)].ActiveProducers[t.ProducerID]
		if found && producer.CurrentTxnStartOffset >= 0 {
			t.Partitions[i].FirstOffset = new(types.Offset(producer.CurrentTxnStartOffset))
		}
	}
}

// Abort aborts a transaction that is not yet decided, and fences its producer.
func Abort(ctx context.Context, cluster *remote.Cluster, id string) (admin.AbortedTransaction, error) {
	result, err := remote.Send(ctx, cluster.Insist, admin.AbortTransaction, admin.AbortTransactionArgs{TransactionalID: id})
	switch {
	case errors.Is(err, kerr.TransactionalIDNotFound):
		return result, unknown(ctx, cluster, id)
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return result, fmt.Errorf("cannot abort transaction %q: %w", id, err)
	case err != nil:
		return result, fmt.Errorf("transaction %q may not be aborted, so check `highwater transaction describe`: %w", id, err)
	}
	return result, nil
}

// AwaitMarkers waits until consumers can see the outcome of a transaction that is decided. A
// coordinator confirms the decision before it tells the partitions.
func AwaitMarkers(ctx context.Context, cluster *remote.Cluster, id string) error {
	return cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		found, err := describe(ctx, client, id)
		if err == nil && len(found) > 0 && found[0].State.decided() {
			return errors.New("its markers are not all written")
		}
		return err
	})
}

func lookUp(ctx context.Context, cluster *remote.Cluster, ids ...string) (found []Transaction, err error) {
	err = cluster.Retry(ctx, func(ctx context.Context, client *kgo.Client) error {
		found, err = describe(ctx, client, ids...)
		return err
	})
	return found, err
}

// describe leaves out the ids that do not exist.
func describe(ctx context.Context, client *kgo.Client, ids ...string) ([]Transaction, error) {
	described, err := kadm.NewClient(client).DescribeTransactions(ctx, ids...)
	found := []Transaction{}
	for _, d := range described.Sorted() {
		if errors.Is(d.Err, kerr.TransactionalIDNotFound) {
			continue
		}
		err = cmp.Or(err, d.Err)
		t := Transaction{
			ID: d.TxnID, State: State(d.State), Coordinator: types.NodeID(d.Coordinator),
			ProducerID: d.ProducerID, ProducerEpoch: d.ProducerEpoch, TimeoutMillis: int64(d.TimeoutMillis), Partitions: []Partition{},
		}
		if t.State.Open() && d.StartTimestamp >= 0 {
			t.OpenMillis = new(max(0, time.Now().UnixMilli()-d.StartTimestamp))
		}
		for _, topic := range d.Topics.Sorted() {
			for _, id := range topic.Partitions {
				t.Partitions = append(t.Partitions, Partition{Topic: topic.Topic, Partition: types.PartitionID(id)})
			}
		}
		found = append(found, t)
	}
	return found, err
}

func unknown(ctx context.Context, cluster *remote.Cluster, id string) error {
	ids, _ := IDs(ctx, cluster, false) // without them there is just no suggestion
	if nearest, ok := suggest.Nearest(id, ids); ok {
		return fmt.Errorf("transactional id %q does not exist; did you mean %q?", id, nearest)
	}
	return fmt.Errorf("transactional id %q does not exist, or has expired; see `highwater transaction list`", id)
}
