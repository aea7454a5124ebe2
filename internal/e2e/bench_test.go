package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"highwater/internal/testcluster"
	"highwater/internal/types"
	"highwater/internal/vfs"
)

const (
	recordBytes = 1 << 10
	// With three replicas, a run has about 1.5 GB on disk at its end.
	firstBytes = 40 << 20
	bulkBytes  = 448 << 20
	diskBytes  = 160 << 20
)

// BenchmarkOnePartition produces 1 KiB records with acks=all into one partition of three replicas.
// It compares their rate with that of three writers that only append and sync on the same disk,
// and a node's restart after SIGKILL with little stored against one with twelve times as much.
func BenchmarkOnePartition(b *testing.B) {
	disk := diskRate(b)
	c := testcluster.Start(b, testcluster.Set("auto.leader.rebalance.enable", "false"))
	c.CreateTopic("bench", 1, 3)
	client := c.Kafka(kgo.DefaultProduceTopic("bench"), kgo.ProducerBatchCompression(kgo.NoCompression()))

	produceBytes(b, client, firstBytes)
	small := restartTime(b, c)
	var rate float64
	for b.Loop() {
		rate = produceBytes(b, client, bulkBytes)
	}
	var peak float64
	for _, n := range c.Nodes() {
		peak = max(peak, peakMiB(b, n.Pid()))
	}
	large := restartTime(b, c)
	expect(b, "HW", *c.Describe("bench").Partitions[0].HighWatermark, types.Offset((firstBytes+b.N*bulkBytes)/recordBytes))

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rate, "MB/s")
	b.ReportMetric(disk, "disk-MB/s")
	b.ReportMetric(rate/disk, "of-disk")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(small.Seconds()*1000, "restart-ms")
	b.ReportMetric(large.Seconds()/small.Seconds(), "restart-growth")
}

func megabytesPerSecond(bytes int, since time.Time) float64 {
	return float64(bytes) / 1e6 / time.Since(since).Seconds()
}

// diskRate returns what each of three writers reaches, syncing every 4 MiB as the busiest replica does.
func diskRate(b *testing.B) float64 {
	dir := b.TempDir()
	defer func() { testcluster.Must(b, os.RemoveAll(dir)) }()
	block := make([]byte, 4<<20)
	_, _ = rand.Read(block) // it never fails
	var writers errgroup.Group
	started := time.Now()
	for i := range 3 {
		writers.Go(func() error {
			f, err := vfs.OS.OpenFile(filepath.Join(dir, strconv.Itoa(i)), os.O_RDWR|os.O_CREATE)
			if err != nil {
				return err
			}
			defer f.Close()
			for position := 0; position < diskBytes && err == nil; position += len(block) {
				err = errors.Join(f.WriteAt(int64(position), block), f.Sync())
			}
			return err
		})
	}
	testcluster.Must(b, writers.Wait())
	return megabytesPerSecond(diskBytes, started)
}

// produceBytes returns the rate at which the records' values were acknowledged.
func produceBytes(b *testing.B, client *kgo.Client, total int) float64 {
	values := make([]byte, 1<<20)
	_, _ = rand.Read(values)
	var failure atomic.Pointer[error]
	note := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(&err)
		}
	}
	started := time.Now()
	for sent := 0; sent < total; sent += recordBytes {
		client.Produce(context.Background(), kgo.SliceRecord(values[sent%len(values):][:recordBytes]), note)
	}
	testcluster.Must(b, client.Flush(b.Context()))
	if err := failure.Load(); err != nil {
		b.Fatal(*err)
	}
	return megabytesPerSecond(total, started)
}

// restartTime returns the median time from a killed follower's start until it has its HW back.
func restartTime(b *testing.B, c *testcluster.Cluster) time.Duration {
	c.WaitInSync("bench")
	n := c.Others(c.Leader("bench", 0))[0]
	want := *c.Describe("bench").Partitions[0].HighWatermark
	recovered := func() bool {
		status, err := n.Describe("bench")
		if err != nil {
			return false
		}
		hw := status.Partitions[0].Replicas[n.ID-1].HighWatermark
		return hw != nil && *hw == want
	}
	times := make([]time.Duration, 9)
	for i := range times {
		n.Kill()
		started := time.Now()
		for n.Start(); testcluster.Ready(n.HTTPAddr) != nil || !recovered(); time.Sleep(time.Millisecond) {
			if time.Since(started) > testcluster.Patience {
				b.Fatal("the node did not recover")
			}
		}
		times[i] = time.Since(started)
	}
	c.WaitInSync("bench")
	slices.Sort(times)
	return times[len(times)/2]
}

func peakMiB(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		b.Skip("this system does not report a process's peak memory in /proc:", err)
	}
	kib, err := strconv.ParseFloat(string(match[1]), 64)
	testcluster.Must(b, err)
	return kib / 1024
}
