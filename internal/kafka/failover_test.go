package kafka

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/testcluster"
	"highwater/partition"
)

func (c topicClient) epochEnd(version int16, asked, current int32) epochAnswer {
	c.t.Helper()
	req := &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: c.topic, Partitions: []epochQuestion{{LeaderEpoch: asked, CurrentLeaderEpoch: current}}},
	}}
	return ask[*kmsg.OffsetForLeaderEpochResponse](c.client, at(version, req)).Topics[0].Partitions[0]
}

// followLeader waits until the partition has a leader that serves, and returns a client of it and its epoch.
func (c topicClient) followLeader(cluster *testcluster.Cluster) (topicClient, int32) {
	c.t.Helper()
	var epoch int32
	testcluster.Eventually(c.t, "a leader that serves", func() error {
		c.leader = cluster.Leader(c.topic, 0)
		c.client = dial(c.t, c.leader.Addr)
		epoch = c.topicMetadata(c.topic).Partitions[0].LeaderEpoch
		req := listOffsetsRequest(c.topic, int64(partition.Latest))
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		return kerr.ErrorForCode(c.listOffset(req).ErrorCode)
	})
	return c, epoch
}

func TestLeaderEpochs(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, steady)
	c, first := newTopic(t, cluster, 1).followLeader(cluster)
	c.store(0, idempotent(0, 0))

	// The second leader writes no record.
	old := c.leader
	old.Stop()
	c, second := c.followLeader(cluster)
	old.Start()
	old.WaitReady()
	cluster.WaitInSync(c.topic)
	c.leader.Stop()
	c, third := c.followLeader(cluster)
	if retried, next := c.store(0, idempotent(0, 0)), c.store(0, idempotent(0, 2)); retried != 0 || next != 2 {
		t.Errorf("at a new leader a retried batch got offset %d, and the next one %d", retried, next)
	}

	for _, version := range versionsOf(kmsg.OffsetForLeaderEpoch) {
		for asked, want := range map[int32]int64{first: 2, second: 2, third: 4, third + 1: -1, -1: -1} {
			if got := c.epochEnd(version, asked, third); got.ErrorCode != 0 || got.EndOffset != want || got.LeaderEpoch > asked || want >= 0 && got.LeaderEpoch < first {
				t.Errorf("version %d, epoch %d of %d, %d and %d: got %+v, want offset %d", version, asked, first, second, third, got, want)
			}
		}
	}
	for asked, want := range map[int64]int32{-2: first, 0: first, -1: third} {
		if got := c.listOffset(listOffsetsRequest(c.topic, asked)); got.LeaderEpoch != want {
			t.Errorf("ListOffsets at %d: got %+v, want epoch %d", asked, got, want)
		}
	}
	for current, want := range map[int32]*kerr.Error{-1: nil, third: nil, second: kerr.FencedLeaderEpoch, third + 1: kerr.UnknownLeaderEpoch} {
		fetch, list := fetchRequest(c.topic, 0), listOffsetsRequest(c.topic, -1)
		fetch.Topics[0].Partitions[0].CurrentLeaderEpoch, list.Topics[0].Partitions[0].CurrentLeaderEpoch = current, current
		wantCode(t, fmt.Sprint("Fetch in epoch ", current), c.fetch(fetch)[0].ErrorCode, want)
		wantCode(t, fmt.Sprint("ListOffsets in epoch ", current), c.listOffset(list).ErrorCode, want)
		wantCode(t, fmt.Sprint("OffsetForLeaderEpoch in epoch ", current), c.epochEnd(4, first, current).ErrorCode, want)
	}
}

func TestWithANodeDown(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, steady, testcluster.Set("replica.lag.time.max.ms", "1s"))
	c := newTopic(t, cluster, 1, "min.insync.replicas=3")
	down := cluster.Others(c.leader)[0]
	down.Kill()
	testcluster.Eventually(t, "metadata to show the loss", func() error {
		got := ask[*kmsg.MetadataResponse](c.client, metadataRequest(12, c.topic))
		p := got.Topics[0].Partitions[0]
		if len(got.Brokers) != 2 || got.ControllerID == int32(down.ID) || len(p.ISR) != 2 || !slices.Equal(p.OfflineReplicas, []int32{int32(down.ID)}) {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})

	req := produceRequest(c.topic, 0, plain("a"))
	wantCode(t, "acks=all", c.produce(req).ErrorCode, kerr.NotEnoughReplicas)
	req.Acks = 1
	if got := c.produce(req); got.ErrorCode != 0 || got.BaseOffset != 0 {
		t.Errorf("acks=1 after the refusal: got %+v", got)
	}
}

func TestWithoutAMajority(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, steady, testcluster.Set("raft.election.timeout.ms", "2s"))
	c := newTopic(t, cluster, 1)
	c.store(0, plain("committed"))
	for _, follower := range cluster.Others(c.leader) {
		follower.Kill()
	}

	// The leader goes on until its lease ends. Whether it still leads is a matter of timing.
	unsure := produceRequest(c.topic, 0, plain("in doubt"))
	unsure.TimeoutMillis = 50
	got := c.produce(unsure)
	for _, r := range cluster.Describe(c.topic).Partitions[0].Replicas {
		if r.ID == c.leader.ID && *r.LogEndOffset == 2 {
			wantCode(t, "a write that may yet commit", got.ErrorCode, kerr.RequestTimedOut)
		}
	}
	if got.ErrorCode == 0 || got.BaseOffset != -1 {
		t.Errorf("a write without a majority: got %+v", got)
	}
	if got := c.fetch(fetchRequest(c.topic, 1))[0]; got.ErrorCode != kerr.NotLeaderForPartition.Code {
		wantRecords(t, got)
	}
	wantCode(t, "ListOffsets", c.listOffset(listOffsetsRequest(c.topic, -1)).ErrorCode, kerr.NotLeaderForPartition)
	wantCode(t, "a fetch past the end", c.fetch(fetchRequest(c.topic, 9))[0].ErrorCode, kerr.NotLeaderForPartition)
	wantCode(t, "InitProducerId", ask[*kmsg.InitProducerIDResponse](c.client, kmsg.NewPtrInitProducerIDRequest()).ErrorCode, nil)

	testcluster.Eventually(t, "metadata to show the loss", func() error {
		got := ask[*kmsg.MetadataResponse](c.client, metadataRequest(12, c.topic))
		p := got.Topics[0].Partitions[0]
		if got.ControllerID != int32(c.leader.ID) || p.Leader != -1 || p.ErrorCode != kerr.LeaderNotAvailable.Code {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})
	create := createRequest(7, newTopicSpec("never", 1, 1))
	create.TimeoutMillis = 100
	if code := ask[*kmsg.CreateTopicsResponse](c.client, create).Topics[0].ErrorCode; code != kerr.NotController.Code && code != kerr.RequestTimedOut.Code {
		t.Errorf("CreateTopics: got %v", kerr.ErrorForCode(code))
	}
}
