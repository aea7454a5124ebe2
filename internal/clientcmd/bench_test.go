package clientcmd

import (
	"strings"
	"testing"

	"highwater/internal/clientcmd/bench"
	"highwater/internal/testcluster"
)

func TestBenchUsage(t *testing.T) {
	t.Setenv("HIGHWATER_BROKERS", testcluster.Address(testcluster.Ports(t)))
	for line, want := range map[string]string{
		"consume":                               "name the topic",
		"produce a b":                           `unexpected argument "b"`,
		"produce --record-size 23":              "from 24B to 960KiB",
		"produce --bytes 100":                   "from 1KiB to",
		"produce --count 0":                     "at least 1",
		"produce --duration 10":                 "--duration",
		"produce --sync --window 1MiB":          "cannot be used together",
		"produce --acks leeder":                 "did you mean leader?",
		"produce --linger 2m":                   "at most 1m",
		"produce --commit-every 1m":             "at most 10s",
		"produce --commit-every 1s --acks none": "needs --acks all",
		"latency --rate 0":                      "from 1 to",
		"latency --set retention":               "KEY=VALUE",
		"latency --writers 0 --count 10":        "from 1 to",
	} {
		if got := runHere(strings.Fields("bench " + line)...); got.ExitCode != 2 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: want exit code 2 and %q, got %v", line, want, got)
		}
	}
}

func TestBench(t *testing.T) {
	s := startShell(t)
	measures := func(s shell, line string, records, checked int64) benchOutcome {
		s.Helper()
		var got benchOutcome
		s.decode("bench "+line, &got)
		if got.Records != records || got.MBPerSecond <= 0 || got.Check == nil || *got.Check != (bench.Check{Records: checked}) {
			s.Fatalf("%s: got %+v with %+v", line, got, got.Check)
		}
		return got
	}
	s.subtest("a temporary topic is deleted", func(s shell) {
		got := measures(s, "latency --rate 500 --duration 200ms --partitions 2", 100, 102)
		if got.Delivered.Samples != 100 || got.Acknowledged.Samples != 100 || got.Delivered.P50 <= 0 {
			s.Errorf("got %+v", got)
		}
		s.fails("", "topic describe "+got.Topic, "does not exist")
	})
	s.subtest("a named topic is kept, and read", func(s shell) {
		measures(s, "produce load --partitions 3 --bytes 2MiB --window 100KiB --verify", 2048, 2048)
		measures(s, "produce load --writers 4 --sync --count 42 --warm-up 8 --record-size 24 --verify", 42, 50)
		measures(s, "produce load --acks leader --count 100 --verify", 100, 100)
		measures(s, "produce load --acks none --count 2 --record-size 960KiB --verify", 2, 2)
		if got := measures(s, "consume load --verify", 2200, 2200); got.Bytes != (2048+100+2*960)<<10+50*24 {
			s.Errorf("read %d bytes", got.Bytes)
		}
		holds(s.T, s.ok("bench produce load --count 10 --rate 100 --verify"), "Wrote 10 records (10KiB)", "P99", "none lost")
		s.fails("", "bench produce load --partitions 4", "exists, with 3 partitions")
	})
	s.subtest("a record from elsewhere fails the check", func(s shell) {
		s.ok("topic create mixed")
		s.fails("", "bench consume mixed", "is empty")
		s.ok("bench produce mixed --count 5")
		s.feed("a line that is longer than a stamp\n", "produce mixed")
		holds(s.T, s.ok("bench consume mixed"), "Read 6 records")
		s.fails("", "bench consume mixed --verify", "1 altered", "offset 5 of partition 0")
	})
	s.subtest("refusals", func(s shell) {
		s.fails("", "bench consume absent", "does not exist")
		s.fails("", "bench produce --replicas 4", "INVALID_REPLICATION_FACTOR")
		s.fails("", "bench produce --set max.message.bytes=500 --count 1", "MESSAGE_TOO_LARGE")
	})
}
