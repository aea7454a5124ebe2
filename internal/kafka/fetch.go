package kafka

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm"
	"highwater/internal/access"
	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/partition"
)

var fetchLayout = layout{
	int32Field, int32Field, int32Field, int32Field, int8Field, // replica, max wait, min and max bytes, isolation
	int32Field.since(7), int32Field.since(7), // session id and epoch
	structs(stringField, structs(int32Field, int32Field.since(9), int64Field, int64Field.since(5), int32Field)),
	structs(stringField, values(int32Field)).since(7), // forgotten topics
	stringField.since(11), // rack
}

// firstCreditBytes is the memory that a fetch waits for before it reads. It covers a batch of the
// default size limit. Anything more is taken only if it is free.
const firstCreditBytes = 1<<20 + 1<<10

// firstGapVersion is the first Fetch whose clients all cope with a partition that gives nothing but
// an empty batch. On that, kafka-python 2.0 (v4) raises an exception, and kafka-go (v10) goes back
// to offset 1. Without it they stay before the gap, and pass it with the next record.
const firstGapVersion = 11

// abortedRangeBytes is the memory of one aborted transaction in a reply: as read, and as written.
const abortedRangeBytes = 24 + 16

var (
	errReadRevoked = refuse(kerr.TopicAuthorizationFailed, "the right to read the topic was taken away")
	// errLoginLapsed is retriable, as the user's rules may be as they were: the client logs in again.
	errLoginLapsed = refuse(kerr.NotLeaderForPartition, "the password has changed")
)

func isolationOf(level int8) (partition.Isolation, error) {
	isolation := partition.Isolation(level)
	if isolation != partition.ReadUncommitted && isolation != partition.ReadCommitted {
		return 0, refuse(kerr.InvalidRequest, "the isolation level is %d; use 0 or 1", level)
	}
	return isolation, nil
}

// fetcher gathers the reply to one Fetch. Committed batches never change, so after a wake-up it
// keeps what it has and reads on from there.
type fetcher struct {
	partitions []*fetchedPartition
	isolation  partition.Isolation
	memory     *account
	// bytes is what the partitions hold in batches, and credit what memory was taken and is unused.
	bytes, credit      int
	minBytes, maxBytes int
	// final says that waiting cannot improve the reply: a partition failed, or has more than fits.
	final bool
}

// fetchSource is a partition's replica, as a fetch needs it.
type fetchSource interface {
	Fetch(context.Context, partition.FetchQuery) (partition.Fetched, error)
	Watch(wake chan<- struct{}) (stop func())
}

// fetchedPartition is one partition's part of the request and of the reply.
type fetchedPartition struct {
	id      types.PartitionID
	replica fetchSource
	epoch   types.LeaderEpoch
	next    types.Offset
	room    int
	largest int // the topic's limit on a batch

	batches                 []batch.Batch      // with records, until the reply is due
	gap                     batch.Batch        // an empty one, if that was the last to be read
	aborted                 []fsm.AbortedRange // among the batches, by first offset
	listedTo                types.Offset       // aborted has those that begin below it
	highWatermark, logStart types.Offset
	lastStable, end         types.Offset // end is one of the watermarks, by the isolation
	err                     error
	errorCode               int16
}

func (s *Server) fetch(ctx context.Context, c call, req *kmsg.FetchRequest) kmsg.Response {
	reply := &fetchReply{FetchResponse: req.ResponseKind().(*kmsg.FetchResponse)}
	// Session id 0 in the reply declines a session, so none exists that a request could continue.
	if req.Version >= 7 && req.SessionEpoch != 0 && req.SessionEpoch != -1 {
		reply.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return reply
	}
	isolation, refusal := isolationOf(req.IsolationLevel)
	f := &fetcher{isolation: isolation, memory: c.records, minBytes: int(req.MinBytes), maxBytes: int(min(int64(req.MaxBytes), s.settings.FetchMaxBytes))}
	for name, partitions := range byTopic(req.Topics, func(t kmsg.FetchRequestTopic) (string, []kmsg.FetchRequestTopicPartition) {
		return t.Topic, t.Partitions
	}) {
		topic := fetchedTopic{name: name}
		refusal := cmp.Or(c.onTopic(name), refusal)
		for in := range distinct(partitions, func(p kmsg.FetchRequestTopicPartition) int32 { return p.Partition }) {
			p := &fetchedPartition{
				id: types.PartitionID(in.Partition), epoch: types.LeaderEpoch(in.CurrentLeaderEpoch),
				next: types.Offset(in.FetchOffset), room: int(in.PartitionMaxBytes),
			}
			if p.err = refusal; refusal == nil {
				p.err = s.findSource(name, p)
			}
			topic.partitions = append(topic.partitions, p)
		}
		reply.topics, f.partitions = append(reply.topics, topic), append(f.partitions, topic.partitions...)
	}

	f.gather(ctx, min(time.Duration(req.MaxWaitMillis)*time.Millisecond, maxTimeout))

	for _, t := range reply.topics {
		if !c.may(c.needs.topic, access.Topic(t.name)) { // The right may have gone during the wait.
			revoked := errReadRevoked
			if !c.guard.Admits(c.principal) {
				revoked = errLoginLapsed
			}
			for _, p := range t.partitions {
				p.err = cmp.Or(p.err, revoked)
			}
		}
	}
	for _, p := range f.partitions {
		if p.err == nil {
			if p.gap != nil && p.next >= p.end && (len(p.batches) > 0 || req.Version >= firstGapVersion) {
				p.batches = append(p.batches, p.gap)
			}
			continue
		}
		p.batches, p.aborted = nil, nil
		p.highWatermark, p.lastStable, p.logStart = types.NoOffset, types.NoOffset, types.NoOffset
		p.errorCode = s.readErrorCode(p.err)
		if p.errorCode == kerr.KafkaStorageError.Code && req.Version < 6 { // older clients do not know the code
			p.errorCode = kerr.NotLeaderForPartition.Code
		}
	}
	return reply
}

