package clientsuite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"highwater/internal/admin"
	"highwater/internal/testcluster"
	"highwater/internal/types"
)

// feed writes records at a steady rate until stop is called, or for a few minutes at most.
func feed(t *testing.T, input io.WriteCloser) (stop func() (last string)) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*testcluster.Patience)
	var feeder sync.WaitGroup
	var last string
	feeder.Go(func() {
		defer input.Close()
		tick := time.NewTicker(20 * time.Millisecond)
		defer tick.Stop()
		for n := 0; ctx.Err() == nil; n++ {
			if _, err := fmt.Fprintln(input, record("steady", n)); err != nil {
				return
			}
			last = record("steady", n)
			<-tick.C
		}
	})
	return func() string {
		cancel()
		_ = input.Close() // ends a write that a stalled producer blocks
		feeder.Wait()
		return last
	}
}

// waitProgress waits until every partition has taken some more records from the producer.
func (d driver) waitProgress(producer *testcluster.Process) {
	d.t.Helper()
	for p := range types.PartitionID(partitions) {
		d.cluster.Leader(topic, p)
	}
	start := map[types.PartitionID]types.Offset{}
	testcluster.Eventually(d.t, "records in every partition", func() (err error) {
		if !producer.Running() {
			d.t.Fatal("the producer has ended by itself")
		}
		for _, p := range d.cluster.Describe(topic).Partitions {
			if p.HighWatermark == nil {
				return errors.New("a high watermark is unknown")
			}
			if _, ok := start[p.Partition]; !ok {
				start[p.Partition] = *p.HighWatermark
			}
			if *p.HighWatermark < start[p.Partition]+20 {
				err = fmt.Errorf("partition %d went from %d to %d", p.Partition, start[p.Partition], *p.HighWatermark)
			}
		}
		return err
	})
}

// The node that dies leads a partition and coordinates the group, with records in flight.
func TestSurvivesAKilledNode(t *testing.T) {
	t.Parallel()
	forEachClient(t, func(t *testing.T, d driver) {
		d.createTopic()
		consumer := d.spawn(d.cmd("consume", group))
		cmd := d.cmd("produce", "none", "all")
		input, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		producer := d.spawn(cmd)
		stopFeeding := feed(t, input)
		defer stopFeeding()
		d.waitProgress(producer)

		victim := d.waitShared(1)
		testcluster.Eventually(t, "the coordinator to lead a partition", func() error {
			if !slices.ContainsFunc(d.cluster.Describe(topic).Partitions, func(p admin.PartitionStatus) bool { return p.Leader == victim.ID }) {
				return fmt.Errorf("node %d leads none", victim.ID)
			}
			return nil
		})
		victim.Kill()
		d.waitProgress(producer)

		last := stopFeeding()
		acknowledged := d.finish(producer)
		// With its default retries a client may give some records up, but only during the failover.
		if absent := missing(acknowledged, []string{record("steady", 0), last}); len(absent) > 0 {
			t.Fatalf("%.12q were not acknowledged", absent)
		}
		d.waitRead(acknowledged, consumer)
		t.Logf("%d records acknowledged, %d read", len(acknowledged), len(d.stop(consumer)))
	})
}
