package repair

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
)

// expectWholeOn proves that the leader has every record of orders, by rebuilding the others from it.
func (l lab) expectWholeOn(leader *testcluster.Node) {
	l.t.Helper()
	for _, n := range l.Others(leader) {
		l.replaceDisk(n, "orders")
	}
	l.expectRecords("orders", lines(0, records))
	l.expectClean()
	l.expectNoRebuild("orders")
}

func TestAScrubbedLeaderRebuildsBothOtherNodes(t *testing.T) {
	l := start(t)
	l.create("orders", 3)
	leader := l.Leader("orders", 0)
	write := func(w *testcluster.Transactor, text string) {
		testcluster.Must(t, w.Write(t.Context(), &kgo.Record{Topic: "orders", Value: []byte(text)}))
	}
	aborted, open := l.Transactor("aborted"), l.Transactor("open")
	write(aborted, "aborted")
	write(open, "open")
	testcluster.Must(t, aborted.End(t.Context(), kgo.TryAbort))
	l.disk(leader, "orders").flipRecord(records / 2)

	found := l.scrub(0)
	if len(found) != 1 || found[0].node != leader.ID || found[0].Outcome != admin.Repaired || !strings.Contains(found[0].Damage, ".log is damaged") {
		t.Fatalf("the scrub found %+v", found)
	}
	l.expectWholeOn(leader)

	// A rebuilt node leads, and knows which transaction was aborted and which is open.
	leader = l.Leader("orders", 0)
	leader.Stop()
	if result := testcluster.Run(t, testcluster.NodeCommand(t, "verify", leader.Dir)); result.ExitCode != 0 {
		t.Fatal(result)
	}
	l.expectRecords("orders", lines(0, records))
	write(open, "still open")
	testcluster.Must(t, open.End(t.Context(), kgo.TryCommit))
	if got := l.MustRun(l.t, "", "consume", "orders", "--from", fmt.Sprint(records), "--max", "2"); got != "open\nstill open\n" {
		t.Errorf("after the first records come %q", got)
	}
}

func TestTwoReplicasAreDamagedAtOnce(t *testing.T) {
	l := start(t)
	l.create("orders", 3)
	leader := l.Leader("orders", 0)
	follower := l.Others(leader)[0]
	l.disk(leader, "orders").flipRecord(20)
	l.disk(follower, "orders").flipRecord(40)

	if found := l.scrub(0); len(found) != 2 {
		t.Fatalf("the scrub found %+v", found)
	}
	l.expectWholeOn(leader)
}

func TestScrubOfOneTopicAndWithANodeDown(t *testing.T) {
	l := start(t)
	l.create("orders", 3)
	l.create("other", 3)
	l.disk(l.Node(1), "other").flipRecord(5)
	if found := l.scrub(0, "--topic", "orders"); found != nil {
		t.Fatalf("the scrub of another topic found %+v", found)
	}
	if result := l.Run("", "cluster", "scrub", "--topic", "odrers"); result.ExitCode != 1 || !strings.Contains(result.Stderr, "odrers") {
		t.Fatalf("an unknown topic: %v", result)
	}
	if result := l.Run("", "cluster", "scrub", "orders"); result.ExitCode != 2 {
		t.Fatalf("a stray argument: %v", result)
	}

	l.Node(3).Stop()
	result := l.Run("", "cluster", "scrub", "--timeout", "3s")
	if result.ExitCode != 0 || !strings.Contains(result.Stderr, "node 3 was not checked") || !strings.Contains(result.Stdout, "1 damaged, 1 repaired") {
		t.Fatalf("with a node down: %v", result)
	}
}

func TestTheBackgroundScrubGoesOnAfterRestarts(t *testing.T) {
	// At this rate the round takes several seconds, and the node never runs that long.
	l := start(t, testcluster.Nodes(1), testcluster.Set("log.scrub.interval.ms", "1"), testcluster.Set("log.scrub.bytes.per.second", "200KiB"))
	l.CreateTopic("first", 60, 1)
	l.create("last", 1, smallSegments)
	n, d := l.Node(1), l.disk(l.Node(1), "last")
	place := filepath.Join(n.Dir, "scrub.json")
	n.Stop()
	d.flip(d.await("*.index")[0], 20)
	testcluster.Must(t, os.Remove(place))

	restarts := 0
	for ; !logged(n, "last", "rebuilt a damaged file"); restarts++ {
		if restarts > 100 {
			t.Fatal("the scrub never reaches the last replica")
		}
		l.StartAll()
		seen := map[string]bool{}
		testcluster.Eventually(t, "the scrub to get on", func() error {
			now, err := os.ReadFile(place)
			if seen[string(now)] = true; len(seen) < 3 && !logged(n, "last", "rebuilt a damaged file") {
				return errors.Join(err, errors.New("it has not"))
			}
			return nil
		})
		n.Stop()
	}
	if restarts < 2 {
		t.Fatalf("the scrub was done in %d runs, so it is not paced", restarts)
	}
}

func TestTheBackgroundScrubRepairs(t *testing.T) {
	l := start(t, testcluster.Set("log.scrub.interval.ms", "200"))
	l.create("orders", 3, smallSegments)
	follower := l.Others(l.Leader("orders", 0))[0]
	l.disk(follower, "orders").flipRecord(10)
	l.awaitLogged(follower, "orders", mended)
	l.awaitWhole("orders")
}

func TestNoFalseAlarmWhileLogsAreTrimmedAndCompacted(t *testing.T) {
	l := start(t,
		testcluster.Set("log.scrub.interval.ms", "1"), testcluster.Set("log.scrub.bytes.per.second", "0"),
		testcluster.Set("log.retention.check.interval.ms", "20"), testcluster.Set("log.cleaner.backoff.ms", "20"))
	l.CreateTopic("orders", 1, 3, smallSegments, "cleanup.policy=compact,delete", "retention.bytes=16384", "min.cleanable.dirty.ratio=0.01")
	var producing sync.WaitGroup
	defer producing.Wait()
	done := make(chan struct{})
	producing.Go(func() {
		defer close(done)
		for round := range 40 {
			var input strings.Builder
			for i := range 12 {
				fmt.Fprintf(&input, "key %d:%s\n", (round*7+i)%100, value(i))
			}
			cmd := l.Command("produce", "orders", "--key-separator", ":", "--compression", "none")
			cmd.Stdin = strings.NewReader(input.String())
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("produce: %v: %s", err, output)
				return
			}
		}
	})
	for running := true; running; l.expectClean() {
		select {
		case <-done:
			running = false
		default:
		}
	}
	l.awaitPartition("orders", "retention to have worked", func(p admin.PartitionStatus) bool { return p.LogStartOffset != nil && *p.LogStartOffset > 0 })
	for _, n := range l.Nodes() {
		l.awaitLogged(n, "orders", "cleaned the log")
		if strings.Contains(n.Log(), "damaged") {
			t.Errorf("node %d has raised an alarm", n.ID)
		}
	}
}
