package partition

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"highwater/fsm"
	"highwater/internal/batch/batchtest"
	"highwater/internal/settings"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestTheHighWatermarkWaitsForAMajority(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	leader, second, third := f.nodes[0], f.nodes[1], f.nodes[2]
	leader.produce(values("a", "b"), AcksAll, 0)
	f.settle(f.nodes...)
	second.cut()
	third.cut()

	moved := make(chan struct{}, 1)
	defer leader.Watch(moved)()
	leader.produce(values("c"), AcksLeader, 2)
	leader.expectMarks(3, 2)
	expect(t, "records", leader.consume(), []string{"a", "b"})
	for _, offset := range []types.Offset{2, 3} {
		fetched, err := leader.fetch(offset)
		f.must(err)
		expect(t, fmt.Sprint("fetch at ", offset), fetched, Fetched{HighWatermark: 2, LastStable: 2, End: 2})
	}
	expect(t, "wake-ups", len(moved), 0)

	second.heal()
	select {
	case <-moved:
	case <-f.ctx.Done():
		t.Fatal("the watcher was not woken")
	}
	leader.expectMarks(3, 3)
	third.expectMarks(2, 2)
	expect(t, "records", leader.consume(), []string{"a", "b", "c"})
}

func TestCommandsTakeNoOffset(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	n := f.nodes[0]
	n.produce(values("a"), AcksAll, 0)
	w, err := n.awaitLead().Propose(f.ctx, fsm.Put{Key: "k", Value: []byte("v")})
	f.must(err)
	_, err = w.Wait(f.ctx)
	f.must(err)
	n.produce(values("b"), AcksAll, 1)

	f.elect(n)
	expect(t, "records", n.consume(), []string{"a", "b"})
	f.must(n.awaitLead().View(f.ctx, func(s *fsm.State) {
		value := maps.Collect(s.Table())["k"]
		expect(t, "value", string(value), "v")
	}))
}

func TestPipelinedWritesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	var writes []*Write
	var want []string
	for i := range 1000 { // more than Raft's queue holds
		want = append(want, fmt.Sprint(i))
		writes = append(writes, f.nodes[0].send(sequenced(7, int32(i), want[i]), AcksAll))
	}
	for i, w := range writes {
		got, err := w.Wait(f.ctx)
		f.must(err)
		expect(t, "offset", got.BaseOffset, types.Offset(i))
	}
	expect(t, "records", f.nodes[0].consume(), want)
}

func TestMinInSyncReplicasAboveAMajority(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3, func(s *settings.Node) {
		s.TopicDefaults.MinInSyncReplicas, s.ReplicaLagTimeMax = 3, 3*time.Second
	})
	leader, third := f.nodes[0], f.nodes[2]
	leader.produce(values("a"), AcksAll, 0)

	third.cut()
	_, err := leader.send(values("b"), AcksAll).Wait(f.ctx)
	expectError(t, "while the follower is still in the set", err, ErrNotEnoughReplicasAfterAppend)
	_, err = leader.Append(f.ctx, batchtest.Build(values("refused")), AcksAll)
	expectError(t, "once it has left", err, ErrNotEnoughReplicas)
	leader.produce(values("c"), AcksLeader, 2)

	third.heal()
	f.settle(f.nodes...)
	leader.produce(values("d"), AcksAll, 3)
	expect(t, "LEO of the last follower at the answer", *third.Status().LogEndOffset, 4)
	expect(t, "records", leader.consume(), []string{"a", "b", "c", "d"})
}

func TestListOffset(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	n := f.nodes[0]
	list := func(at types.Timestamp) Listed {
		t.Helper()
		listed, err := n.ListOffset(f.ctx, at, types.NoLeaderEpoch, ReadUncommitted)
		f.must(err)
		return listed
	}
	expect(t, "largest time of an empty log", list(MaxTimestamp), noMatch)

	n.produce(batchtest.Spec{Values: []string{"a", "b", "c"}, Timestamps: []types.Timestamp{100, 300, 200}}, AcksAll, 0)
	f.elect(n)
	n.produce(batchtest.Spec{Values: []string{"d", "e", "f"}, Timestamps: []types.Timestamp{150, 500, 500}}, AcksAll, 3)
	for at, want := range map[types.Timestamp]Listed{
		Earliest:     {0, types.NoTimestamp, 2},
		Latest:       {6, types.NoTimestamp, 3},
		MaxTimestamp: {4, 500, 3},
		0:            {0, 100, 2},
		150:          {1, 300, 2},
		301:          {4, 500, 3},
		501:          noMatch,
	} {
		expect(t, fmt.Sprint("offset for time ", at), list(at), want)
	}
}

func TestEpochs(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1)
	n := f.nodes[0]
	n.produce(values("a", "b"), AcksAll, 0) // epoch 2
	f.elect(n)                              // epoch 3 holds no records
	f.elect(n)
	n.produce(values("c"), AcksAll, 2) // epoch 4

	for asked, want := range map[types.LeaderEpoch]types.Offset{-1: -1, 0: 3, 1: 0, 2: 2, 3: 2, 4: 3, 5: -1} {
		_, end, err := n.EpochEnd(f.ctx, asked, 4)
		f.must(err)
		expect(t, fmt.Sprint("end of epoch ", asked), end, want)
	}
	for epoch, want := range map[types.LeaderEpoch]error{3: ErrFencedEpoch, 4: nil, 5: ErrUnknownEpoch, -1: nil} {
		_, err := n.Fetch(f.ctx, FetchQuery{Epoch: epoch})
		expectError(t, fmt.Sprint("fetch in epoch ", epoch), err, want)
	}
	for _, offset := range []types.Offset{-1, 4} {
		_, err := n.fetch(offset)
		expectError(t, fmt.Sprint("fetch at ", offset), err, ErrOffsetOutOfRange)
	}
}

func TestAFollowerCatchesUpInPieces(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 3)
	leader, third := f.nodes[0], f.nodes[2]
	third.cut()
	large := string(make([]byte, 900<<10))
	for i := range types.Offset(12) { // above both the cache and the limit of one append
		leader.produce(values(large), AcksAll, i)
	}
	third.heal()
	testcluster.Eventually(t, "the follower to catch up", func() error {
		if hw := *third.Status().HighWatermark; hw != 12 {
			return fmt.Errorf("its HW is %d", hw)
		}
		return nil
	})
}
