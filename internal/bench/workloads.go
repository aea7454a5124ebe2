package main

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"highwater/internal/bench/system"
	"highwater/internal/clientcmd/bench"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	// runBytes bounds the values of a run, so that three replicas stay under 2 GB with their framing.
	runBytes = 512 * mib
	runTime  = 3 * time.Second
	// window is the default buffer.memory of Kafka's own producer.
	window = 32 * mib

	relayRow = "latency"
)

// bulkLoad has the linger.ms that Kafka 4's producer has by default. JetStream's client has no such wait.
func bulkLoad(recordSize int) bench.Load {
	return bench.Load{RecordSize: recordSize, Writers: 1, Window: window, Delivery: bench.Delivery{Linger: 5 * time.Millisecond}}
}

// promptLoad sends each record at once, without waiting for earlier ones.
var promptLoad = bench.Load{RecordSize: kib, Writers: 1, Window: window}

// plan ends at runTime, or when the run has its share of the disk.
func (t *trial) plan(recordSize int) bench.Plan {
	bytes := int64(runBytes)
	if t.system == jetStream || t.system == jetStreamFsync {
		bytes /= 2 // a record is in the Raft log and in the stream
	}
	const framing = 24
	return bench.Plan{Records: scaled(t, bytes/int64(recordSize+framing)), Duration: scaled(t, runTime)}
}

func bulk(recordSize, partitions int) func(*trial) error {
	return flatOut(bulkLoad(recordSize), partitions)
}

func transactions(partitions int) func(*trial) error {
	load := bulkLoad(kib)
	load.CommitEvery = 100 * time.Millisecond
	return flatOut(load, partitions)
}

func flatOut(load bench.Load, partitions int) func(*trial) error {
	return func(t *trial) error {
		load := load
		load.Window = min(load.Window, scaled(t, int64(runBytes))/8)
		_, p, err := t.prepare(partitions, load)
		if err != nil {
			return err
		}
		return t.produce(p, t.plan(load.RecordSize))
	}
}

// diskRate is the limit: as many writers as there are replicas, which only append and fdatasync.
func diskRate(t *trial) error {
	const piece = 4 * mib
	appends, err := system.Append(t.ctx, t.dir, system.Replicas, scaled(t, runBytes/piece), piece)
	t.figures[mbPerSecond] = float64(appends.Bytes) / 1e6 / appends.Took.Seconds()
	return err
}

func waiting(writers, partitions int) func(*trial) error {
	return func(t *trial) error {
		_, p, err := t.prepare(partitions, bench.Load{RecordSize: kib, Writers: writers})
		if err != nil {
			return err
		}
		plan := t.plan(kib)
		if writers == 1 {
			plan.Duration /= 2 // a median needs few samples
		}
		return t.produce(p, plan)
	}
}

// diskLatency is one writer's append of a record, with its fdatasync.
func diskLatency(t *trial) error {
	appends, err := system.Append(t.ctx, t.dir, 1, scaled(t, 1000), kib)
	t.noteLatency(appends.Latency)
	t.figures[allowance] = 2*appends.Latency.P50 + 0.3
	return err
}

func relay(t *trial) error {
	if t.peak == 0 {
		return fmt.Errorf("its rate comes from %s, which failed; give --rate", peakRow)
	}
	topic, err := t.cluster.Create(t.ctx, 1)
	if err != nil {
		return err
	}
	p, err := t.connect(topic, promptLoad)
	if err != nil {
		return err
	}
	plan := t.plan(kib)
	plan.Rate = t.peak / 2
	t.figures[offered] = plan.Rate
	return t.watch(func() (int64, error) {
		produced, check, err := p.Relay(t.ctx, 100, plan)
		t.noteRate(produced.Throughput)
		t.noteLatency(produced.Delivered)
		t.figures[sentLate] = produced.Late.P99
		return produced.Bytes, cmp.Or(err, check.Err())
	})
}

// readFromStart reads a partition again and again, while a producer adds to it at a fixed rate. The
// log is far larger than a node's own cache, but lies in the kernel's.
func readFromStart(t *trial) error {
	topic, filler, err := t.prepare(1, bulkLoad(kib))
	if err != nil {
		return err
	}
	if err := filler.Send(t.ctx, scaled(t, int64(runBytes*3/4/kib))); err != nil {
		return err
	}
	// Else a system that does not fsync would write it all out during the measurement.
	if err := system.Flush(t.dir); err != nil {
		return err
	}
	p, err := t.connect(topic, promptLoad)
	if err != nil {
		return err
	}
	if err := p.Send(t.ctx, 100); err != nil {
		return err
	}
	plan := bench.Plan{Rate: 2000, Duration: scaled(t, runTime)}
	before, err := p.Run(t.ctx, plan)
	if err != nil {
		return err
	}
	t.figures[p99Alone] = before.Acknowledged.P99
	err = t.watch(func() (int64, error) {
		var producing errgroup.Group
		producing.Go(func() error {
			meanwhile, err := p.Run(t.ctx, plan)
			t.figures[p99Reading] = meanwhile.Acknowledged.P99
			return err
		})
		bytes, took, err := readRepeatedly(t, topic, plan.Duration)
		err = cmp.Or(producing.Wait(), err)
		t.figures[mbPerSecond] = float64(bytes) / 1e6 / took
		return bytes, err
	})
	if err != nil {
		return err
	}
	if err := t.verify(filler); err != nil {
		return err
	}
	return t.verify(p)
}

func readRepeatedly(t *trial, topic bench.Topic, d time.Duration) (bytes int64, seconds float64, err error) {
	for start := time.Now(); err == nil && (bytes == 0 || time.Since(start) < d); {
		var read bench.Throughput
		read, err = bench.Consume(t.ctx, topic, system.Patience)
		bytes, seconds = bytes+read.Bytes, seconds+read.Seconds
	}
	return bytes, seconds, err
}

