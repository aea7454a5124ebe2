package retention

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/testcluster"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func brisk(more ...testcluster.Option) []testcluster.Option {
	return append(more, testcluster.Set("log.retention.check.interval.ms", "50"), testcluster.Set("log.cleaner.backoff.ms", "50"),
		testcluster.Set("group.initial.rebalance.delay.ms", "0"), testcluster.Set("replica.lag.time.max.ms", "2s"))
}

// lines returns the records of some offsets. Each has 1,000 bytes, and starts with its offset.
func lines(from, to types.Offset) string {
	var all strings.Builder
	for offset := from; offset < to; offset++ {
		fmt.Fprintf(&all, "%-1000d\n", offset)
	}
	return all.String()
}

// produce writes those records, ten to a batch at most.
func produce(t testing.TB, c *testcluster.Cluster, topic string, from, to types.Offset) {
	t.Helper()
	for ; from < to; from += 10 {
		c.MustRun(t, lines(from, min(to, from+10)), "produce", topic, "--compression", "none")
	}
}

func expectRecords(t testing.TB, c *testcluster.Cluster, topic string, from, to types.Offset) {
	t.Helper()
	if got := c.MustRun(t, "", "consume", topic, "--until-end"); got != lines(from, to) {
		t.Fatalf("got the records %v, want those from %d to %d", strings.Fields(got), from, to)
	}
}

// awaitLogStart waits until the log start of every replica that is up lies between two offsets.
func awaitLogStart(t testing.TB, c *testcluster.Cluster, topic string, lowest, highest types.Offset) (start types.Offset) {
	t.Helper()
	testcluster.Eventually(t, "the log start to move", func() error {
		for _, r := range c.Describe(topic).Partitions[0].Replicas {
			if !c.Node(r.ID).Running() {
				continue
			}
			if r.LogStartOffset == nil {
				return fmt.Errorf("replica %d is %s", r.ID, r.Role)
			}
			if start = *r.LogStartOffset; start < lowest || start > highest {
				return fmt.Errorf("replica %d starts at %d, want %d to %d", r.ID, start, lowest, highest)
			}
		}
		return nil
	})
	return start
}

// awaitShrunk waits until the files of a partition have at most that many bytes on each of the nodes.
func awaitShrunk(t testing.TB, partition string, limit int64, nodes ...*testcluster.Node) {
	t.Helper()
	testcluster.Eventually(t, "files to be deleted", func() error {
		for _, n := range nodes {
			var total int64
			err := filepath.Walk(filepath.Join(n.Dir, partition), func(_ string, info fs.FileInfo, err error) error {
				if err == nil && !info.IsDir() {
					total += info.Size()
				}
				return err
			})
			if err != nil || total > limit {
				return errors.Join(err, fmt.Errorf("node %d has %d bytes", n.ID, total))
			}
		}
		return nil
	})
}
