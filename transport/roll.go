package transport

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/diskspace"
	"highwater/internal/types"
	"highwater/internal/wire"
)

// rollLife is how long a roll is repeated before it is called afresh, though no endpoint has said
// that it changed. That is how reluctance gets known, and it bounds the cost of any lost news.
const rollLife = 2 * time.Second

// roll is one call of all the groups that a node leads on a peer, with a beat for each. While no
// endpoint on either node changes, a message with only its id repeats it, and its answers. So an
// idle group costs nothing: its leader and its follower each keep a pointer to the last roll that
// it was part of, and read there when they last heard of each other.
type roll struct {
	id      uint64 // one more than that of the last, if that was answered
	changes uint64 // Mesh.changes before the endpoints were looked at
	called  time.Time
	renewed atomic.Pointer[time.Time]
}

func newRoll(id, changes uint64) *roll {
	r := &roll{id: id, changes: changes, called: time.Now()}
	r.renew(r.called)
	return r
}

func (r *roll) renew(at time.Time) { r.renewed.Store(&at) }

// latest returns when the roll last held, or a time that is later. The roll may be nil.
func (r *roll) latest(other time.Time) time.Time {
	if r == nil {
		return other
	}
	return later(*r.renewed.Load(), other)
}

// Changed must be called after the instance's role, term or members have changed, and when it
// stalls or goes on. It does not block.
func (e *Endpoint) Changed() {
	e.mesh.changes.Add(1)
	e.changed.Notify()
	e.stirred.Notify()
}

func (p *peer) rollLoop(ctx context.Context) {
	tick := time.NewTicker(p.mesh.beatInterval)
	defer tick.Stop()
	for last := (*roll)(nil); ; last = p.callRoll(ctx, last) {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// callRoll repeats the last roll if it still holds, and otherwise calls a new one. It returns the
// roll to repeat next, or nil. Any answer also shows that the peer is up, and how much room it has.
func (p *peer) callRoll(ctx context.Context, last *roll) *roll {
	changes := p.mesh.changes.Load()
	if last != nil && last.changes == changes && time.Since(last.called) < rollLife {
		answer, err := p.sendRoll(ctx, rollCall{id: last.id, repeat: true})
		if err != nil {
			return nil
		}
		if answer.holds {
			last.renew(time.Now())
			return last
		}
	}
	if !p.links[laneControl].connected() {
		return nil
	}
	r := newRoll(rand.Uint64(), changes)
	if last != nil {
		r.id = last.id + 1
	}
	leaders, beats := p.led()
	answer, err := p.sendRoll(ctx, rollCall{id: r.id, beats: beats})
	if err != nil {
		return nil
	}
	r.renew(time.Now())
	for i, pulse := range answer.pulses {
		if b := beats[i]; pulse.instance != 0 {
			follower := types.Member{Node: p.id, Incarnation: b.to.incarnation, Generation: b.to.generation}
			leaders[i].notePulse(follower, b.term, pulse, r.called, r)
		}
	}
	return r
}

// led returns a beat for each of the peer's replicas that an instance here leads, and that instance.
// One whose disk hangs is left out, so that its followers elect another.
func (p *peer) led() (leaders []*Endpoint, beats []beat) {
	for _, e := range p.mesh.allEndpoints() {
		term, leading := e.leading()
		if !leading || e.host.Stalled() {
			continue
		}
		voters, learners := e.host.Members()
		for _, members := range [...][]types.Member{voters, learners} {
			for _, m := range members {
				if m.Node == p.id {
					leaders, beats = append(leaders, e), append(beats, beat{route{e.group, lifeOf(e.self), lifeOf(m)}, term})
				}
			}
		}
	}
	return leaders, beats
}

// leading returns the instance's term, and whether it leads in it.
func (e *Endpoint) leading() (types.Term, bool) {
	term := e.host.Term() // Raft leaves the leader's state before it raises its term
	return term, e.host.Role() == raft.Leader && e.host.Term() == term
}

func (p *peer) sendRoll(ctx context.Context, call rollCall) (rollAnswer, error) {
	reply, err := p.links[laneControl].request(ctx, p.mesh.sessionTimeout, kindRoll, call.encode())
	if err != nil {
		return rollAnswer{}, err
	}
	answer, err := decodeRollAnswer(reply, len(call.beats))
	if err == nil {
		p.disk.Store(uint32(answer.disk))
	}
	return answer, err
}

func (m *Mesh) serveRoll(from types.NodeID, body []byte) ([]byte, error) {
	call, err := decodeRollCall(body)
	if err != nil {
		return nil, err
	}
	answer := rollAnswer{disk: m.disk.Level()}
	if !call.repeat {
		r := newRoll(call.id, m.changes.Load())
		m.rolls.Store(from, r)
		answer.pulses = m.receiveBeats(from, call.beats, r)
	} else if last, ok := m.rolls.Load(from); ok && last.(*roll).id == call.id {
		r := last.(*roll)
		r.renew(time.Now())
		answer.holds = r.changes == m.changes.Load()
	}
	return answer.encode(), nil
}

type rollCall struct {
	id     uint64
	repeat bool
	beats  []beat // none in a repeat
}

func (c rollCall) encode() []byte {
	var w wire.Writer
	w.Uint(c.id)
	w.Bool(c.repeat)
	writeBeats(&w, c.beats)
	return w.Encoded()
}

func decodeRollCall(body []byte) (rollCall, error) {
	r := wire.NewReader(body)
	c := rollCall{r.Uint(), r.Bool(), readBeats(r)}
	return c, r.Finish()
}

type rollAnswer struct {
	disk   diskspace.Level
	holds  bool // for a repeat: every pulse would be as before
	pulses []pulse
}

func (a rollAnswer) encode() []byte {
	var w wire.Writer
	w.Byte(byte(a.disk))
	w.Bool(a.holds)
	writePulses(&w, a.pulses)
	return w.Encoded()
}

func decodeRollAnswer(body []byte, beats int) (rollAnswer, error) {
	r := wire.NewReader(body)
	a := rollAnswer{diskspace.Level(r.Byte()), r.Bool(), readPulses(r, beats)}
	return a, r.Finish()
}
