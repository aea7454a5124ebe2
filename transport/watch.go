package transport

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/notify"
	"highwater/internal/types"
)

// leadership is what an instance has heard of the last leader that it knew.
type leadership struct {
	types.Member
	term  types.Term // zero if there was none
	heard time.Time
	roll  *roll
}

// season is a stretch of time in which an instance has kept its term, and has led or has not.
type season struct {
	term    types.Term
	leading bool
	// barren counts the terms before it that had no leader, as far as the instance knows.
	barren int
	// due is when the instance gives up, unless it has heard of a majority or of a leader by then.
	due time.Time
}

// watch stands in for the timers of every Raft instance on the node. It deposes leaders that a
// majority no longer answers, and starts campaigns where no leader is heard. Nothing but progress
// depends on when it does so.
func (m *Mesh) watch(ctx context.Context) {
	var last round
	for {
		now := time.Now()
		next := m.review(&last, now)
		// Many that are due moments apart share a round, and rounds take a small share of a core.
		next = later(next, time.Now().Add(min(max(m.stagger(), 50*time.Since(now)), m.electionTimeout/2)))
		select {
		case <-time.After(time.Until(next)):
			runtime.Gosched() // a timer lets its goroutine jump the queue in which messages wait
		case <-m.bereaved:
			last = round{}
		case <-ctx.Done():
			return
		}
		late := time.Since(next)
		m.allowForLag(late, time.Since(now))
		// If it was this process that stood still, the peers get a chance to be heard first.
		if late > m.electionTimeout && !notify.Sleep(ctx, 2*m.beatInterval) {
			return
		}
	}
}

// round is what the watch remembers, so that it can leave out the instances that rolls vouch for.
type round struct {
	changes  uint64
	rolls    []*roll     // that were being repeated
	restless []*Endpoint // the others
}

// review is one round of the watch, and returns when the next is due. It looks at every instance only if
// one has changed since the last, or a roll has begun or ended.
func (m *Mesh) review(last *round, now time.Time) (next time.Time) {
	this := round{changes: m.changes.Load(), rolls: m.freshRolls(now)}
	next = now.Add(m.electionTimeout)
	if this.changes != last.changes {
		next = now.Add(m.electionTimeout / 2) // more may follow, and only a round notices them
	}
	endpoints := last.restless
	if this.changes != last.changes || !slices.Equal(this.rolls, last.rolls) {
		endpoints = m.allEndpoints()
	}
	wakeBy := func(due time.Time) {
		if due.After(now) && due.Before(next) {
			next = due
		}
	}
	for _, r := range this.rolls {
		wakeBy(r.latest(time.Time{}).Add(m.patience()))
	}
	for _, e := range endpoints {
		if due, vouched := e.review(now, this.rolls); !vouched || !due.After(now) {
			this.restless = append(this.restless, e)
			wakeBy(due)
		}
	}
	*last = this
	return next
}

// freshRolls returns the rolls, to and from each peer in turn, that have held of late.
func (m *Mesh) freshRolls(now time.Time) (rolls []*roll) {
	for _, node := range slices.Sorted(slices.Values(m.Peers())) {
		if p, err := m.peer(node); err == nil {
			rolls = append(rolls, p.roll.Load(), m.rollFrom(node))
		}
	}
	return slices.DeleteFunc(rolls, func(r *roll) bool { return now.Sub(r.latest(time.Time{})) > m.electionTimeout/2 })
}

// allowForLag is told how late a timer has woken its goroutine. On a node that is short of CPU each
// message waits that long several times over, and taking that for silence would start elections
// that make it worse. The allowance runs out within a few election timeouts.
func (m *Mesh) allowForLag(late, elapsed time.Duration) {
	const hops = 8
	m.allowance.Store(int64(max(0, min(hops*late, 3*m.electionTimeout), time.Duration(m.allowance.Load())-elapsed/2)))
}

// patience returns how long a leader or a majority may be silent.
func (m *Mesh) patience() time.Duration { return m.electionTimeout + time.Duration(m.allowance.Load()) }

// review acts if the instance has waited long enough, and returns until when it may still wait.
// If it is vouched for, that time moves on for as long as the given rolls hold.
func (e *Endpoint) review(now time.Time, rolls []*roll) (due time.Time, vouched bool) {
	term, leading := e.leading()
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.begun {
		return time.Time{}, false
	}
	if s := e.season; s.term != term || s.leading != leading {
		e.beginSeason(term, leading, now)
	}
	if leading {
		heard, vouched := e.majorityHeard(term, now, rolls)
		if due = later(e.season.due, heard.Add(e.mesh.patience())); !now.Before(due) {
			e.offer(leaderless(term))
		}
		return due, vouched
	}
	due = e.season.due
	if e.leader.term >= term && e.leader.term > 0 {
		due = e.leaderExpiry()
		vouched = now.Before(due) && slices.Contains(rolls, e.leader.roll)
	}
	if due = later(due, e.restUntil); !now.Before(due) {
		e.startCampaign(term, true)
	}
	return due, vouched
}

