package main

import (
	"cmp"
	"context"
	"math/bits"
	"time"

	"golang.org/x/sync/errgroup"

	"highwater/internal/bench/system"
	"highwater/internal/clientcmd/bench"
	"highwater/internal/notify"
)

const (
	// The intervals are that of Prometheus's sample configuration, for each node, and that of the console's pages.
	scrapeInterval = 15 * time.Second
	pageInterval   = time.Second
)

// spells is a load that is run again and again, polled every other time.
type spells struct {
	count int // a power of two
	// partitions is how many of the topic's are written to, or 0 for all.
	partitions int
	load       func(*trial) (bench.Load, bench.Plan)
}

// polled orders the spells so that neither kind gains by a machine that gets faster or slower.
func polled(spell int) bool { return bits.OnesCount(uint(spell))%2 == 1 }

// busy keeps both cores working for long enough that each node is scraped once. Bulk writes would
// fill the run's share of the disk before the second scrape is due.
var busy = spells{count: 32, partitions: 100, load: func(t *trial) (bench.Load, bench.Plan) {
	return bench.Load{RecordSize: kib, Writers: 64}, bench.Plan{Duration: scaled(t, scrapeInterval/16)}
}}

// swamped offers every partition far more than the nodes can take.
var swamped = spells{count: 4, load: func(t *trial) (bench.Load, bench.Plan) {
	load, plan := bulkLoad(kib), bench.Plan{Records: scaled(t, int64(64*mib/kib))}
	load.Window = min(load.Window, plan.Records*kib/2+kib)
	return load, plan
}}

// observed scrapes every node and keeps the topic's page open, first with idle partitions, and then
// in every other spell of a load. A group has an offset in each partition.
func observed(partitions int, s spells) func(*trial) error {
	return func(t *trial) error {
		n, h := scaled(t, partitions), t.highwater()
		if _, _, err := t.prepare(n, promptLoad); err != nil {
			return err
		}
		t.disconnect()
		if err := cmp.Or(h.Commit(t.ctx, n), t.sleep(quiet)); err != nil {
			return err
		}
		scrapes := &poller{interval: scaled(t, scrapeInterval/system.Replicas), ask: h.Scrape}
		pages := &poller{interval: scaled(t, pageInterval), ask: func(ctx context.Context, _ int) error { return h.TopicPage(ctx, 0) }}
		polling := func(work func() error) error {
			return scrapes.during(t.ctx, func() error { return pages.during(t.ctx, work) })
		}
		if err := t.watch(func() (int64, error) { return 0, polling(func() error { return t.sleep(scrapeInterval) }) }); err != nil {
			return err
		}
		t.figures[idleScrape], t.figures[idlePage] = scrapes.longestMillis(), pages.longestMillis()

		load, plan := s.load(t)
		p, err := t.connect(h.First(min(n, cmp.Or(s.partitions, n))), load)
		if err != nil {
			return err
		}
		if _, err := p.Run(t.ctx, plan); err != nil { // wakes the partitions
			return err
		}
		scrapes.due, pages.due = 0, 0 // so that a short run has too many polls rather than too few
		mb, took := map[bool]float64{}, map[bool]float64{}
		for i := range s.count {
			spell := func() error {
				produced, err := p.Run(t.ctx, plan)
				mb[polled(i)] += float64(produced.Bytes) / 1e6
				took[polled(i)] += produced.Seconds
				return err
			}
			if polled(i) {
				err = polling(spell)
			} else {
				err = spell()
			}
			if err != nil {
				return err
			}
		}
		t.figures[mbPerSecond], t.figures[mbUnpolled] = mb[true]/took[true], mb[false]/took[false]
		t.figures[longestScrape], t.figures[longestPage] = scrapes.longestMillis(), pages.longestMillis()
		return t.verify(p)
	}
}

// poller asks at an interval, by a clock that runs only while it is told to.
type poller struct {
	interval time.Duration
	// ask is given the nodes in turn.
	ask func(ctx context.Context, node int) error

	due     time.Duration
	asked   int
	longest time.Duration
}

func (p *poller) longestMillis() float64 { return p.longest.Seconds() * 1000 }

// during polls until work is done, and then waits for the answer that is outstanding.
func (p *poller) during(ctx context.Context, work func() error) error {
	working, done := context.WithCancel(ctx)
	next := time.Now().Add(p.due)
	var polling errgroup.Group
	polling.Go(func() error {
		for time.Until(next) <= 0 || notify.Sleep(working, time.Until(next)) {
			start := time.Now()
			if err := p.ask(ctx, p.asked%system.Replicas); err != nil {
				return err
			}
			p.asked, p.longest, next = p.asked+1, max(p.longest, time.Since(start)), start.Add(p.interval)
			if working.Err() != nil {
				break
			}
		}
		return nil
	})
	err := work()
	ended := time.Now()
	done()
	err = cmp.Or(err, polling.Wait())
	p.due = next.Sub(ended)
	return err
}
