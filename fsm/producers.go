package fsm

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/internal/wire"
)

// Reasons to refuse a batch of an idempotent producer.
var (
	ErrOutOfOrderSequence = errors.New("the batch does not follow the producer's last one")
	ErrStaleProducerEpoch = errors.New("the producer has a newer epoch")
)

const (
	// rememberedBatches is as many as a Kafka client may have in flight, and so may retry.
	rememberedBatches = 5
	// maxProducers bounds a partition's producer state. Beyond it, the tenth that wrote least
	// recently is forgotten. Those with an open transaction neither count nor go.
	maxProducers = 10_000
)

// Stored says where a batch lies in the log.
type Stored struct {
	BaseOffset   types.Offset
	MaxTimestamp types.Timestamp
}

type sequencedBatch struct {
	firstSequence, lastSequence int32
	Stored
}

// producer is what a partition remembers of one idempotent producer. It is a value, so that a
// copy can run ahead of the committed one.
type producer struct {
	epoch  int16
	count  int // of recent, at least 1
	recent [rememberedBatches]sequencedBatch
	// idleSince is the time of the first ExpireProducers after its last batch, or NoTimestamp.
	idleSince types.Timestamp
}

func (p *producer) last() sequencedBatch { return p.recent[p.count-1] }

// check decides what to do with a further batch: store it, refuse it, or answer with its original.
func (p *producer) check(b batch.Batch) (original *Stored, err error) {
	expected := int32(0)
	switch epoch := b.ProducerEpoch(); {
	case epoch < p.epoch:
		return nil, staleEpoch(epoch, p.epoch)
	case epoch == p.epoch:
		for _, known := range p.recent[:p.count] {
			if known.firstSequence == b.BaseSequence() && known.lastSequence == b.LastSequence() {
				return &known.Stored, nil
			}
		}
		if last := p.last().lastSequence; last != math.MaxInt32 {
			expected = last + 1
		}
	}
	if b.BaseSequence() != expected {
		return nil, outOfOrder(b, expected)
	}
	return nil, nil
}

func staleEpoch(got, have int16) error {
	return fmt.Errorf("%w: got %d, have %d", ErrStaleProducerEpoch, got, have)
}

func outOfOrder(b batch.Batch, expected int32) error {
	return fmt.Errorf("%w: got sequence %d, expected %d", ErrOutOfOrderSequence, b.BaseSequence(), expected)
}

// observe notes a batch that was stored.
func (p *producer) observe(b batch.Batch) {
	if b.ProducerEpoch() != p.epoch {
		*p = producer{epoch: b.ProducerEpoch()}
	}
	if p.count == rememberedBatches {
		p.count = copy(p.recent[:], p.recent[1:])
	}
	p.recent[p.count] = sequencedBatch{b.BaseSequence(), b.LastSequence(), Stored{b.BaseOffset(), b.MaxTimestamp()}}
	p.count++
	p.idleSince = types.NoTimestamp
}

// producers holds the idempotent producers of a partition by id.
type producers map[int64]producer

func (ps producers) observe(b batch.Batch) {
	if b.ProducerID() < 0 {
		return
	}
	p := ps[b.ProducerID()]
	p.observe(b)
	ps[b.ProducerID()] = p
}

func (s *State) forgetIdlestProducers(n int) {
	lastWrites := make([]types.Offset, 0, len(s.producers))
	for id, p := range s.producers {
		if !s.transactions.latest[id].open {
			lastWrites = append(lastWrites, p.last().BaseOffset)
		}
	}
	slices.Sort(lastWrites)
	maps.DeleteFunc(s.producers, func(id int64, p producer) bool {
		return p.last().BaseOffset < lastWrites[n] && !s.transactions.latest[id].open
	})
}

// Producer describes a producer that has written to the partition. What is absent is -1.
type Producer struct {
	ID               int64
	Epoch            int16
	LastSequence     int32 // in that epoch
	LastTimestamp    types.Timestamp
	CoordinatorEpoch int32        // of its last marker
	TransactionStart types.Offset // the first offset of its open transaction
}

// Knows reports whether the partition remembers a batch of a producer.
func (s *State) Knows(producerID int64) bool {
	_, known := s.producers[producerID]
	return known
}

// Producers returns those that the partition remembers, by id.
func (s *State) Producers() []Producer {
	described := make([]Producer, 0, len(s.producers))
	for _, id := range slices.Sorted(maps.Keys(s.producers)) {
		p := s.producers[id]
		t, _ := s.transactions.get(id)
		d := Producer{id, p.epoch, p.last().lastSequence, p.last().MaxTimestamp, t.coordinatorEpoch, t.FirstOffset}
		if t.Epoch > p.epoch {
			d.Epoch, d.LastSequence = t.Epoch, -1
		}
		described = append(described, d)
	}
	return described
}

// ProducerCount returns how many Producers would.
func (s *State) ProducerCount() int { return len(s.producers) }

func (ps producers) encode(w *wire.Writer) {
	w.Count(len(ps))
	for _, id := range slices.Sorted(maps.Keys(ps)) {
		p := ps[id]
		w.Int(id)
		w.Int(int64(p.epoch))
		w.Int(int64(p.idleSince))
		w.Count(p.count)
		for _, b := range p.recent[:p.count] {
			w.Int(int64(b.firstSequence))
			w.Int(int64(b.lastSequence))
			w.Int(int64(b.BaseOffset))
			w.Int(int64(b.MaxTimestamp))
		}
	}
}

func (ps producers) decode(r *wire.Reader) {
	for range r.Count(8) {
		id := r.Int()
		p := producer{epoch: r.Int16(), idleSince: types.Timestamp(r.Int()), count: r.Count(4)}
		if p.count < 1 || p.count > rememberedBatches {
			r.Fail()
			return
		}
		for i := range p.count {
			p.recent[i] = sequencedBatch{r.Int32(), r.Int32(), Stored{types.Offset(r.Int()), types.Timestamp(r.Int())}}
		}
		ps[id] = p
	}
}
