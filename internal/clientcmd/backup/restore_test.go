package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"highwater/internal/admin"
	"highwater/internal/batch"
	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/units"
	"highwater/internal/vfs/memfs"
)

func (s *site) positions(group string) (lines []string) {
	s.t.Helper()
	var fetched kadm.OffsetResponses
	must(s.t, s.remote.Retry(s.t.Context(), func(ctx context.Context, client *kgo.Client) (err error) {
		fetched, err = kadm.NewClient(client).FetchOffsets(ctx, group)
		return err
	}))
	for _, o := range fetched.Sorted() {
		lines = append(lines, fmt.Sprintf("%s-%d at %d epoch %d %q", o.Topic, o.Partition, o.At, o.LeaderEpoch, o.Metadata))
	}
	return lines
}

// epochEnd asks as a consumer does that checks its position.
func (s *site) epochEnd(epoch types.LeaderEpoch) types.Offset {
	s.t.Helper()
	var request kadm.OffsetForLeaderEpochRequest
	request.Add("t", 0, int32(epoch))
	var ends kadm.OffsetsForLeaderEpochs
	must(s.t, s.remote.Retry(s.t.Context(), func(ctx context.Context, client *kgo.Client) (err error) {
		ends, err = kadm.NewClient(client).OffsetForLeaderEpoch(ctx, request)
		return errors.Join(err, ends["t"][0].Err)
	}))
	return types.Offset(ends["t"][0].EndOffset)
}

func TestGapsAndEpochsSurviveARestoreAndARestart(t *testing.T) {
	const far = 1 << 40
	s, dir := startSite(t, 3), inMemory(memfs.New())
	odd := anyBytes("g\x1b[2J\xff%41/..")
	appendTime := stored(20, 5, batch.None, 1, 2)
	appendTime.StampAppendTime(777)
	compose(t, dir,
		partition{Start: 11, End: far + 9, Epoch: 40, Groups: []groupOffset{{Group: odd, Offset: far + 9, Epoch: 50, Metadata: "\xfe m"}}},
		stored(10, 3, batch.Zstd, 1, 2, 3), appendTime, batch.Empty(22, 30, 5), stored(far, 9, batch.LZ4, 8, 7))
	s.restore(dir, RestoreOptions{Replicas: 3})

	for range 2 {
		same(t, "the topic", s.contents("t"), contentsOf(t, dir, "t"))
		same(t, "the group", s.positions(string(odd)), []string{fmt.Sprintf(`t-0 at %d epoch 50 "\xfe m"`, far+9)})
		same(t, "the ends of epochs", []types.Offset{s.epochEnd(3), s.epochEnd(8), s.epochEnd(9), s.epochEnd(50)}, []types.Offset{20, far, far + 9, far + 9})
		s.WaitInSync("t")
		s.KillAll()
		s.StartAll()
		s.Leader("t", 0)
	}
	s.write("t", 0, "new=1")
	if epoch := s.Describe("t").Partitions[0].LeaderEpoch; epoch <= 50 {
		t.Fatalf("the leader epoch is %d", epoch)
	}
	holds(t, s.contents("t"), fmt.Sprint(far+9, " epoch"))
}

func TestALogThatHasExpiredWholeGoesOnFromItsEnd(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	compose(t, dir, partition{Start: 500, End: 500, Epoch: 9})
	s.restore(dir, RestoreOptions{})
	same(t, "the topic", s.contents("t"), []string{boundsLine(500, 500)})
	s.write("t", 0, "new=1")
	if end := s.epochEnd(2); end != 500 {
		t.Fatalf("a consumer at offset 500 would be told that its epoch ends at %d", end)
	}
	holds(t, s.contents("t"), boundsLine(500, 501), "500 epoch")
}

func TestARestoreForgetsTheProducersOfTheOldCluster(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	b := stored(0, 1, batch.None, 1)
	compose(t, dir, partition{End: 1, Epoch: 1}, b)
	s.restore(dir, RestoreOptions{})
	s.KillAll()
	s.StartAll()
	s.Leader("t", 0)

	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.Topics = -1, []kmsg.ProduceRequestTopic{{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: b}}}}
	reply, err := request.RequestWith(t.Context(), s.Node(1))
	must(t, err)
	if p := reply.Topics[0].Partitions[0]; p.ErrorCode != 0 || p.BaseOffset != 1 {
		t.Fatalf("a batch with a restored one's producer and sequence gets %+v", p)
	}
}

