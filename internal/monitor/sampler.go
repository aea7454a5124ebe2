package monitor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"highwater/fsm"
	"highwater/fsm/metadata"
	"highwater/internal/admin"
	"highwater/internal/cluster"
	"highwater/internal/notify"
	"highwater/internal/settings"
	"highwater/internal/types"
	"highwater/partition"
)

const (
	// The pause between two sweeps grows with the replicas, so that idle ones cost next to nothing.
	pausePerReplica = 2 * time.Millisecond
	// settleIntervals gives limits.settle, and bounds that pause.
	settleIntervals = 10
	// readShare bounds the time that a sweep spends reading logs, as a share of the pause.
	readShare = 20
)

// sampler looks at this node's replicas again and again, and judges them.
type sampler struct {
	cluster  *cluster.Cluster
	settings settings.Node
	started  time.Time

	// For the goroutine that sweeps.
	carried   map[string]Rate // records and bytes by topic, since the histories last grew
	carriedAt time.Time

	mu       sync.RWMutex // guards the fields below, which only the sweeping goroutine changes
	replicas map[types.RaftGroup]*sampled
	last     *sweep
	total    series[Rate]
	rates    histories[Rate] // by topic
	lags     histories[Lag]  // by group
}

// sampled is what the sampler remembers of one replica.
type sampled struct {
	// For the goroutine that sweeps.
	replica *partition.Replica
	gauge   partition.Gauge
	calm    bool
	seen    *sweep

	mu    sync.Mutex // guards the fields below; the sweeping goroutine reads track without it
	track track
	rate  Rate
	// ends remembers where followers' logs end, which for one that is far behind takes a read.
	ends map[types.NodeID]followerEnd
}

// sweep is the outcome of one look at every replica. It does not change once it is published.
type sweep struct {
	at       time.Time
	pause    time.Duration
	state    *metadata.State
	verdicts verdicts
	led      []types.RaftGroup
	lags     map[string]Lag // by group
	// reading is how much longer it may spend on the disk.
	reading time.Duration
}

func newSampler(c *cluster.Cluster, s settings.Node) *sampler {
	return &sampler{
		cluster: c, settings: s, started: time.Now(), carried: map[string]Rate{}, carriedAt: time.Now(),
		replicas: map[types.RaftGroup]*sampled{}, rates: histories[Rate]{}, lags: histories[Lag]{},
	}
}

func (s *sampler) step() time.Duration { return stepIntervals * s.settings.Monitor.Interval }

func (s *sampler) run(ctx context.Context) {
	for pause := time.Duration(0); notify.Sleep(ctx, pause); {
		pause = s.sweep().pause
	}
}

func (s *sampler) sweep() *sweep {
	interval := s.settings.Monitor.Interval
	w := &sweep{at: time.Now(), state: s.cluster.State(), verdicts: verdicts{}, lags: map[string]Lag{}}
	w.pause = min(max(interval, time.Duration(len(s.replicas))*pausePerReplica), settleIntervals*interval)
	w.reading = w.pause / readShare
	for group, h := range s.cluster.Holdings() {
		r := s.replicas[group]
		if r == nil {
			r = &sampled{}
			s.mu.Lock()
			s.replicas[group] = r
			s.mu.Unlock()
		}
		if r.seen = w; h.Replica != nil {
			s.visit(w, h, r)
		}
	}
	s.judgeNode(w)

	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.replicas, func(_ types.RaftGroup, r *sampled) bool { return r.seen != w })
	s.last = w
	if span := w.at.Sub(s.carriedAt); span >= s.step() {
		var total Rate
		for topic, amounts := range s.carried {
			s.carried[topic] = amounts.times(1 / span.Seconds())
			total = total.plus(s.carried[topic])
		}
		horizon := w.at.Add(-(historyPoints + 1) * s.step())
		s.total = s.total.add(s.carriedAt, w.at, horizon, total)
		s.rates.add(s.carriedAt, w.at, horizon, s.carried)
		s.lags.add(s.carriedAt, w.at, horizon, w.lags)
		s.carried, s.carriedAt = map[string]Rate{}, w.at
	}
	return w
}

