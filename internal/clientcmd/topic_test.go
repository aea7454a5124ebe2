package clientcmd

import (
	"maps"
	"strings"
	"syscall"
	"testing"

	"highwater/internal/admin"
	"highwater/internal/clientcmd/remote"
	"highwater/internal/testcluster"
)

func TestTopicCommands(t *testing.T) {
	t.Parallel()
	s := startShell(t)

	s.subtest("an empty cluster", func(s shell) {
		s.prints("topic list --format json", "[]\n")
		s.feed("", "topic list", "There are no topics")
		s.shows("cluster status", "3 of 3 nodes up", "controller", s.cluster.Node(2).Addr)
	})

	s.subtest("from creation to deletion", func(s shell) {
		s.feed("", "topic create --partitions 2 orders --set max.message.bytes=2MiB", `Created topic "orders" with 2 partitions and 3 replicas`)
		s.fails("", "topic create orders", "already exists")
		s.prints("topic create orders --if-not-exists --format json", `{"topic":"orders","created":false,"partitions":2,"replication_factor":3}`+"\n")
		s.shows("topic list", "orders 2 3 healthy")
		s.shows("topic describe orders", "max.message.bytes=2097152", "Partition 1: HW 0")

		s.fails("", "topic alter orders --partitions 1", "cannot shrink")
		s.fails("", "topic alter orders --partitions 5 --set segment.byte=1MiB", "segment.bytes")
		s.feed("", "topic alter orders --partitions 3 --set segment.ms=1h --unset max.message.bytes", "from 2 to 3 partitions")
		var status admin.TopicStatus
		s.decode("topic describe orders", &status)
		if want := map[string]string{"segment.ms": "3600000"}; len(status.Partitions) != 3 || !maps.Equal(status.Settings, want) {
			s.Fatalf("got %d partitions and %v, want 3 and %v", len(status.Partitions), status.Settings, want)
		}

		s.feed("", "topic delete orders", "Deleted")
		s.fails("", "topic delete orders", "does not exist")
		s.ok("topic delete orders --if-exists")
	})

	s.subtest("names and counts that cannot be", func(s shell) {
		s.feed("", "topic create a.b", "Warning")
		s.fails("", "topic create a_b", "a.b")
		s.fails("", "topic create a/b", "INVALID_TOPIC")
		s.fails("", "topic create wide --replicas 4", "INVALID_REPLICATION_FACTOR")
	})

	s.subtest("a mistyped topic is suggested, not created", func(s shell) {
		s.ok("topic create payments")
		for _, command := range []string{"produce", "consume", "topic describe", "topic alter --partitions 2", "topic delete"} {
			s.fails("x\n", command+" paymnets", `did you mean "payments"?`)
		}
		var topics []remote.Topic
		s.decode("topic list", &topics)
		for _, topic := range topics {
			if topic.Name == "paymnets" {
				s.Fatal("the mistyped topic was created")
			}
		}
		holds(s.T, s.ok("__complete consume pay"), "payments\n")
	})

	s.subtest("watching outlives the only listed broker", func(s shell) {
		s.ok("topic create watched")
		watch := s.spawn("topic describe watched --watch --interval 50ms --brokers " + s.cluster.Node(1).Addr)
		watch.WaitFor("HW 0")
		s.cluster.Node(1).Kill()
		s.feed("x\n", "produce watched")
		watch.WaitFor("Partition 0: HW 1")
		watch.Signal(syscall.SIGINT)
		holds(s.T, s.ends(watch.Wait(), 0).Stdout, "does not answer")
	})
}

func TestProduceCreatesATopicOnlyIfTheClusterAllows(t *testing.T) {
	t.Parallel()
	s := startShell(t, testcluster.Nodes(1), testcluster.Set("auto.create.topics.enable", "true"))
	s.fails("", "consume fresh", "does not exist")
	s.feed("x\n", "produce fresh")
	s.prints("consume fresh --until-end", "x\n")
	if got := s.fails("", "topic list --brokers "+s.cluster.Node(1).HTTPAddr); !strings.Contains(got, "speaks HTTP") {
		t.Errorf("the HTTP port was not recognised: %s", got)
	}
}
