package clientcmd

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"highwater/internal/clientcmd/groups"
	"highwater/internal/testcluster"
)

// committed returns a group's offset in its first partition.
func (s shell) committed(group string) int {
	s.Helper()
	var described []groups.Description
	s.decode("group describe "+group, &described)
	if p := described[0].Partitions; len(p) > 0 && p[0].CommittedOffset != nil {
		return int(*p[0].CommittedOffset)
	}
	return 0
}

func TestGroups(t *testing.T) {
	t.Parallel()
	s := startShell(t)
	s.prints("group describe --format json", "[]\n")
	s.ok("topic create ten")
	s.feed(numbers(0, 9), "produce ten")

	s.subtest("a group resumes after what it printed", func(s shell) {
		s.prints("consume ten --group steps --from 2 --max 3", numbers(2, 4))
		s.prints("consume ten --group steps --from 99 --max 1", numbers(5, 5))
		s.prints("consume ten --group steps --until 7", numbers(6, 6))
		s.shows("group describe steps", "steps ten 0 7 10 10 3 - - -")
		s.prints("consume ten --group steps --from beginning --until-end", numbers(7, 9))
		s.feed("", "consume ten --group steps --until-end", "Processed a total of 0 messages")
		s.prints("consume ten --group late --from latest --until-end", "")
		s.fails("", "consume ten --group hasty --session-timeout 1s", "--session-timeout")
	})

	s.subtest("records below --from are not committed", func(s shell) {
		s.ok("topic create uneven --partitions 2")
		s.feed(numbers(0, 9), "produce uneven --partition 1")
		follower := testcluster.Spawn(s, s.cluster.Command("consume", "uneven", "--group", "picky", "--from", "8", "--commit", "manual"))
		follower.WaitFor("9\n")
		s.feed(numbers(100, 101), "produce uneven --partition 0")
		s.feed("last", "produce uneven --partition 1")
		follower.WaitFor("last")
		follower.Signal(syscall.SIGINT)
		follower.Wait()
		s.shows("group describe picky", "picky uneven 0 - 2 2")
	})

	s.subtest("lag has an age", func(s shell) {
		s.ok("topic create old")
		s.feed(`{"timestamp":0}`+"\n"+`{"timestamp":86400000}`, "produce old --format json")
		s.ok("consume old --group slow --max 1")
		var described []groups.Description
		s.decode("group describe slow", &described)
		const day = 86400000
		want := time.Now().UnixMilli() - day
		if p := described[0].Partitions[0]; *p.LagRecords != 1 || p.OldestUnreadMillis == nil || *p.OldestUnreadMillis > want || *p.OldestUnreadMillis < want-day/2 {
			s.Fatalf("got %v and lag %d, want an age of about %d ms and lag 1", known(p.OldestUnreadMillis), *p.LagRecords, want)
		}
	})

	s.subtest("reset and delete", func(s shell) {
		const reset = "group reset moved --topic ten "
		s.fails("", reset+"--shift 1", "does not exist")
		for _, step := range []struct {
			flags string
			want  int
		}{
			{"--to 4", 4}, {"--to latest --dry-run", 4}, {"--shift -3", 1}, {"--shift 99", 10},
			{"--to beginning", 0}, {"--to latest", 10}, {"--to 1h", 0}, {"--to 8", 8},
		} {
			s.ok(reset + step.flags)
			if got := s.committed("moved"); got != step.want {
				s.Fatalf("after %s the offset is %d, want %d", step.flags, got, step.want)
			}
		}
		s.fails("", reset+"--to 11", "holds offsets 0 to 9")

		member := s.spawn("consume ten --group moved --client-id worker")
		member.WaitFor("9\n")
		s.shows("group describe", "moved ten 0 10 10 10 0", "worker")
		s.shows("group list", "moved Stable")
		s.shows("cluster status", "internal ones for groups: healthy")
		s.fails("", reset+"--to beginning", "is active", "worker")
		s.fails("", "group delete moved", "is active")
		member.Signal(syscall.SIGINT)
		if got := s.ends(member.Wait(), 0); got.Stdout != numbers(8, 9) || !strings.HasSuffix(got.Stderr, "Processed a total of 2 messages\n") {
			s.Fatalf("got %v", got)
		}

		s.fails("", "group delete movde", `did you mean "moved"?`)
		s.ok("group delete moved")
		s.fails("", "group describe moved", "does not exist")
		s.prints("consume ten --group moved --max 1", "0\n")
	})

	s.subtest("nothing unprinted is committed", func(s shell) {
		s.ok("topic create wide")
		s.feed(strings.Repeat(strings.Repeat("x", 999)+"\n", 2000), "produce wide")
		for group, c := range map[string]struct {
			mode   string
			signal syscall.Signal
			slack  int // how many printed records may be left uncommitted
		}{
			"interrupted": {"auto", syscall.SIGINT, 66}, // a write that a full pipe cut short
			"killed":      {"manual", syscall.SIGKILL, 1},
		} {
			member, pipe := s.spawnPiped("consume wide --group " + group + " --commit " + c.mode)
			const head = 200
			if _, err := io.CopyN(io.Discard, pipe, head*1000); err != nil {
				s.Fatal(err)
			}
			member.Signal(c.signal)
			member.Wait()
			rest, err := io.ReadAll(pipe)
			printed := head + strings.Count(string(rest), "\n")
			if got := s.committed(group); err != nil || got > printed || got < printed-c.slack {
				s.Fatalf("%s: %d committed of %d printed; error %v", group, got, printed, err)
			}
		}

		s.ok("topic create unread")
		member, pipe := s.spawnPiped("consume unread --group closed")
		s.feed("read\n", "produce unread")
		s.readLine(pipe)
		pipe.Close()
		s.feed("unread\n", "produce unread")
		s.ends(member.Wait(), 0)
		s.prints("consume unread --group closed --until-end", "unread\n")
	})

	s.subtest("a group's name stays text", func(s shell) {
		s.ok("consume ten --max 1 --group ../\x1b[2J")
		s.shows("group list", `../\x1b[2J`)
	})

	s.subtest("offsets survive the loss of every node", func(s shell) {
		const topic, orders = "kafka.learning.orders", "1001:\"Mouse,23.05\"\n1002:\"Keyboard,10.00\"\n"
		const consume = "consume " + topic + " --group billing --until-end --key-separator :"
		s.ok("topic create " + topic + " --partitions 3")
		s.feed(orders, "produce "+topic+" --key-separator :")
		s.prints(consume, orders)
		s.shows("group describe billing",
			"GROUP TOPIC PARTITION CURRENT-OFFSET HIGH-WATERMARK LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID",
			"billing "+topic+" 0 2 2 2 0", "billing "+topic+" 1 - 0 0 -")
		s.cluster.KillAll()
		s.cluster.StartAll()
		s.feed("1001:again\n", "produce "+topic+" --key-separator :")
		s.prints(consume, "1001:again\n")
	})
}