func TestUntilCutsALogAtTheRecord(t *testing.T) {
	s, dir := startSite(t, 1), inMemory(memfs.New())
	compose(t, dir, partition{Start: 1, End: 12, Epoch: 4, Groups: []groupOffset{{Group: "g", Offset: 4, Epoch: 2}}},
		stored(0, 2, batch.Gzip, 900, 10, 20), stored(3, 2, batch.Snappy, 30, 50, 40), stored(10, 4, batch.None, 60, 70))
	all := contentsOf(t, dir, "t")[1:]
	for _, test := range []struct {
		until        int64
		end, records int
	}{
		{5, 1, 0},    // the record below the log start does not count
		{20, 2, 1},   // inside the first batch
		{30, 3, 2},   // between two
		{40, 4, 3},   // the log stays a prefix, although an earlier time follows
		{55, 10, 5},  // after a gap
		{999, 12, 7}, // nowhere
	} {
		summary, _ := s.restore(dir, RestoreOptions{Selection: Selection{Until: time.UnixMilli(test.until)}})
		same(t, fmt.Sprint("until ", test.until), s.contents("t"), append([]string{boundsLine(1, types.Offset(test.end))}, all[:test.records]...))
		same(t, "the group", s.positions("g"), []string{fmt.Sprintf(`t-0 at %d epoch 2 ""`, min(4, test.end))})
		if summary.Topics[0].Records != int64(test.records) {
			t.Fatalf("until %d: %+v", test.until, summary)
		}
		s.delete("t")
	}
}

// large writes a backup that takes several calls to restore.
func large(t *testing.T) *Directory {
	dir := inMemory(memfs.New())
	var batches []batch.Batch
	for i := range types.Offset(12) {
		batches = append(batches, stored(i*6000, 2, batch.None, slices.Repeat([]types.Timestamp{5}, 5000)...))
	}
	compose(t, dir, partition{End: 71000, Epoch: 2, Groups: []groupOffset{{Group: "g", Offset: 7, Epoch: 2}}}, batches...)
	return dir
}

func (s *site) interruptRestore(dir *Directory, o RestoreOptions) {
	s.t.Helper()
	ctx, interrupt := context.WithCancel(s.t.Context())
	defer interrupt()
	_, err := Restore(ctx, s.remote, dir, o, after(Restoring, 300*units.KiB, interrupt))
	holds(s.t, err, "interrupted", "run the same command again")
	if topics, err := s.remote.Topics(s.t.Context()); err != nil || len(topics) > 0 {
		s.t.Fatalf("clients see %v, %v", topics, err)
	}
}

func TestAnInterruptedRestoreGoesOnOrIsAbandoned(t *testing.T) {
	s, dir := startSite(t, 1), large(t)
	o := RestoreOptions{Set: map[string]string{"segment.bytes": "100KiB"}}
	s.interruptRestore(dir, o)
	_, err := Restore(t.Context(), s.remote, dir, RestoreOptions{}, &watcher{})
	holds(t, err, "half restored", `--set "segment.bytes=100KiB"`, "highwater topic delete t")
	other, _ := sample(t)
	_, err = Restore(t.Context(), s.remote, other, o, &watcher{})
	holds(t, err, "half restored")

	s.KillAll()
	s.StartAll()
	summary, notices := s.restore(dir, o)
	if holds(t, notices, "going on"); summary.CopiedBytes > summary.Topics[0].Bytes-200*units.KiB {
		t.Fatalf("it has sent too much again: %+v", summary)
	}
	same(t, "the topic", s.contents("t"), contentsOf(t, dir, "t"))
	_, err = Restore(t.Context(), s.remote, dir, o, &watcher{})
	holds(t, err, "already exists")

	s.delete("t")
	s.interruptRestore(dir, o)
	s.delete("t")
	s.restore(other, RestoreOptions{})
	same(t, "the topic", s.contents("t"), contentsOf(t, other, "t"))
}

func TestARestoreThatIsRunAgainPassesOverWhatItHasFinished(t *testing.T) {
	s := startSite(t, 1)
	dir, m := sample(t)
	m.Topics = append(m.Topics, &topic{Name: "u", ID: types.TopicID{2}, ReplicationFactor: 1, Partitions: make([]partition, 1)})
	must(t, dir.writeManifest(manifestName, m))
	s.restore(dir, RestoreOptions{Selection: Selection{Topics: []string{"t"}}})
	s.write("t", 0, "new=1")
	want := s.contents("t")
	_, notices := s.restore(dir, RestoreOptions{})
	holds(t, notices, `"t" is restored already`)
	same(t, "the finished topic", s.contents("t"), want)
	same(t, "the other", s.contents("u"), []string{boundsLine(0, 0)})
}

func TestARestoreOutlivesItsLeader(t *testing.T) {
	s, dir := startSite(t, 3), large(t)
	w, done := pauseAfter(Restoring, 300*units.KiB), make(chan error, 1)
	go func() {
		_, err := Restore(t.Context(), s.remote, dir, RestoreOptions{Replicas: 3}, w)
		done <- err
	}()
	must(t, w.during(t, done, func() {
		status, err := s.remote.Describe(t.Context())
		must(t, err)
		leader := slices.IndexFunc(status.Nodes, func(n admin.NodeStatus) bool { return n.Leaders > 0 })
		s.Node(status.Nodes[leader].ID).Kill()
	}))
	same(t, "the topic", s.contents("t"), contentsOf(t, dir, "t"))
	same(t, "the group", s.positions("g"), []string{`t-0 at 7 epoch 2 ""`})
}

