package backup

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// workers is how many partitions are copied, checked or restored at a time.
const workers = 8

// each runs do for all the items, several at a time, and stops at the first error. Calls that run
// at the same time have different worker numbers.
func each[T any](ctx context.Context, items []T, do func(ctx context.Context, worker int, item T) error) error {
	queue := make(chan T, len(items))
	for _, item := range items {
		queue <- item
	}
	close(queue)
	running, ctx := errgroup.WithContext(ctx)
	for worker := range workers {
		running.Go(func() error {
			for item := range queue {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := do(ctx, worker, item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return running.Wait()
}

// links holds a link for each worker, as a node answers the requests of one connection in turn.
type links []*link

func newLinks(cluster *remote.Cluster) (links, error) {
	var all links
	for range workers {
		client, err := cluster.NewClient()
		if err != nil {
			all.close()
			return nil, err
		}
		all = append(all, &link{cluster: cluster, client: client, leader: types.NoNode})
	}
	return all, nil
}

func (all links) close() {
	for _, l := range all {
		l.client.Close()
	}
}

// link sends requests to the leaders of logs, and follows a log to its next leader.
type link struct {
	cluster *remote.Cluster
	client  *kgo.Client
	log     admin.Log    // that it last served
	leader  types.NodeID // of that log, or NoNode
}

// toLeader repeats send until it succeeds, fails for good, or the timeout has passed.
func (l *link) toLeader(ctx context.Context, log admin.Log, send func(context.Context, kmsg.Requestor) error) error {
	return l.cluster.Retry(ctx, func(ctx context.Context, anyNode *kgo.Client) error {
		if l.log != log || l.leader == types.NoNode {
			leader, err := call(ctx, anyNode, admin.FindLeader, log, nil)
			if err != nil {
				return err
			}
			l.log, l.leader = log, leader
		}
		err := send(ctx, l.client.Broker(int(l.leader)))
		if err != nil {
			l.leader = types.NoNode
			l.client.ForceMetadataRefresh() // the node may be back at another address
		}
		return err
	})
}

func call[Args, Result any](ctx context.Context, node kmsg.Requestor, c admin.Call[Args, Result], args Args, data []byte) (result Result, err error) {
	request := c.Request(args)
	request.Data = data
	raw, err := node.Request(ctx, request)
	if err != nil {
		return result, err
	}
	reply := raw.(*admin.Response)
	if err := remote.Refused(reply.ErrorCode, &reply.ErrorMessage); err != nil {
		return result, err
	}
	return c.Result(reply)
}

func callLeader[Args, Result any](ctx context.Context, l *link, log admin.Log, c admin.Call[Args, Result], args Args, data []byte) (result Result, err error) {
	err = l.toLeader(ctx, log, func(ctx context.Context, leader kmsg.Requestor) error {
		result, err = call(ctx, leader, c, args, data)
		return err
	})
	return result, err
}

// callAny asks one node at a time, where remote.Call would have several make the same change.
func callAny[Args, Result any](ctx context.Context, cluster *remote.Cluster, c admin.Call[Args, Result], args Args) (result Result, err error) {
	err = cluster.Retry(ctx, func(ctx context.Context, anyNode *kgo.Client) error {
		result, err = call(ctx, anyNode, c, args, nil)
		return err
	})
	return result, err
}

func (l *link) describe(ctx context.Context, log admin.Log, epoch types.LeaderEpoch) (admin.LogState, error) {
	return callLeader(ctx, l, log, admin.DescribeLog, admin.DescribeLogArgs{Log: log, Epoch: epoch}, nil)
}

// fetch returns at least one batch, from an offset that is known to be below the high watermark.
func (l *link) fetch(ctx context.Context, log admin.Log, topic string, offset types.Offset, maxBytes int32) (data []byte, err error) {
	err = l.toLeader(ctx, log, func(ctx context.Context, leader kmsg.Requestor) error {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = int32(log.Partition), int64(offset), maxBytes
		request := kmsg.NewPtrFetchRequest()
		request.MaxBytes = maxBytes
		request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: log.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return err
		}
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				if data = p.RecordBatches; p.ErrorCode != 0 || len(data) > 0 {
					return remote.Refused(p.ErrorCode, nil)
				}
			}
		}
		return kerr.NotLeaderForPartition // a deposed one does not know that the offset is committed
	})
	return data, err
}
