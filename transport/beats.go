package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"highwater/internal/diskspace"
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

// beatBatch is the beats that leave for a peer together.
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
	urgent chan struct{}

	mu   sync.Mutex // guards next
	next *beatBatch
}

func (q *beatQueue) add(ctx context.Context, b beat) (*beatBatch, int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == nil {
		q.next = &beatBatch{done: make(chan struct{})}
	}
	q.next.beats, q.next.wanted = append(q.next.beats, b), append(q.next.wanted, ctx)
	return q.next, len(q.next.beats) - 1
}

func (q *beatQueue) take() *beatBatch {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.next
	q.next = nil
	if batch == nil {
		return &beatBatch{done: make(chan struct{})}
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

// beatLoop sends a batch at each tick, even an empty one: its answer shows that the peer is up,
// and how much room it has.
func (p *peer) beatLoop(ctx context.Context) {
	tick := time.NewTicker(p.mesh.beatInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-p.beats.urgent:
		case <-ctx.Done():
			return
		}
		batch := p.beats.take()
		var reply []byte
		reply, batch.err = p.links[laneControl].request(ctx, p.mesh.sessionTimeout, kindBeats, encodeBeats(batch.beats))
		if batch.err == nil {
			var disk diskspace.Level
			disk, batch.pulses, batch.err = decodePulses(reply, len(batch.beats))
			p.disk.Store(uint32(disk))
		}
		close(batch.done)
	}
}

func (m *Mesh) serveBeats(from types.NodeID, body []byte) ([]byte, error) {
	beats, err := decodeBeats(body)
	if err != nil {
		return nil, err
	}
	var w wire.Writer
	w.Byte(byte(m.disk.Level()))
	for _, b := range beats {
		var answer pulse
		if e := m.endpoint(b.route); e != nil {
			answer = e.receiveBeat(b.sender(from), b.term)
		}
		w.Uint(answer.instance)
		w.Uint(uint64(answer.term))
		w.Bool(answer.reluctant)
	}
	return w.Encoded(), nil
}

func encodeBeats(beats []beat) []byte {
	var w wire.Writer
	w.Count(len(beats))
	for _, b := range beats {
		b.encode(&w)
		w.Uint(uint64(b.term))
	}
	return w.Encoded()
}

func decodeBeats(body []byte) ([]beat, error) {
	r := wire.NewReader(body)
	beats := make([]beat, r.Count(4))
	for i := range beats {
		beats[i] = beat{decodeRoute(r), types.Term(r.Uint())}
	}
	return beats, r.Finish()
}

func decodePulses(body []byte, count int) (diskspace.Level, []pulse, error) {
	r := wire.NewReader(body)
	disk := diskspace.Level(r.Byte())
	pulses := make([]pulse, count)
	for i := range pulses {
		pulses[i] = pulse{r.Uint(), types.Term(r.Uint()), r.Bool()}
	}
	return disk, pulses, r.Finish()
}
