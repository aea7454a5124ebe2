package monitor

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/consumer"
	"highwater/internal/admin"
	"highwater/internal/cluster"
	"highwater/internal/notify"
	"highwater/internal/settings"
	"highwater/internal/types"
)

const (
	callPoll remote[poll, answer]   = "monitor.poll"
	callPart remote[question, part] = "monitor.part"
)

// Health shows at most so many cleared alerts, of at most this age.
const (
	shownCleared    = 10
	shownClearedAge = time.Hour
)

// Monitor is one node's part in watching the cluster. It is safe for concurrent use.
type Monitor struct {
	cluster  *cluster.Cluster
	groups   *consumer.Coordinator
	settings settings.Monitor
	logger   hclog.Logger

	sampler *sampler
	keeper  *keeper
	webhook *webhook
	cache   cache
	census  census // for the goroutine of Run
}

// New returns a node's monitor. It answers other nodes at once, and watches during Run. The
// clientFlags complete the commands that it sends to the webhook.
func New(member *cluster.Cluster, groups *consumer.Coordinator, s settings.Node, clientFlags []string, logger hclog.Logger) *Monitor {
	m := &Monitor{
		cluster: member, groups: groups, settings: s.Monitor, logger: logger,
		sampler: newSampler(member, s), census: census{settings: s},
		cache: cache{life: s.Monitor.Interval / 2, views: map[viewKey]*cached{}},
	}
	m.keeper = newKeeper(host{member, m}, s, logger)
	m.webhook = newWebhook(m.keeper, member.ID())
	m.webhook.flags = clientFlags
	var saved savedLedger
	if err := member.Dir().ReadAlerts(&saved); err == nil {
		m.keeper.ledger.merge(saved.Entries)
	} else if !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("cannot read the saved alerts; the other nodes have them too", "error", err)
	}
	callPoll.handle(member, m.keeper.serve)
	callPart.handle(member, m.part)
	return m
}

// Run watches until ctx ends. Whatever may wait for a disk or for the webhook has a goroutine of
// its own, so that the alerts go on without it.
func (m *Monitor) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { m.sampler.run(ctx) })
	saving, stopSaving := context.WithCancel(context.WithoutCancel(ctx))
	running.Go(func() { m.save(saving) })
	running.Go(func() {
		defer stopSaving()
		if m.settings.WebhookURL != "" {
			m.webhook.run(ctx)
		}
		<-ctx.Done()
	})

	var moved <-chan struct{}
	for pause := time.Duration(0); notify.Sleep(ctx, pause); pause = notify.UntilTick(m.settings.Interval) {
		if !m.settled(moved) {
			moved = m.cluster.LeadershipChanged()
			m.census.take(time.Now(), m.cluster)
		}
		m.keeper.round(ctx)
	}
}

// settled reports whether the last census found all well, and another would find the same.
func (m *Monitor) settled(moved <-chan struct{}) bool {
	select {
	case <-moved:
		return false
	default:
		return m.census.state == m.cluster.State() && len(m.census.since)+len(m.census.infants)+len(m.down()) == 0
	}
}

type savedLedger struct {
	Entries []entry `json:"alerts"`
}

// save keeps the ledger on disk, until ctx ends and once more then.
func (m *Monitor) save(ctx context.Context) {
	digest := func() (sum uint64) {
		m.keeper.with(func(l *ledger) { sum = l.digest(false) })
		return sum
	}
	saved := digest()
	for ctx.Err() == nil {
		_ = m.keeper.changed.Await(ctx, func() bool { return digest() != saved }) // or ctx has ended
		notify.Sleep(ctx, m.settings.Interval/2)                                  // events come in bursts
		if latest := digest(); latest != saved {
			var all savedLedger
			m.keeper.with(func(l *ledger) { all.Entries = l.beyond(nil) })
			if err := m.cluster.Dir().SaveAlerts(all); err != nil {
				m.logger.Warn("cannot save the alerts", "error", err)
			}
			saved = latest
		}
	}
}

func (m *Monitor) members() (ids []types.NodeID) {
	for _, n := range m.cluster.State().Nodes() {
		ids = append(ids, n.ID)
	}
	return ids
}

func (m *Monitor) down() []types.NodeID {
	return append([]types.NodeID{}, slices.DeleteFunc(m.members(), m.cluster.Up)...)
}

// Health returns the alerts. While no node keeps them it waits for one to take over, but not for long.
func (m *Monitor) Health(ctx context.Context) (admin.Health, error) {
	waiting, cancel := context.WithTimeout(ctx, m.keeper.lease+2*m.settings.Interval)
	defer cancel()
	_ = m.keeper.changed.Await(waiting, func() bool { return m.keeper.current() != types.NoNode }) // or JudgedBy says so
	h := admin.Health{
		ClusterID: m.cluster.ID(), AnsweredBy: m.cluster.Self(), JudgedBy: m.keeper.current(),
		Nodes: len(m.members()), Down: m.down(), Cleared: []admin.Alert{},
	}
	m.keeper.with(func(l *ledger) {
		h.Alerts = l.firing()
		for _, e := range l.at(cleared) {
			if len(h.Cleared) < shownCleared && time.Since(e.ClearedAt) < shownClearedAge {
				h.Cleared = append(h.Cleared, e.Alert)
			}
		}
	})
	return h, ctx.Err()
}

// Local returns what this node holds.
func (m *Monitor) Local() Snapshot {
	s := Snapshot{
		Disk: m.sampler.disk(), Replicas: m.sampler.held(withFollowers, func(cluster.Holding) bool { return true }),
		Keeper:  m.keeper.keeping(),
		Webhook: WebhookCounts{m.webhook.delivered.Load(), m.webhook.failed.Load(), m.webhook.dropped.Load()},
	}
	m.keeper.with(func(l *ledger) { s.Alerts, s.Webhook.Dropped = l.firing(), s.Webhook.Dropped+l.dropped })
	return s
}

// host is a running node, as its keeper needs it.
type host struct {
	*cluster.Cluster
	m *Monitor
}

func (h host) members() []types.NodeID { return h.m.members() }

func (h host) poll(ctx context.Context, node types.NodeID, p poll) (answer, error) {
	return callPoll.ask(ctx, h.Cluster, node, p)
}

func (h host) verdicts(firing []admin.Alert) report { return h.m.sampler.report(firing) }

func (h host) census(firing []admin.Alert) report {
	return h.m.census.verdicts.report(firing, h.m.census.judged)
}