func (s *sampler) visit(w *sweep, h cluster.Holding, r *sampled) {
	g, before, same := h.Replica.Gauge(), r.gauge, h.Replica == r.replica
	if g.Leading {
		w.led = append(w.led, h.Topic.Serial.Group(h.Partition))
	}
	if same && g == before && r.calm {
		r.mu.Lock()
		r.track.at, r.rate = w.at, Rate{}
		r.mu.Unlock()
		return
	}
	l := r.track.look
	if !same || g.Applied != before.Applied {
		l = lookAt(h.Replica)
	}
	// The marks stay those that go with the offsets.
	l.at, l.LogEnd, l.following, l.adrift = w.at, max(g.LogEnd, l.HighWatermark), false, false
	if !g.Leading {
		leadership := s.cluster.Leadership(h.Topic, h.Partition)
		l.following = leadership.Leader != types.NoNode && leadership.Leader != s.cluster.Self()
		if l.adrift = r.track.adrift || !same; l.following && same {
			l.adrift = !slices.Contains(leadership.ISR, s.cluster.Self())
		}
	}
	var rate Rate
	if same && g.Leading && before.Leading && !h.Topic.Internal() {
		amounts := Rate{float64(g.HighWatermark - before.HighWatermark), float64(g.BytesIn - before.BytesIn), float64(g.BytesOut - before.BytesOut)}
		s.carried[h.Topic.Name] = s.carried[h.Topic.Name].plus(amounts)
		rate = amounts.times(1 / w.at.Sub(r.track.at).Seconds())
	}
	lim := limits{h.Replica.Settings().Alerts, max(settleIntervals*s.settings.Monitor.Interval, w.pause)}
	r.mu.Lock()
	r.track.observe(l, lim)
	r.rate = rate
	r.mu.Unlock()

	if g.Leading {
		r.consultLog(w, h.Replica, lim)
		r.track.judgeClients(w.verdicts, h.Topic.Name, h.Partition, lim)
		for group, reader := range r.track.readers {
			w.lags[group] = w.lags[group].plus(r.track.lag(w.at, group, reader.committed, l.Marks))
		}
	}
	// A leader that cannot commit soon steps down, so without one each replica speaks for itself.
	r.track.judgeCommits(w.verdicts, h.Topic.Name, h.Partition, lim)
	r.replica, r.gauge, r.calm = h.Replica, g, r.track.calm()
}

// lookAt reads what a replica's state machine holds.
func lookAt(r *partition.Replica) (l look) {
	r.Peek(func(s *fsm.State) {
		l.Marks = Marks{LogStart: s.LogStart(), LastStable: s.LastStableOffset(), HighWatermark: s.HighWatermark()}
		for group, committed := range s.Offsets() {
			if committed.Offset >= 0 {
				if l.offsets == nil {
					l.offsets = map[string]types.Offset{}
				}
				l.offsets[group] = committed.Offset
			}
		}
		for _, t := range s.OpenTransactions() {
			if l.transactions++; l.transactions == 1 || t.Started < l.oldest.Started {
				l.oldest = t
			}
		}
	})
	return l
}

// consultLog does the reads that the rules ask for, as far as the sweep has time. The others wait
// for a later one, and leave their verdicts unsure, as does a read that fails.
func (r *sampled) consultLog(w *sweep, replica *partition.Replica, lim limits) {
	read := func(do func() (note func(), err error)) {
		if w.reading <= 0 {
			return
		}
		began := time.Now()
		note, err := do()
		if w.reading -= time.Since(began); err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			note()
		}
	}
	t := &r.track
	for _, reader := range t.readers {
		if t.needsProbe(reader, lim) {
			read(func() (func(), error) {
				unread, err := replica.FirstUnread(reader.next(reader.committed, t.LogStart))
				return func() { t.probed(reader, unread) }, err
			})
		}
	}
	if t.needsExpiring(lim) {
		read(func() (func(), error) {
			offset, err := replica.Expiring(lim.RetentionRatio, w.at)
			return func() { t.expiring, t.expiringAt = offset, w.at }, err
		})
	}
}

func (s *sampler) disk() (d Disk) {
	d.FreeBytes, d.TotalBytes = s.cluster.DiskSpace()
	return d
}

func (s *sampler) judgeNode(w *sweep) {
	self := s.cluster.Self()
	w.verdicts.put(atNode(admin.AlertDiskLow, self), judgeDisk(s.disk(), s.settings.Monitor.DiskFreeRatio, s.settings.MinFreeBytes))
	// Damage stays for long enough that the keeper hears of it, however soon it is repaired.
	for group, d := range s.cluster.Damages(max(s.settings.Monitor.DamageLinger, 3*w.pause)) {
		if t := w.state.TopicBySerial(group.Topic()); t != nil {
			w.verdicts.put(atPartition(admin.AlertDamage, t.Name, group.Partition()).onNode(self), judgeDamage(d))
		}
	}
}

// report returns the verdicts of the last sweep, or none if that is long overdue.
func (s *sampler) report(firing []admin.Alert) report {
	s.mu.RLock()
	w := s.last
	s.mu.RUnlock()
	if w == nil || time.Since(w.at) > 3*w.pause+answerTime {
		return report{}
	}
	return w.verdicts.report(firing, func(c check) bool {
		if inCensus(c.Kind) {
			return false
		} else if c.Node != types.NoNode {
			return c.Node == s.cluster.Self()
		}
		t := topicNamed(w.state, c.Topic)
		return t != nil && slices.Contains(w.led, t.Serial.Group(c.Partition))
	})
}