// quiet is how long partitions are left alone before they count as idle.
const quiet = 5 * time.Second

// idle has written to each partition once. No client is connected while it is measured.
func idle(partitions int) func(*trial) error {
	return func(t *trial) error {
		start := time.Now()
		_, p, err := t.prepare(scaled(t, partitions), promptLoad)
		if err != nil {
			return err
		}
		t.figures[creating] = time.Since(start).Seconds()
		if err := t.verify(p); err != nil {
			return err
		}
		t.disconnect()
		if err := t.sleep(quiet); err != nil {
			return err
		}
		return t.watch(func() (int64, error) { return 0, t.sleep(quiet) })
	}
}

// kill times how long it takes from the signal until every partition has acknowledged a new record.
// They are idle before, as those are the ones that could miss their leader's death.
func kill(partitions int) func(*trial) error {
	return func(t *trial) error {
		n := max(scaled(t, partitions), min(partitions, 10))
		_, p, err := t.prepare(n, promptLoad)
		if err != nil {
			return err
		}
		start := time.Now()
		if err := p.Send(t.ctx, int64(n)); err != nil {
			return err
		}
		t.figures[undisturbed] = time.Since(start).Seconds()
		if err := t.sleep(quiet); err != nil {
			return err
		}
		start = time.Now()
		if err := t.highwater().Signal(t.victim(), syscall.SIGKILL); err != nil {
			return err
		}
		if err := p.Send(t.ctx, int64(n)); err != nil {
			return err
		}
		t.figures[seconds] = time.Since(start).Seconds()
		return t.verify(p)
	}
}

// terminate stops a node a third of the way into a run at a fixed rate.
func terminate(t *trial) error {
	_, p, err := t.prepare(12, promptLoad)
	if err != nil {
		return err
	}
	var stopping errgroup.Group
	stopped := make(chan struct{})
	stopping.Go(func() error {
		defer close(stopped)
		return cmp.Or(t.sleep(runTime/3), t.highwater().Signal(t.victim(), syscall.SIGTERM))
	})
	// A node that is slow to leave must not outlast the writes, so they go on until it has gone.
	var worst bench.Latency
	for gone := false; !gone && err == nil; {
		var produced bench.Produced
		produced, err = p.Run(t.ctx, bench.Plan{Rate: 1000, Duration: scaled(t, runTime)})
		if produced.Acknowledged.Max >= worst.Max {
			worst = produced.Acknowledged
		}
		select {
		case <-stopped:
			gone = true
		default:
		}
	}
	t.noteLatency(worst)
	if err := cmp.Or(stopping.Wait(), err); err != nil {
		return err
	}
	return t.verify(p)
}

// startUp times a new cluster, and then a node that was killed with a log to recover.
func startUp(t *trial) error {
	t.figures[forming] = t.started.Seconds()
	_, p, err := t.prepare(12, bulkLoad(kib))
	if err != nil {
		return err
	}
	if err := p.Send(t.ctx, scaled(t, int64(runBytes/2/kib))); err != nil {
		return err
	}
	if err := t.highwater().Signal(t.victim(), syscall.SIGKILL); err != nil {
		return err
	}
	start := time.Now()
	if err := t.highwater().Restart(t.ctx, t.victim()); err != nil {
		return err
	}
	t.figures[restarting] = time.Since(start).Seconds()
	return t.verify(p)
}

// overload has writers that wait for nothing but their sockets. It ends when the topic holds all
// their records, so the rate is the one to which they were slowed.
func overload(t *trial) error {
	load := bulkLoad(kib)
	load.Acks, load.Writers, load.Window = bench.AcksNone, 32, scaled(t, int64(128*mib))
	_, p, err := t.prepare(12, load)
	if err != nil {
		return err
	}
	records := t.plan(kib).Records
	err = t.watch(func() (int64, error) {
		if err := p.Send(t.ctx, records); err != nil {
			return 0, err
		}
		return records * kib, p.Settle(t.ctx)
	})
	if err != nil {
		return err
	}
	t.figures[mbPerSecond] = float64(records*kib) / 1e6 / t.figures[seconds]
	return t.verify(p)
}

func manyRecords(n int) func(*trial) error {
	return func(t *trial) error {
		_, p, err := t.prepare(1, bulkLoad(kib))
		if err != nil {
			return err
		}
		return t.produce(p, bench.Plan{Records: int64(scaled(t, n))})
	}
}

// manyPartitions has one window for all partitions, so more of them also means smaller batches.
func manyPartitions(n int) func(*trial) error { return filled(n, window) }

// manyAlike gives each partition the share of the window that manyPartitions gives each of 300.
func manyAlike(n int) func(*trial) error { return filled(n, int64(n)*window/300) }

func filled(n int, inFlight int64) func(*trial) error {
	return func(t *trial) error {
		var p *bench.Producer
		load := bulkLoad(kib)
		load.Window = inFlight
		records := int64(n) * scaled(t, int64(mib/kib))
		err := t.watch(func() (_ int64, err error) {
			if _, p, err = t.prepare(n, load); err != nil {
				return 0, err
			}
			return records * kib, p.Send(t.ctx, records)
		})
		if err != nil {
			return err
		}
		return t.verify(p)
	}
}

func manyWriters(n int) func(*trial) error {
	return func(t *trial) error {
		_, p, err := t.prepare(system.Replicas, bench.Load{RecordSize: kib, Writers: n})
		if err != nil {
			return err
		}
		return t.produce(p, bench.Plan{Records: int64(n * scaled(t, 100))})
	}
}