// A node answers before the batches are committed, so its successor may lack some. A node that goes
// back to a copy of its directory is such a successor, whatever the timing.
func TestARestoreSendsAgainWhatItsLeaderHasLost(t *testing.T) {
	s, dir, earlier := startSite(t, 1), large(t), t.TempDir()
	n := s.Node(1)
	s.interruptRestore(dir, RestoreOptions{})
	n.Stop()
	must(t, os.CopyFS(earlier, os.DirFS(n.Dir)))
	s.StartAll()

	w, done := pauseAfter(Restoring, 200*units.KiB), make(chan error, 1)
	go func() {
		_, err := Restore(t.Context(), s.remote, dir, RestoreOptions{}, w)
		done <- err
	}()
	must(t, w.during(t, done, func() {
		n.Stop()
		must(t, errors.Join(os.RemoveAll(n.Dir), os.CopyFS(n.Dir, os.DirFS(earlier))))
		s.StartAll()
	}))
	same(t, "the topic", s.contents("t"), contentsOf(t, dir, "t"))
}

func TestTheTopicKeepsItsBehaviourAmongOtherDefaults(t *testing.T) {
	s := startSite(t, 1, testcluster.Set("log.cleanup.policy", "compact"), testcluster.Set("log.retention.ms", "7d"))
	dir, m := sample(t)
	m.Topics[0].ReplicationFactor, m.Topics[0].Settings = 3, map[string]string{"retention.bytes": "10"}
	m.Topics[0].Inherited = map[string]string{"cleanup.policy": "delete", minInSyncKey: "2", "retention.ms": "604800000", "from.the.future": "1"}
	must(t, dir.writeManifest(manifestName, m))

	_, err := Restore(t.Context(), s.remote, dir, RestoreOptions{Replicas: 2}, &watcher{})
	holds(t, err, "INVALID_REPLICATION_FACTOR")
	_, err = Restore(t.Context(), s.remote, dir, RestoreOptions{Set: map[string]string{"retention.m": "1"}}, &watcher{})
	holds(t, err, "did you mean retention.ms")

	_, notices := s.restore(dir, RestoreOptions{})
	holds(t, notices, "had 3 replicas, and gets 1", "keeps cleanup.policy=delete", "min.insync.replicas=1 in place of 2",
		"5 of the 5 records", "retention.ms of 7d", "retention.bytes of 10B")
	holds(t, s.Describe("t").Settings, "map[cleanup.policy:delete min.insync.replicas:1 retention.bytes:10]")
}

func TestANodeTakesRestoredBatchesOnlyInTheirPlace(t *testing.T) {
	s, ctx := startSite(t, 1), t.Context()
	target, err := callAny(ctx, s.remote, admin.BeginRestore, admin.BeginRestoreArgs{
		Topic: "t", Restore: "test", Partitions: 1, ReplicationFactor: 1, LastEpoch: 5, Settings: map[string]string{"retention.ms": "-1"},
	})
	must(t, err)
	log := admin.Log{TopicID: target.ID}
	send := func(want error, follows types.Offset, batches ...batch.Batch) {
		t.Helper()
		_, err := call(ctx, s.Node(1), admin.RestoreBatches, admin.RestoreBatchesArgs{Log: log, Follows: follows}, slices.Concat(batches...))
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	end := func(want error, end types.Offset) {
		t.Helper()
		if _, err := callAny(ctx, s.remote, admin.EndLogRestore, admin.EndLogRestoreArgs{Log: log, End: end}); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	a, b, c := stored(0, 1, batch.None, 1, 1), stored(5, 2, batch.Gzip, 1), stored(9, 5, batch.None, 1)
	flipped := slices.Clone(a)
	flipped[len(flipped)-2] ^= 1

	end(kerr.OutOfOrderSequenceNumber, 10) // which also waits for the leader
	send(kerr.CorruptMessage, 0, flipped)
	send(kerr.CorruptMessage, 0, a, b[:70])
	send(kerr.InvalidRecord, 0)
	send(kerr.InvalidRecord, 0, b, a)
	send(kerr.InvalidRecord, 0, stored(0, 1000, batch.None, 1))
	send(kerr.InvalidRequest, 0, slices.Repeat([]batch.Batch{a}, admin.MaxRestoreBatches+1)...)
	send(kerr.OutOfOrderSequenceNumber, 2, b) // the batch before it was lost
	send(nil, 0, a)
	send(nil, 0, a, b) // a retry, in part
	end(kerr.OutOfOrderSequenceNumber, 10)
	send(nil, 6, c)
	end(nil, 10)
	_, err = callAny(ctx, s.remote, admin.EndRestore, target.ID)
	must(t, err)

	send(kerr.TopicAlreadyExists, 10, stored(10, 5, batch.None, 1))
	end(kerr.TopicAlreadyExists, 10)
	same(t, "the topic", s.contents("t"), append([]string{boundsLine(0, 10)}, recordLines(t, []batch.Batch{a, b, c}, 0)...))
}
