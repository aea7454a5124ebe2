package kafka

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/fsm/metadata"
	"highwater/internal/batch"
	"highwater/internal/testcluster"
	"highwater/partition"
)

// These tests close the ways in which a request could hold much more memory than it is charged.

func TestErrorsForEachPartitionStaySmall(t *testing.T) {
	for _, name := range []string{strings.Repeat("a", 249), strings.Repeat("a", 32767), strings.Repeat("\x01", 249)} {
		err := metadata.UnknownTopic(name)
		if len(err.Error()) > 300 {
			t.Errorf("a name of %d bytes gives a message of %d", len(name), len(err.Error()))
		}
		c, explained := call{explained: new(atomic.Int32)}, 0
		for range maxElements {
			code, message := new(Server).explain(c, err)
			if code != kerr.UnknownTopicOrPartition.Code {
				t.Fatalf("got code %d", code)
			}
			if message != nil {
				explained += len(*message)
			}
		}
		if explained < maxExplainedBytes || explained > maxExplainedBytes+maxMessageBytes {
			t.Errorf("the messages of one reply have %d bytes", explained)
		}
	}
}

// slowWrite ends when it is closed.
type slowWrite chan struct{}

func (w slowWrite) Wait(ctx context.Context) (partition.Appended, error) {
	select {
	case <-w:
		return partition.Appended{}, nil
	case <-ctx.Done():
		return partition.Appended{}, partition.ErrOutcomeUnknown
	}
}

func TestAProduceKeepsItsMemoryAfterAHangUp(t *testing.T) {
	for _, end := range []string{"write", "deadline", "server", "write, without acks"} {
		synctest.Test(t, func(t *testing.T) {
			serving, stop := context.WithCancel(t.Context())
			defer stop()
			write, start := make(slowWrite), time.Now()
			p := &production{
				acks: partition.AcksAll, server: new(Server), call: call{explained: new(atomic.Int32), serving: serving}, deadline: start.Add(time.Minute),
				resp:   &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)}}},
				writes: []pendingWrite{{write: write}},
			}
			want := time.Second
			switch end {
			case "write":
				time.AfterFunc(want, func() { close(write) })
			case "write, without acks":
				want, p.acks = time.Hour, partition.AcksNone
				time.AfterFunc(want, func() { close(write) })
			case "server":
				time.AfterFunc(want, stop)
			default:
				want = time.Minute
			}
			replying, hangUp := context.WithCancel(t.Context())
			hangUp()
			if _, err := p.complete(replying); err != nil || time.Since(start) != want {
				t.Errorf("ended by the %s, it took %v and gave %v", end, time.Since(start), err)
			}
		})
	}
}

// hugeLog holds one batch, and notes how much memory the fetch had when it read that.
type hugeLog struct {
	fetchSource
	batch  batch.Batch
	memory *account
	paid   []int64
}

func (l *hugeLog) Fetch(_ context.Context, q partition.FetchQuery) (partition.Fetched, error) {
	f := partition.Fetched{HighWatermark: 1, LastStable: 1, End: 1}
	if q.Offset == 0 && (q.AtLeastOne || q.MaxBytes >= len(l.batch)) {
		f.Batches, f.Bytes, l.paid = []batch.Batch{l.batch}, len(l.batch), append(l.paid, l.memory.held.Load())
	} else if q.Offset == 0 && q.Measure {
		f.Unfit = len(l.batch)
	}
	return f, nil
}

func TestAHugeBatchIsPaidForBeforeItIsRead(t *testing.T) {
	f := newCommittedFetcher(minRecordsBytes)
	log := &hugeLog{batch: plain(strings.Repeat("z", 3<<20)), memory: f.memory}
	f.partitions = []*fetchedPartition{{replica: log, room: 1 << 20, largest: 4 << 20}}
	f.read(t.Context())
	if size := int64(len(log.batch)); len(log.paid) != 1 || log.paid[0] != size || f.memory.held.Load() != size {
		t.Errorf("it read %d bytes while it held %v, and keeps %d", size, log.paid, f.memory.held.Load())
	}
}

func TestLargeDescriptionsAreBounded(t *testing.T) {
	t.Parallel()
	c := newTopic(t, testcluster.Start(t, testcluster.Nodes(1)), 1)
	client := dial(t, c.leader.Addr)

	create := &kmsg.CreateTopicsRequest{Version: 4, ValidateOnly: true}
	for i := range maxConfigured + 1 {
		create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{Topic: fmt.Sprint("t", i), NumPartitions: 1, ReplicationFactor: 1})
	}
	created := create.ResponseKind().(*kmsg.CreateTopicsResponse)
	client.receive(client.send(create), created)
	wantCode(t, "too many topics", created.Topics[0].ErrorCode, kerr.PolicyViolation)

	// Each group has one member, whose subscription is a fifth of what a reply may describe.
	describe := &kmsg.DescribeGroupsRequest{Version: 4}
	for i := range 7 {
		join := &kmsg.JoinGroupRequest{
			Version: 3, Group: fmt.Sprint("g", i), SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000, ProtocolType: "x",
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: make([]byte, maxDescribedBytes/5+1)}},
		}
		member, joined := dial(t, c.leader.Addr), join.ResponseKind().(*kmsg.JoinGroupResponse)
		testcluster.Eventually(t, "a member to join", func() error {
			member.receive(member.send(&kmsg.FindCoordinatorRequest{CoordinatorKey: join.Group}), &kmsg.FindCoordinatorResponse{})
			member.receive(member.send(join), joined)
			return kerr.ErrorForCode(joined.ErrorCode)
		})
		sync := &kmsg.SyncGroupRequest{Version: 2, Group: join.Group, Generation: joined.Generation, MemberID: joined.MemberID}
		member.receive(member.send(sync), sync.ResponseKind())
		describe.Groups = append(describe.Groups, join.Group)
	}
	groups := describe.ResponseKind().(*kmsg.DescribeGroupsResponse)
	client.receive(client.send(describe), groups)
	for i, g := range groups.Groups {
		if fits := i < 5; fits != (len(g.Members) == 1) || fits == (g.ErrorCode == codeAskAgain) {
			t.Errorf("group %d has %d members and the code %d", i, len(g.Members), g.ErrorCode)
		}
	}
}
