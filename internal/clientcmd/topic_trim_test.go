package clientcmd

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTrim(t *testing.T) {
	t.Parallel()
	s := startShell(t)
	// filled makes a topic in whose partition 0 record n has offset n.
	filled := func(s shell, topic, flags string) {
		s.ok("topic create " + topic + " " + flags)
		s.feed(numbers(0, 9), "produce "+topic+" --partition 0")
	}

	s.subtest("offsets stay, and the start never goes back or passes the end", func(s shell) {
		filled(s, "a", "--partitions 2")
		s.feed("", "topic trim a --partition 0 --before 4 --dry-run", "Would remove 4 offsets")
		s.fails("", "topic trim a --partition 0 --before 11", "past the high watermark", "holds offsets 0 to 9")
		s.fails("", "topic trim a --all-partitions --before 4", `partition 1 of "a" is empty`)
		s.fails("", "topic trim a --partition 2 --before 4", "has no partition 2")
		s.prints("consume a --until-end", numbers(0, 9))

		s.feed("", "topic trim a --partition 0 --before 4", "Removed 4 offsets", "holds offsets 4 to 9")
		s.feed("", "topic trim a --partition 0 --before 2", "Nothing to remove", "starts at offset 4")
		s.prints("consume a --until-end", numbers(4, 9))
		s.fails("", "consume a --partition 0 --from 3", "offset 3 is out of range", "holds offsets 4 to 9", "--from beginning")

		var got trimming
		s.decode("topic trim a --all-partitions --before latest", &got)
		if diff := cmp.Diff(trimming{"a", false, []trimmed{{0, 4, 10, 10}, {1, 0, 0, 0}}}, got); diff != "" {
			s.Fatal(diff)
		}
		s.prints("consume a --until-end", "")
		s.feed("10\n", "produce a --partition 0")
		s.prints(`consume a --until-end --template %o=%v\n`, "10=10\n")
	})

	s.subtest("a topic that is only compacted is refused", func(s shell) {
		s.ok("topic create table --set cleanup.policy=compact")
		s.feed("k:v\n", "produce table --key-separator :")
		s.fails("", "topic trim table --partition 0 --before 1", "cleanup.policy lacks delete")
		s.prints("consume table --until-end", "v\n")
	})

	s.subtest("a group below the start says so once, and goes on", func(s shell) {
		filled(s, "b", "")
		s.prints("consume b --group read --max 2", numbers(0, 1))
		s.ok("group reset placed --topic b --to 2") // a commit without a leader epoch
		s.ok("topic trim b --partition 0 --before 6")
		for _, group := range []string{"read", "placed"} {
			s.shows("group describe "+group, group+" b 0 2 10 10 4 ")
			s.feed("", "group describe "+group, "4 offsets removed unread")
			result := s.ends(s.run("", "consume b --until-end --group "+group), 0, `skipped offsets 2 to 5 of partition 0 of "b"`)
			if result.Stdout != numbers(6, 9) {
				s.Fatal(result)
			}
			s.shows("group describe "+group, group+" b 0 10 10 10 0 ")
		}
	})

	s.subtest("a group ends on a log that was emptied", func(s shell) {
		filled(s, "c", "")
		s.prints("consume c --group late --max 2", numbers(0, 1))
		s.ok("topic trim c --partition 0 --before latest")
		s.shows("group describe late", "late c 0 2 10 10 0 ")
		s.feed("", "consume c --group late --until-end", "skipped offsets 2 to 9", "a total of 0 messages")
		if again := s.ends(s.run("", "consume c --group late --until-end"), 0); strings.Contains(again.Stderr, "skipped") {
			s.Fatal(again)
		}
	})

	s.subtest("a group's offset is from a leader epoch that is trimmed away", func(s shell) {
		filled(s, "e", "")
		s.prints("consume e --group old --max 2", numbers(0, 1))
		s.cluster.Leader("e", 0).Stop()
		s.cluster.StartAll()
		s.feed(numbers(10, 19), "produce e")
		s.ok("topic trim e --partition 0 --before 15")
		s.feed("", "consume e --group old --until-end", "skipped offsets 2 to 14", "a total of 5 messages")
	})

	s.subtest("a slow reader is overtaken", func(s shell) {
		// More than a blocked consumer holds in memory.
		const records = 400
		s.ok("topic create d")
		s.feed(strings.Repeat(strings.Repeat("x", 50_000)+"\n", records), "produce d")
		bounded, boundedPipe := s.spawnPiped("consume d --until-end")
		follower, followerPipe := s.spawnPiped("consume d")
		s.readLine(boundedPipe)
		s.readLine(followerPipe)
		s.ok("topic trim d --partition 0 --before latest")
		s.feed("new\n", "produce d")

		notice := fmt.Sprintf(" to %d of partition 0", records-1)
		if rest, _ := io.ReadAll(boundedPipe); strings.HasSuffix(string(rest), "new\n") {
			s.Fatal("the bounded read went past its end")
		}
		s.ends(bounded.Wait(), 0, notice)
		for seen, piece := "", make([]byte, 64<<10); !strings.HasSuffix(seen, "new\n"); {
			n, err := followerPipe.Read(piece)
			if err != nil {
				s.Fatal(err, follower.Wait())
			}
			seen = string(piece[:n])
		}
		follower.Signal(syscall.SIGINT)
		s.ends(follower.Wait(), 0, notice)
	})
}
