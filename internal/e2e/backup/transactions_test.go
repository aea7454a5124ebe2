package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"highwater/internal/testcluster"
)

const entryPartitions = 3

// clerk counts in transactions. Each puts the count into every partition of "entries", into the
// compacted "totals", and into its group's offset in "input". Every third is aborted, and tried again.
type clerk struct {
	*testcluster.Transactor
	name      string
	committed atomic.Int64
}

func (c *clerk) write(ctx context.Context, value string, offset int64) error {
	all := []*kgo.Record{{Topic: "totals", Key: []byte(c.name), Value: []byte(value)}}
	for p := range int32(entryPartitions) {
		all = append(all, &kgo.Record{Topic: "entries", Partition: p, Key: []byte(c.name), Value: []byte(value)})
	}
	if err := c.Write(ctx, all...); err != nil {
		return err
	}
	return c.Stage(ctx, c.name, "input", offset)
}

func (c *clerk) count(ctx context.Context, attempt int) error {
	if attempt%3 == 2 {
		return errors.Join(c.write(ctx, "aborted", 1<<40), c.End(ctx, kgo.TryAbort))
	}
	next := c.committed.Load() + 1
	defer c.committed.Store(next)
	return errors.Join(c.write(ctx, fmt.Sprint(next), next), c.End(ctx, kgo.TryCommit))
}

// audit checks that a cluster has each clerk's transactions up to some count, each whole, and nothing else.
func audit(t *testing.T, c *testcluster.Cluster, atLeast map[string]int64) {
	t.Helper()
	written := map[string][]string{}
	for _, topic := range []string{"entries", "totals"} {
		for _, p := range c.Describe(topic).Partitions {
			c.Leader(topic, p.Partition) // Before that, a node that has restarted shows its last checkpoint.
		}
		for _, p := range c.Describe(topic).Partitions {
			if *p.LastStableOffset != *p.HighWatermark {
				t.Fatalf("a transaction hangs in %s: %+v", topic, p)
			}
		}
		for line := range strings.Lines(ok(t, c, "consume", topic, "--until-end", "--template", `%t %p %k=%v\n`).Stdout) {
			where, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			if _, err := strconv.Atoi(value); err != nil {
				t.Fatalf("a consumer sees %s", line)
			}
			written[where] = append(written[where], value)
		}
	}
	offsets := kadm.NewClient(c.Kafka(prompt))
	for name, least := range atLeast {
		fetched, err := offsets.FetchOffsets(kadm.RequireStable(t.Context()), name)
		testcluster.Must(t, errors.Join(err, fetched.Error()))
		count := fetched["input"][0].At
		if count < least || count > 1<<30 {
			t.Fatalf("%s had committed %d transactions before the backup, and its offset is %d", name, least, count)
		}
		var want []string
		for n := range count {
			want = append(want, fmt.Sprint(n+1))
		}
		for p := range entryPartitions {
			same(t, fmt.Sprintf("the entries of %s in partition %d", name, p), written[fmt.Sprintf("entries %d %s", p, name)], want)
		}
		if totals := written["totals 0 "+name]; count > 0 && (len(totals) == 0 || totals[len(totals)-1] != fmt.Sprint(count)) {
			t.Fatalf("%s is at offset %d, and its totals are %v", name, count, totals)
		}
	}
}

func TestBackupsUnderTransactionsSplitNone(t *testing.T) {
	const backups = 4
	old := testcluster.Start(t, testcluster.Set("log.cleaner.backoff.ms", "100"))
	old.CreateTopic("input", 1, 3)
	old.CreateTopic("entries", entryPartitions, 3)
	old.CreateTopic("totals", 1, 3, "cleanup.policy=compact", "segment.ms=2000", "delete.retention.ms=500", "min.cleanable.dirty.ratio=0")

	live, stop := context.WithCancel(t.Context())
	var counting sync.WaitGroup
	defer counting.Wait()
	defer stop()
	var clerks []*clerk
	for _, name := range []string{"a", "b", "c", "d"} {
		c := &clerk{Transactor: old.Transactor(name), name: name}
		clerks = append(clerks, c)
		counting.Go(func() {
			for attempt := 0; live.Err() == nil; attempt++ {
				if err := c.count(t.Context(), attempt); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}

	dir, copies := t.TempDir(), t.TempDir()
	var reached [backups]map[string]int64
	for n := range backups {
		reached[n] = map[string]int64{"idle": 0}
		if n == backups-1 { // It would hold compaction up for the others.
			testcluster.Must(t, (&clerk{Transactor: old.Transactor("idle"), name: "idle"}).write(t.Context(), "open", 1<<40))
		}
		for _, c := range clerks {
			reached[n][c.name] = c.committed.Load()
		}
		for _, c := range clerks {
			goal := reached[n][c.name] + 3
			testcluster.Eventually(t, "more transactions", func() error {
				if reached[n][c.name] = c.committed.Load(); reached[n][c.name] < goal {
					return errors.New("there are too few")
				}
				return nil
			})
		}
		ok(t, old, "backup", dir)
		testcluster.Must(t, os.CopyFS(filepath.Join(copies, fmt.Sprint(n)), os.DirFS(dir)))
	}
	stop()
	counting.Wait()
	destroy(old)

	c := testcluster.Start(t, testcluster.Nodes(1))
	for n := range backups {
		if n > 0 {
			for _, topic := range []string{"input", "entries", "totals"} {
				ok(t, c, "topic", "delete", topic)
			}
		}
		ok(t, c, "restore", filepath.Join(copies, fmt.Sprint(n)))
		audit(t, c, reached[n])
	}

	// The producer whose transaction was open starts afresh, and a restart changes nothing.
	testcluster.Must(t, (&clerk{Transactor: c.Transactor("idle"), name: "idle"}).count(t.Context(), 0))
	ok(t, c, "backup", t.TempDir()) // which waits for its markers
	c.KillAll()
	c.StartAll()
	reached[backups-1]["idle"] = 1
	audit(t, c, reached[backups-1])
}