const (
	// maxDoublings is how often failed elections double an instance's patience. The first does not.
	maxDoublings = 2
	// longestSeason is how many times its patience an instance waits at most, as chance adds as much again.
	longestSeason = 2 << maxDoublings
)

// beginSeason needs e.mu held. Those who wait for a leader differ by chance, as they do in Raft, and
// wait longer after elections that have failed: on a busy disk each may just have needed more time.
func (e *Endpoint) beginSeason(term types.Term, leading bool, now time.Time) {
	patience, barren := e.mesh.patience(), 0
	if !leading {
		if last := e.season; !last.leading && e.leader.term < last.term {
			barren = min(last.barren, maxDoublings) + 1
		}
		patience <<= max(0, barren-1)
		patience += rand.N(patience)
	}
	e.season = season{term, leading, barren, now.Add(patience)}
	if e.campaign != nil && e.campaign.term != term {
		e.campaign.cancel()
	}
}

// majorityHeard returns the latest time as of which a majority has answered the leader of a term,
// and whether a majority answers in the given rolls. The caller holds e.mu.
func (e *Endpoint) majorityHeard(term types.Term, now time.Time, rolls []*roll) (_ time.Time, vouched bool) {
	voters, _ := e.host.Members()
	heard, inRolls := make([]time.Time, 0, 8), 0
	for _, m := range voters {
		if m == e.self {
			heard, inRolls = append(heard, now), inRolls+1
		} else if f := e.followers[m]; f != nil && e.term == term {
			heard = append(heard, f.lastAnswer())
			if slices.Contains(rolls, f.roll) {
				inRolls++
			}
		}
	}
	if majority := len(voters)/2 + 1; len(heard) >= majority {
		slices.SortFunc(heard, time.Time.Compare)
		return heard[len(heard)-majority], inRolls >= majority
	}
	return time.Time{}, false
}

// leaderExpiry returns when the last leader counts as lost: after a silence, or as soon as its node
// is known to have no process. The caller holds e.mu.
func (e *Endpoint) leaderExpiry() time.Time {
	heard := e.leader.roll.latest(e.leader.heard)
	if p, err := e.mesh.peer(e.leader.Node); err == nil {
		if gone := p.gone.Load(); gone != nil && gone.After(heard) {
			return heard
		}
	}
	return heard.Add(e.mesh.patience())
}

// liveLeader returns the leader that the instance still hears, if it does. The caller holds e.mu.
func (e *Endpoint) liveLeader() (types.Member, bool) {
	return e.leader.Member, e.leader.term > 0 && e.leader.term >= e.host.Term() && time.Now().Before(e.leaderExpiry())
}

// noteLeader records a message from the leader of a term, which may be part of a roll.
func (e *Endpoint) noteLeader(leader types.Member, term types.Term, in *roll) {
	now := time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	if term < e.host.Term() || term < e.leader.term {
		return
	}
	if in == nil && term == e.leader.term {
		in = e.leader.roll
	}
	e.leader, e.restUntil = leadership{leader, term, now, in}, time.Time{}
	if e.campaign != nil {
		e.campaign.cancel()
	}
}

// noteRefusal says that nothing listens at the peer's address. With its own connection gone too,
// which a firewall on the way there would not explain, its process has ended.
func (p *peer) noteRefusal(dialled time.Time, news bool) {
	m := p.mesh
	m.mu.RLock()
	heard := m.inbound[inboundKey{p.id, laneControl}] != nil
	m.mu.RUnlock()
	if heard {
		return
	}
	if p.gone.Store(&dialled); news {
		notify.Poke(m.bereaved)
	}
}

// leaderless is a heartbeat of a term that names no leader. Raft then raises its term to that one,
// stops leading, and forgets who leads. If its term is higher already, it does nothing. Raft may do
// any of these at any time, so no moment is unsafe for it.
func leaderless(term types.Term) *raft.AppendEntriesRequest {
	return &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}, Term: uint64(term)}
}

// offer gives Raft a message unless another is waiting for it, and does not wait for the answer.
func (e *Endpoint) offer(request any) {
	select {
	case e.inbox <- raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)}:
	default:
	}
}