func (s *Server) findSource(topic string, p *fetchedPartition) error {
	replica, err := s.cluster.Replica(topic, p.id)
	if err == nil {
		p.replica, p.largest = replica, int(replica.Settings().MaxMessageBytes)
	}
	return err
}

// gather reads until the reply is due.
func (f *fetcher) gather(ctx context.Context, maxWait time.Duration) {
	if f.read(ctx); f.due() || maxWait <= 0 {
		return
	}
	wake := make(chan struct{}, 1)
	wake <- struct{}{} // for what was committed before the watches began
	for _, p := range f.partitions {
		stop := p.replica.Watch(wake)
		defer stop()
	}
	expiry := time.NewTimer(maxWait)
	defer expiry.Stop()
	for !f.due() {
		select {
		case <-wake:
			f.read(ctx)
		case <-expiry.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (f *fetcher) due() bool { return f.final || f.bytes >= f.minBytes || len(f.partitions) == 0 }

// read adds what each partition has committed since the last call, as far as it fits.
func (f *fetcher) read(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, p := range f.partitions {
		if p.err == nil {
			p.err = f.readPartition(ctx, p)
		}
		f.final = f.final || p.err != nil || p.next < p.end
	}
	f.memory.release(f.credit)
	f.credit = 0
}

func (f *fetcher) readPartition(ctx context.Context, p *fetchedPartition) error {
	affordsAny := p.largest <= firstCreditBytes
	for needed := firstCreditBytes; ; {
		// Only a fetch that holds no memory may wait for some, or fetches could wait for each other.
		if f.bytes == 0 && f.credit < needed {
			f.memory.release(f.credit)
			f.credit = 0
			if err := f.memory.take(ctx, needed); err != nil {
				return err
			}
			f.credit = needed
		}
		room := max(min(p.room, f.maxBytes-f.bytes), 0)
		f.extendCredit(room)
		got, err := p.replica.Fetch(ctx, partition.FetchQuery{
			Offset: p.next, Epoch: p.epoch, MaxBytes: min(room, f.credit), AtLeastOne: f.bytes == 0 && affordsAny, Isolation: f.isolation,
			Measure: f.bytes == 0 && !affordsAny,
		})
		if err != nil {
			return err
		}
		p.highWatermark, p.lastStable, p.end, p.logStart = got.HighWatermark, got.LastStable, got.End, got.LogStart
		if got.Unfit > 0 {
			needed, affordsAny = max(needed, got.Unfit), true // a huge batch is paid for before it is read
			continue
		}
		if size := got.Bytes + len(got.Aborted)*abortedRangeBytes; !f.extendCredit(size) {
			// A batch from when the topic's limit was higher, or a list that the batches left no room for.
			// Drop them until there is memory.
			if f.bytes > 0 {
				return nil
			}
			needed, p.room = size, min(p.room, got.Bytes) // or the next read would use that up too
			continue
		}
		added := p.add(got.Batches)
		f.bytes, f.credit, p.room = f.bytes+added, f.credit-added, p.room-added
		if added > 0 {
			f.credit -= p.list(got.Aborted) * abortedRangeBytes
		}
		if added > 0 || len(got.Batches) == 0 || p.next >= p.end {
			return nil
		}
	}
}

// add takes the batches that were read next, and returns the bytes of those with records.
//
// An empty batch is of use only to take a consumer to the end of its reach, so any other is left out:
// two in a row derail kafka-go, and KafkaJS never passes one that the next batch does not fit
// behind. Nor does it end a fetch's wait, as KafkaJS would ask for it again without a pause.
func (p *fetchedPartition) add(batches []batch.Batch) (bytes int) {
	p.batches = slices.Grow(p.batches, len(batches))
	for _, b := range batches {
		if p.next, p.gap = b.NextOffset(), nil; b.RecordCount() == 0 {
			p.gap = b
		} else {
			p.batches, bytes = append(p.batches, b), bytes+len(b)
		}
	}
	return bytes
}

// list takes the aborted transactions among the batches just added, and returns how many were new.
func (p *fetchedPartition) list(aborted []fsm.AbortedRange) int {
	before := len(p.aborted)
	for _, r := range aborted {
		if r.First >= p.listedTo {
			p.aborted = append(p.aborted, r)
		}
	}
	p.listedTo = p.next
	return len(p.aborted) - before
}

// extendCredit raises the credit to n bytes if that takes no waiting.
func (f *fetcher) extendCredit(n int) bool {
	if n > f.credit && f.memory.tryTake(n-f.credit) {
		f.credit = n
	}
	return n <= f.credit
}