func TestMembersSharePartitions(t *testing.T) {
	t.Parallel()
	s := startShell(t, testcluster.Set("group.min.session.timeout.ms", "1s"))
	s.ok("topic create shared --partitions 3")
	members := map[string]*testcluster.Process{}
	for _, id := range []string{"a", "b", "c", "d"} {
		members[id] = s.spawn("consume shared --group team --session-timeout 4s --client-id " + id)
	}
	// settled returns who reads each partition, once the group has this many members and no lag.
	settled := func(size int) (group groups.Description, readers []string) {
		testcluster.Eventually(t, "each partition has its own reader", func() error {
			var described []groups.Description
			result := s.run("", "group describe team --format json")
			if err := json.Unmarshal([]byte(result.Stdout), &described); err != nil {
				return fmt.Errorf("%w in %v", err, result)
			}
			group, readers = described[0], nil
			for _, p := range group.Partitions {
				if p.ClientID != "" && !slices.Contains(readers, p.ClientID) && (p.LagRecords == nil || *p.LagRecords == 0) {
					readers = append(readers, p.ClientID)
				}
			}
			if len(group.Members) != size || len(readers) != 3 {
				return fmt.Errorf("got %v", result)
			}
			return nil
		})
		return group, readers
	}
	var sent string
	send := func(round string) {
		for p := range 3 {
			line := fmt.Sprintln(round, p)
			s.feed(line, fmt.Sprint("produce shared --partition ", p))
			sent += line
		}
	}

	_, readers := settled(4)
	send("first")
	for p, id := range readers {
		members[id].WaitFor(fmt.Sprintln("first", p))
	}
	for id, member := range members {
		if !slices.Contains(readers, id) {
			member.WaitFor("assigned nothing")
			s.shows("group describe team", "team - - - - - - "+id)
		} else if strings.Count(member.Stdout(), "\n") != 1 {
			t.Errorf("member %s printed %q, more than its partition", id, member.Stdout())
		}
	}

	members[readers[0]].Kill()
	send("after a member died")
	group, readers := settled(3)
	s.cluster.Node(group.Coordinator).Kill()
	send("after the coordinator died")
	testcluster.Eventually(t, "every record is printed", func() error {
		var printed string
		for _, member := range members {
			printed += member.Stdout()
		}
		for line := range strings.Lines(sent) {
			if !strings.Contains(printed, line) {
				return fmt.Errorf("%q is missing", line)
			}
		}
		return nil
	})
	for _, id := range readers {
		members[id].Signal(syscall.SIGTERM)
		s.ends(members[id].Wait(), 0)
	}
	s.prints("consume shared --group team --until-end", "")
	if got := s.ok("consume shared --group second --until-end"); sortedLines(got) != sortedLines(sent) {
		t.Errorf("a second group got %q, want %q", got, sent)
	}
}
