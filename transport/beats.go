package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"highwater/internal/notify"
	"highwater/internal/types"
	"highwater/internal/wire"
)

// beat tells one replica who leads it, and asks for its term.
type beat struct {
	route
	term types.Term
}

// pulse answers a beat. The receiving node gives it without waiting for the group's Raft loop, so
// one group that is busy with its disk does not hold up the answers of all the others.
type pulse struct {
	instance  uint64 // of the endpoint, and different after each restart; 0 if there is none
	term      types.Term
	reluctant bool // it would rather not lead
}

// beatBatch is beats that somebody waits for, apart from any roll. They leave for a peer together.
type beatBatch struct {
	beats  []beat
	wanted []context.Context // of each beat
	done   chan struct{}     // closed once pulses or err is set
	pulses []pulse
	err    error
}

// beatQueue collects the next batch. A beat only ever joins a batch that has not left yet, so its
// answer is always newer than the moment that it was asked for.
type beatQueue struct {
	begun, urgent chan struct{}

	mu   sync.Mutex // guards next
	next *beatBatch
}

func (q *beatQueue) add(ctx context.Context, b beat) (*beatBatch, int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		q.next = &beatBatch{done: make(chan struct{})}
		notify.Poke(q.begun)
	}
	q.next.beats, q.next.wanted = append(q.next.beats, b), append(q.next.wanted, ctx)
	return q.next, len(q.next.beats) - 1
}

// take returns nil if nobody waits.
func (q *beatQueue) take() *beatBatch {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.next
	q.next = nil
	if batch == nil {
		return nil
	}
	for i, ctx := range batch.wanted {
		if ctx.Err() != nil {
			batch.beats[i] = beat{} // to nobody: a leader that has stopped must not put off an election
		}
	}
	return batch
}

var errNoReplica = errors.New("the node has no such replica running")

// beat sends a beat with the next batch, or at once if it is urgent.
func (p *peer) beat(ctx context.Context, b beat, urgent bool) (pulse, error) {
	if err := ctx.Err(); err != nil {
		return pulse{}, err
	}
	if urgent && !p.links[laneControl].connected() {
		return pulse{}, ErrUnreachable // without waking every group that waits for the peer's return
	}
	batch, i := p.beats.add(ctx, b)
	if urgent {
		notify.Poke(p.beats.urgent)
	}
	select {
	case <-batch.done:
	case <-p.ctx.Done():
		notify.Sleep(ctx, p.mesh.beatInterval) // a batch would take as long, and callers loop
		return pulse{}, ErrUnreachable
	case <-ctx.Done():
		return pulse{}, ctx.Err()
	}
	if batch.err != nil {
		return pulse{}, batch.err
	}
	if batch.pulses[i].instance == 0 {
		return pulse{}, errNoReplica
	}
	return batch.pulses[i], nil
}

// beatLoop sends each batch once it is urgent, or has gathered beats for an interval.
func (p *peer) beatLoop(ctx context.Context) {
	for {
		select {
		case <-p.beats.begun:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(p.mesh.beatInterval):
		case <-p.beats.urgent:
		case <-ctx.Done():
			return
		}
		if batch := p.beats.take(); batch != nil {
			batch.pulses, batch.err = p.sendBeats(ctx, batch.beats)
			close(batch.done)
		}
	}
}

func (p *peer) sendBeats(ctx context.Context, beats []beat) ([]pulse, error) {
	var w wire.Writer
	writeBeats(&w, beats)
	reply, err := p.links[laneControl].request(ctx, p.mesh.sessionTimeout, kindBeats, w.Encoded())
	if err != nil {
		return nil, err
	}
	r := wire.NewReader(reply)
	pulses := readPulses(r, len(beats))
	return pulses, r.Finish()
}

func (m *Mesh) serveBeats(from types.NodeID, body []byte) ([]byte, error) {
	r := wire.NewReader(body)
	beats := readBeats(r)
	if err := r.Finish(); err != nil {
		return nil, err
	}
	var w wire.Writer
	writePulses(&w, m.receiveBeats(from, beats, nil))
	return w.Encoded(), nil
}

// receiveBeats answers beats, which may be those of a roll.
func (m *Mesh) receiveBeats(from types.NodeID, beats []beat, in *roll) []pulse {
	pulses := make([]pulse, len(beats))
	for i, b := range beats {
		if e := m.endpoint(b.route); e != nil {
			pulses[i] = e.receiveBeat(b.sender(from), b.term, in)
		}
	}
	return pulses
}

// receiveBeat passes a beat on as Raft's heartbeat only if it is news.
func (e *Endpoint) receiveBeat(leader types.Member, term types.Term, in *roll) pulse {
	answer := pulse{instance: e.instance, term: e.host.Term(), reluctant: e.host.Reluctant()}
	e.noteLeader(leader, term, in)
	if term > answer.term || term == answer.term && !e.host.KnowsLeader() {
		e.offer(&raft.AppendEntriesRequest{RPCHeader: rpcHeader(leader), Term: uint64(term)})
	}
	return answer
}

func writeBeats(w *wire.Writer, beats []beat) {
	w.Count(len(beats))
	for _, b := range beats {
		b.encode(w)
		w.Uint(uint64(b.term))
	}
}

func readBeats(r *wire.Reader) []beat {
	beats := make([]beat, r.Count(4))
	for i := range beats {
		beats[i] = beat{decodeRoute(r), types.Term(r.Uint())}
	}
	return beats
}

func writePulses(w *wire.Writer, pulses []pulse) {
	for _, p := range pulses {
		w.Uint(p.instance)
		w.Uint(uint64(p.term))
		w.Bool(p.reluctant)
	}
}

func readPulses(r *wire.Reader, count int) []pulse {
	pulses := make([]pulse, count)
	for i := range pulses {
		pulses[i] = pulse{r.Uint(), types.Term(r.Uint()), r.Bool()}
	}
	return pulses
}
