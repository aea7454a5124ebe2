package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/clientcmd/position"
	"highwater/internal/clientcmd/recordio"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/types"
)

// Options says what to read and how to print it.
type Options struct {
	Topics []remote.Topic
	// Partitions narrows each topic to these, which differ. Empty means all.
	Partitions []types.PartitionID
	Isolation  position.Isolation
	From       position.Position
	// Until is where to stop, exclusive. Nil follows the log.
	Until *position.Position
	// Max is the number of records to stop after. Zero means no limit.
	Max    int64
	Format recordio.Format
	// Group is nil for a consumer on its own.
	Group *Group
	// Notify is told what the user should know, such as why nothing is coming.
	Notify func(message string)
}

const (
	pollInterval = 250 * time.Millisecond
	noticeAfter  = 3 * time.Second
)

// Run prints records until it reaches Until or Max, ctx ends, or the reader of out goes away. None
// of these is an error, except that ending ctx cuts a read with an Until short. It returns the
// number of records printed.
func Run(ctx context.Context, cluster *remote.Cluster, out io.Writer, options Options) (int64, error) {
	options.From.Isolation = options.Isolation
	c := &consumer{
		cluster: cluster, options: options, out: out, goal: goal{next: position.Offsets{}},
		scanner: position.NewScanner(cluster, options.Isolation), empty: map[position.Partition]gap{},
	}
	err := c.run(ctx)
	if errors.Is(err, errOutputClosed) {
		err = nil
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil
		if options.Until != nil {
			err = errors.New("interrupted before the end")
		}
	}
	return c.printed, err
}

type consumer struct {
	cluster *remote.Cluster
	client  *kgo.Client
	options Options
	out     io.Writer

	starts position.Offsets
	floors position.Offsets // --from, for the partitions that had not reached it at the start
	goal   goal

	scanner *position.Scanner
	empty   map[position.Partition]gap // what passGaps has found so far

	chunk   []byte
	printed int64
	active  time.Time // when a record last came
	probed  time.Time // when passGaps last looked
	heard   time.Time // when a node was last known to answer
	noticed bool      // the user knows that none does
	refusal error     // the latest error that franz-go retries
}

func (c *consumer) run(ctx context.Context) error {
	if err := c.plan(ctx); err != nil {
		return err
	}
	// Ending the client's life spares Close the wait for a coordinator that is gone.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	opts := []kgo.Opt{
		kgo.WithContext(life),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(c.options.Isolation.Level()),
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.FetchMaxBytes(16 << 20),
		kgo.FetchMaxPartitionBytes(4 << 20),
		// They are not printed, but one may hold the last offset before the end.
		kgo.KeepControlRecords(),
	}
	if c.options.Group != nil {
		opts = append(opts, c.membership()...)
	} else {
		if c.goal.assign(c.starts); c.goal.reached() {
			return nil
		}
		opts = append(opts, c.assignment())
	}
	var err error
	if c.client, err = c.cluster.NewClient(opts...); err != nil {
		return err
	}
	err = c.follow(ctx)
	if c.options.Group != nil {
		if leaveErr := c.leave(ctx); err == nil || errors.Is(err, errOutputClosed) || errors.Is(err, context.Canceled) {
			err = cmp.Or(leaveErr, err)
		}
	}
	end()
	c.client.Close()
	return err
}

func (c *consumer) assignment() kgo.Opt {
	offsets := map[string]map[int32]kgo.Offset{}
	for partition, start := range c.starts {
		if start >= c.goal.end(partition) {
			continue
		}
		if offsets[partition.Topic] == nil {
			offsets[partition.Topic] = map[int32]kgo.Offset{}
		}
		offsets[partition.Topic][int32(partition.ID)] = kgo.NewOffset().At(int64(start))
	}
	return kgo.ConsumePartitions(offsets)
}

func (c *consumer) follow(ctx context.Context) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	for _, topic := range c.options.Topics {
		watchers.Go(func() { stop(c.watchTopic(ctx, topic)) })
	}

	c.active, c.heard = time.Now(), time.Now()
	for !c.goal.reached() && !c.full() {
		// A rebalance may begin only between polls, when everything printed is marked.
		c.client.AllowRebalance()
		if err := c.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) full() bool { return c.options.Max > 0 && c.printed >= c.options.Max }

func (c *consumer) poll(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	fetches := c.client.PollRecords(brief, c.options.Group.pollLimit())
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if readerGone(c.out) {
		return errOutputClosed
	}
	var outOfRange []position.Partition
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for _, p := range topic.Partitions {
				partition := position.Partition{Topic: topic.Topic, ID: types.PartitionID(p.Partition)}
				if err := c.deliver(ctx, partition, p.Records); err != nil || c.full() {
					return err
				}
				if errors.Is(p.Err, kerr.OffsetOutOfRange) {
					outOfRange = append(outOfRange, partition)
				} else if err := c.judge(partition, p.Err); err != nil {
					return err
				}
			}
		}
	}
	if err := c.skipRemoved(ctx, append(outOfRange, c.passGaps(ctx)...)); err != nil {
		return err
	}
	return c.checkSilence()
}

// judge returns an error unless reading can go on with no record lost.
func (c *consumer) judge(partition position.Partition, err error) error {
	if session, ok := errors.AsType[*kgo.ErrGroupSession](err); ok {
		return c.judgeSession(session.Err)
	}
	_, network := errors.AsType[net.Error](err) // a poll that found nothing is one too
	switch {
	case err == nil, network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil
	case kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage):
		c.refusal = remote.Explain(err)
		return nil
	}
	return fmt.Errorf("cannot read %v: %w", partition, remote.Explain(err))
}

// checkSilence gives up on a bounded read that makes no progress. A read that follows the log waits
// for ever, but says when that is for want of a cluster.
func (c *consumer) checkSilence() error {
	if c.options.Until != nil && time.Since(c.active) >= c.cluster.Timeout() && !c.goal.reached() {
		err := c.cluster.GaveUp(c.refusal)
		if missing := c.goal.missing().Partitions(); len(missing) > 0 {
			return fmt.Errorf("%v was not read to its end: %w", missing[0], err)
		}
		return err
	}
	switch {
	case c.cluster.Reachable():
		if c.noticed {
			c.options.Notify("connected again")
		}
		c.heard, c.noticed = time.Now(), false
	case !c.noticed && time.Since(c.heard) >= noticeAfter:
		c.options.Notify("still trying: " + c.cluster.Trouble())
		c.noticed = true
	}
	return nil
}
