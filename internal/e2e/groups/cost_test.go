package groups

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"highwater/internal/testcluster"
	"highwater/internal/types"
)

// footprint describes every file of every node, and the Raft indexes of a topic's replicas.
func footprint(t *testing.T, c *testcluster.Cluster, topic string) map[string]string {
	t.Helper()
	marks := map[string]string{}
	for _, p := range c.Describe(topic).Partitions {
		for _, r := range p.Replicas {
			if r.LastIndex != nil {
				marks[fmt.Sprintf("partition %d on node %d", p.Partition, r.ID)] = fmt.Sprint("index ", *r.LastIndex)
			}
		}
	}
	for _, n := range c.Nodes() {
		err := filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				marks[path] = fmt.Sprint(info.Size(), " bytes at ", info.ModTime())
			}
			return err
		})
		if errors.Is(err, fs.ErrNotExist) { // a file was renamed meanwhile
			marks[n.Dir] = fmt.Sprint("changing at ", time.Now())
		} else if err != nil {
			t.Fatal(err)
		}
	}
	return marks
}

// crowd is many groups, in lanes that run side by side. The groups of a lane share their connections.
type crowd [][]*client

func newCrowd(base *client, groups int) crowd {
	lanes := make(crowd, 20)
	for i := range lanes {
		conns := map[types.NodeID]*conn{}
		for j := range groups / len(lanes) {
			g := base.in(fmt.Sprintf("idle-%d-%d", i, j))
			if shared := conns[g.coordinator().ID]; shared != nil {
				g.conn.Close()
				g.conn = shared
			}
			conns[g.conn.node.ID] = g.conn
			lanes[i] = append(lanes[i], g)
		}
	}
	return lanes
}

func (lanes crowd) each(t *testing.T, do func(i int, g *client)) {
	var running sync.WaitGroup
	for _, lane := range lanes {
		running.Go(func() {
			t.Run("lane", func(t *testing.T) {
				for i, g := range lane {
					g.TB = t
					do(i, g)
				}
			})
		})
	}
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

func TestAThousandIdleGroupsWriteNothing(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, steady)
	base := newClient(t, c, 3)
	groups := newCrowd(base, 1000)
	groups.each(t, func(i int, g *client) {
		if i%2 == 0 { // the others only commit
			g.enter()
		}
	})
	commitAll := func() { groups.each(t, func(_ int, g *client) { g.is(g.commit(10, 11, 12), nil) }) }
	commitAll()

	// A follower that catches up, a checkpoint, or an election on a busy machine also writes. Then
	// it takes another round, whereas commits that wrote would spoil every one.
	testcluster.Eventually(t, "a round of commits that changes nothing", func() error {
		before := footprint(t, c, base.topic)
		commitAll()
		after := footprint(t, c, base.topic)
		for what := range after {
			if before[what] != after[what] {
				return fmt.Errorf("%s went from %s to %s", what, before[what], after[what])
			}
		}
		return nil
	})

	before := footprint(t, c, base.topic)
	base.is(base.commit(20), nil)
	if maps.Equal(before, footprint(t, c, base.topic)) {
		t.Fatal("the footprint does not show a commit that changes an offset")
	}
}

// BenchmarkCommit times one commit over 100 partitions and one over a single partition in turn, on
// three nodes with three replicas, and reports the medians and their ratio.
func BenchmarkCommit(b *testing.B) {
	const wide = 100
	c := testcluster.Start(b, steady)
	base := newClient(b, c, wide)
	c.WaitInSync(base.topic)

	for _, kind := range []struct {
		name string
		step int64
	}{{"changed", 1}, {"unchanged", 0}} {
		b.Run(kind.name, func(b *testing.B) {
			g := base.in(kind.name)
			g.TB = b
			offset := int64(0)
			timed := func(partitions int) time.Duration {
				offset += kind.step
				offsets := slices.Repeat([]int64{offset}, partitions)
				start := time.Now()
				g.is(g.commit(offsets...), nil)
				return time.Since(start)
			}
			timed(wide)
			var one, hundred []time.Duration
			for b.Loop() {
				hundred = append(hundred, timed(wide))
				c.WaitInSync(base.topic) // or the next commit would pay for the slowest followers of this one
				one = append(one, timed(1))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(one), "ms/1-partition")
			b.ReportMetric(median(hundred), "ms/100-partitions")
			b.ReportMetric(median(hundred)/median(one), "ratio")
		})
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}
