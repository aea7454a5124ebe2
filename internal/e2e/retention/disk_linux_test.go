package retention

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"highwater/internal/e2e/runbook"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

const diskBytes, floorBytes = 24 << 20, 8 << 20

// startOnSmallDisks gives each node a file system of its own, in memory.
func startOnSmallDisks(t *testing.T) *testcluster.Cluster {
	var mounted []string
	disks := t.TempDir()
	t.Cleanup(func() { // after the nodes have stopped
		for _, dir := range mounted {
			testcluster.Must(t, unix.Unmount(dir, unix.MNT_DETACH))
		}
	})
	c := testcluster.New(t, brisk(testcluster.Set("log.disk.min.free.bytes", fmt.Sprint(floorBytes)))...)
	for _, n := range c.Nodes() {
		dir := filepath.Join(disks, fmt.Sprint(n.ID))
		testcluster.Must(t, os.Mkdir(dir, 0o700))
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", diskBytes)); errors.Is(err, unix.EPERM) && os.Getenv("CI") != "true" {
			t.Skip("this needs the right to mount a tmpfs:", err)
		} else {
			testcluster.Must(t, err)
		}
		mounted, n.Dir = append(mounted, dir), filepath.Join(dir, "data")
	}
	c.StartAll()
	return c
}

// crowd has another program take all of a node's disk but some bytes. It returns the way back.
func crowd(t *testing.T, n *testcluster.Node, spare int64) (relieve func()) {
	var stat unix.Statfs_t
	testcluster.Must(t, unix.Statfs(n.Dir, &stat))
	f, err := os.CreateTemp(filepath.Dir(n.Dir), "ballast")
	testcluster.Must(t, err)
	defer f.Close()
	if _, err := f.Write(make([]byte, int64(stat.Bavail)*stat.Bsize-spare)); !errors.Is(err, unix.ENOSPC) {
		testcluster.Must(t, err)
	}
	return func() { testcluster.Must(t, os.Remove(f.Name())) }
}

func highWatermark(c *testcluster.Cluster, topic string) types.Offset {
	return *c.Describe(topic).Partitions[0].HighWatermark
}

func TestAllThreeDisksFillUpAndTheRunbookFreesThem(t *testing.T) {
	t.Parallel()
	c := startOnSmallDisks(t)
	c.CreateTopic("orders", 1, 3, "segment.bytes=1MiB")
	var end types.Offset
	for try := 0; ; try++ {
		const step = 500
		result := c.Run(lines(end, end+step), "produce", "orders", "--compression", "none", "--timeout", "3s")
		if end = highWatermark(c, "orders"); result.ExitCode != 0 && strings.Contains(result.Stderr, "nearly full") {
			break
		} else if try > diskBytes/(step*1000) {
			t.Fatalf("%d records were taken; the last try gave %v", end, result)
		}
	}

	// Elections, reads and commits go on.
	leader := c.Leader("orders", 0)
	leader.Kill()
	if got := c.MustRun(t, "", "consume", "orders", "--group", "readers", "--until-end"); got != lines(0, end) {
		t.Fatalf("the group got %d bytes of %d records", len(got), end)
	}
	leader.Start()
	c.WaitInSync("orders")

	page := runbook.Open(t, c, "full-disk")
	page.Until("highwater cluster status", "low")
	page.Run("highwater topic trim")
	page.Run("highwater topic alter")
	page.Run("echo")
	if got := c.MustRun(t, "", "consume", "orders", "--group", "readers", "--until-end"); !strings.HasSuffix(got, "probe\n") {
		t.Fatalf("the group got %.100q", got)
	}
}

func TestTheReserveKeepsNodesAliveWhenOthersTakeEveryByte(t *testing.T) {
	t.Parallel()
	c := startOnSmallDisks(t)
	c.CreateTopic("orders", 1, 3)
	produce(t, c, "orders", 0, 20)
	c.KillAll()
	var reliefs []func()
	for _, n := range c.Nodes() {
		reliefs = append(reliefs, crowd(t, n, 0))
	}
	c.StartAll()
	c.MustRun(t, "", "topic", "trim", "orders", "--partition", "0", "--before", "5")
	if got := c.MustRun(t, "", "consume", "orders", "--group", "readers", "--until-end"); got != lines(5, 20) {
		t.Fatalf("the group got the records %v", strings.Fields(got))
	}
	if result := c.Run("refused\n", "produce", "orders", "--timeout", "1s"); result.ExitCode != 1 {
		t.Fatal(result)
	}
	for _, relieve := range reliefs {
		relieve()
	}
	produce(t, c, "orders", 20, 30)
	expectRecords(t, c, "orders", 5, 30)
}

func TestOneFullNodeHandsOverFallsBehindAndIsFreedByATrim(t *testing.T) {
	t.Parallel()
	c := startOnSmallDisks(t)
	c.CreateTopic("orders", 1, 3, "segment.bytes=1MiB")
	const before, after = 9000, 9500
	c.MustRun(t, lines(0, before), "produce", "orders", "--compression", "none")
	c.WaitInSync("orders")
	full := c.Leader("orders", 0)
	crowd(t, full, floorBytes/3)
	full.WaitLogged(t, "nearly full")
	c.MustRun(t, lines(before, after), "produce", "orders", "--compression", "none")
	testcluster.Eventually(t, "the full node to leave the in-sync set", func() error {
		if p := c.Describe("orders").Partitions[0]; p.Leader == full.ID || len(p.ISR) != 2 {
			return fmt.Errorf("node %d leads %v", p.Leader, p.ISR)
		}
		return nil
	})

	// The trim lies behind records that it has no room for, and the leader still has all of those.
	c.MustRun(t, "", "topic", "trim", "orders", "--partition", "0", "--before", fmt.Sprint(before-100))
	full.WaitLogged(t, "the disk has room again")
	c.WaitInSync("orders")
	expectRecords(t, c, "orders", before-100, after)
}
