package clientcmd

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"highwater/internal/testcluster"
)

func TestLeadersFailMidway(t *testing.T) {
	t.Parallel()
	s := startShell(t)
	// More than the client buffers and fetches ahead, so that each fault finds it at work.
	data := noise(40 << 20)

	s.ok("topic create big")
	producer, stdin := s.spawnFed("produce big --raw")
	write := func(part string) {
		if _, err := io.WriteString(stdin, part); err != nil {
			t.Fatalf("%v: %v", err, producer.Wait())
		}
	}
	write(data[:20<<20])
	killed := s.cluster.Leader("big", 0)
	killed.Kill()
	write(data[20<<20:])
	stdin.Close()
	s.ends(producer.Wait(), 0)
	killed.Start()
	s.cluster.WaitInSync("big")

	consumer, pipe := s.spawnPiped("consume big --raw --until-end")
	head := make([]byte, 1<<20)
	if _, err := io.ReadFull(pipe, head); err != nil {
		t.Fatal(err)
	}
	frozen := s.cluster.Leader("big", 0)
	frozen.Pause()
	defer frozen.Resume()
	s.feed("not part of the first read", "produce big --raw")
	rest, err := io.ReadAll(pipe)
	s.ends(consumer.Wait(), 0)
	if got := string(head) + string(rest); err != nil || got != data {
		t.Fatalf("%d bytes came back for %d, or they differ; error %v", len(got), len(data), err)
	}
}

func TestOnlyTheLeaderAnswers(t *testing.T) {
	t.Parallel()
	s := startShell(t)
	s.ok("topic create orders")
	s.feed(numbers(1, 10), "produce orders")
	s.cluster.WaitInSync("orders")

	s.subtest("status commands work, and the others give up", func(s shell) {
		leader := s.cluster.Leader("orders", 0)
		for _, n := range s.cluster.Others(leader) {
			n.Pause()
			defer n.Resume()
		}
		s.shows("topic describe orders", "NO LEADER", "HW at least 10", "unknown - - - - - does not answer")
		s.shows("cluster status", "1 of 3 nodes up", "No controller")
		s.fails("11\n", "produce orders --timeout 2s", "Not written: line 1\n", "gave up after 2s")
		s.fails("", "consume orders --until-end --timeout 1s", `partition 0 of "orders"`, "gave up after 1s")
	})
	s.prints("consume orders --until-end", numbers(1, 10))
}

func TestUncommittedRecordIsShownButNotConsumed(t *testing.T) {
	t.Parallel()
	s := startShell(t, testcluster.Set("raft.election.timeout.ms", "60s"), testcluster.Set("broker.session.timeout.ms", "120s"))
	s.ok("topic create orders")
	s.feed(numbers(1, 10), "produce orders")
	s.cluster.WaitInSync("orders")
	consumer := s.spawn("consume orders")
	consumer.WaitFor("10\n")
	leader := s.cluster.Leader("orders", 0)
	followers := s.cluster.Others(leader)
	for _, n := range followers {
		n.Pause()
		defer n.Resume()
	}

	frozenFirst := strings.Join([]string{followers[0].Addr, followers[1].Addr, leader.Addr}, ",")
	s.feed("11\n", "produce orders --acks leader --brokers "+frozenFirst)
	s.shows("topic describe orders --brokers "+frozenFirst, "Partition 0: HW 10", fmt.Sprintf("%d leader 11 10", leader.ID), "1 record uncommitted")
	s.feed("12\n", "produce orders --acks leader --brokers "+leader.Addr)
	s.fails("13\n", "produce orders --timeout 2s", "Unknown (may be in the topic, or appear later): line 1\n", "gave up after 2s")
	if got := consumer.Stdout(); got != numbers(1, 10) {
		t.Fatalf("the consumer got %q before the commit", got)
	}

	followers[0].Resume()
	consumer.WaitFor(numbers(1, 13))
}

func TestTooFewReplicasInSync(t *testing.T) {
	t.Parallel()
	s := startShell(t, testcluster.Set("replica.lag.time.max.ms", "1s"))
	s.ok("topic create strict --set min.insync.replicas=3")
	s.feed("kept\n", "produce strict")
	s.cluster.Others(s.cluster.Leader("strict", 0))[0].Kill()
	testcluster.Eventually(t, "the dead node leaves the ISR", func() error {
		if isr := s.cluster.Describe("strict").Partitions[0].ISR; len(isr) != 2 {
			return fmt.Errorf("the ISR is %v", isr)
		}
		return nil
	})
	s.fails("a\nb\n\nc\n", "produce strict --timeout 2s", "Acknowledged: 0 records", "Not written: lines 1-4\n", "gave up after 2s", "(NOT_ENOUGH_REPLICAS)")
	s.prints("consume strict --until-end", "kept\n")
}
