package clientcmd

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"highwater/internal/testcluster"
)

// spawnPiped returns the process and the reading end of its stdout.
func (s shell) spawnPiped(line string) (*testcluster.Process, *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { r.Close() })
	if err := r.SetReadDeadline(time.Now().Add(testcluster.Patience)); err != nil {
		s.Fatal(err)
	}
	defer w.Close()
	cmd := s.cluster.Command(strings.Fields(line)...)
	cmd.Stdout = w
	return testcluster.Spawn(s.T, cmd), r
}

func (s shell) readLine(pipe *os.File) {
	s.Helper()
	if _, err := bufio.NewReader(pipe).ReadString('\n'); err != nil {
		s.Fatal(err)
	}
}

func TestConsume(t *testing.T) {
	t.Parallel()
	s := startShell(t)
	// Record n has offset n, in partition 1, and was made n seconds into 1970.
	var timed strings.Builder
	for n := range 10 {
		fmt.Fprintf(&timed, `{"value":"%d","timestamp":%d}`+"\n", n, n*1000)
	}
	s.ok("topic create timed --partitions 3")
	s.feed(timed.String(), "produce timed --partition 1 --format json")

	s.subtest("positions", func(s shell) {
		for flags, want := range map[string]string{
			"--until-end":                             numbers(0, 9),
			"--until-end --partition 0,2":             "",
			"--until-end --from latest":               "",
			"--until-end --from 7":                    numbers(7, 9),
			"--until-end --from 10":                   "",
			"--until-end --from 1970-01-01T00:00:08Z": numbers(8, 9),
			"--until-end --from 1h":                   "",
			"--until-end --last 2":                    numbers(8, 9),
			"--until-end --last 99":                   numbers(0, 9),
			"--from @2500 --until @6000":              numbers(3, 5),
			"--from 2 --until 4":                      numbers(2, 3),
			"--until 99":                              numbers(0, 9),
			"--from 4 --max 2":                        numbers(4, 5),
		} {
			s.prints("consume timed "+flags, want)
		}
	})

	s.subtest("an offset outside the log is never replaced in silence", func(s shell) {
		s.fails("", "consume timed --from 11", "offset 11 is out of range", "holds offsets 0 to 9")
		s.feed("", "consume timed --from 7 --until-end", "2 of the 3 partitions have not reached offset 7", "Processed a total of 3 messages")
		s.fails("", "consume timed --partition 3", "has no partition 3")
	})

	s.subtest("several topics and a template", func(s shell) {
		s.ok("topic create other")
		s.feed("k\t\x1b[31m\xff\n", `produce other --key-separator \t`)
		s.prints("consume other --until-end --print-key", "k\t\x1b[31m\xff\n")
		got := sortedLines(s.ok(`consume timed other --last 1 --until-end --template %t/%p@%o\n`))
		if want := "other/0@0\ntimed/1@9\n"; got != want {
			s.Fatalf("got %q, want %q", got, want)
		}
	})

	s.subtest("following takes up new partitions, and ends on Ctrl-C", func(s shell) {
		s.ok("topic create growing")
		s.feed("old\n", "produce growing")
		consumer := s.spawn("consume growing")
		consumer.WaitFor("old")
		s.ok("topic alter growing --partitions 2")
		s.feed("new\n", "produce growing --partition 1")
		consumer.WaitFor("new")
		consumer.Signal(syscall.SIGINT)
		s.ends(consumer.Wait(), 0, "Processed a total of 2 messages")
	})

	s.subtest("a deleted topic ends its readers", func(s shell) {
		s.ok("topic create doomed")
		s.feed("x\n", "produce doomed")
		consumer := s.spawn("consume doomed")
		consumer.WaitFor("x\n")
		s.ok("topic delete doomed")
		s.ends(consumer.Wait(), 1, "was deleted")
	})

	s.subtest("closed and full pipes", func(s shell) {
		s.ok("topic create long")
		s.feed(numbers(1, 100_000), "produce long")
		for _, topic := range []string{"long", "timed"} { // with and without a next write
			consumer, pipe := s.spawnPiped("consume " + topic)
			s.readLine(pipe)
			pipe.Close()
			s.ends(consumer.Wait(), 0)
		}
		consumer, pipe := s.spawnPiped("consume long --until-end")
		s.readLine(pipe)
		consumer.Signal(syscall.SIGTERM)
		s.ends(consumer.Wait(), 1, "interrupted before the end")
	})
}
