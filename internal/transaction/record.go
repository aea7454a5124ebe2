package transaction

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/coordination"
	"highwater/internal/types"
	"highwater/internal/wire"
)

const (
	recordVersion = 1
	// lastEpoch is the highest that a producer is given. The one above it is kept to fence it.
	lastEpoch = math.MaxInt16 - 1
)

// Producer is one holder of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is what a producer names before it has an id.
var NoProducer = Producer{batch.NoProducer, -1}

// NewProducer draws a positive id at random, so that idempotent producers can start without a quorum.
// Ids need only differ within a partition: among 10,000 producers there, the odds of a clash are 1 in 10^11.
func NewProducer() Producer { return Producer{ID: max(int64(random()>>1), 1)} }

func random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.BigEndian.Uint64(b[:])
}

func (p Producer) encode(w *wire.Writer) {
	w.Int(p.ID)
	w.Int(int64(p.Epoch))
}

func decodeProducer(r *wire.Reader) Producer { return Producer{r.Int(), r.Int16()} }

// State is where a transactional id stands.
type State byte

// The states. A record holds only the first four: the others are those with markers to send.
const (
	Empty State = iota
	Ongoing
	CompleteCommit
	CompleteAbort
	PrepareCommit
	PrepareAbort
)

var stateNames = [...]string{"Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "PrepareCommit", "PrepareAbort"}

// String returns Kafka's name for the state.
func (s State) String() string { return stateNames[s] }

// ParseState is the inverse of String.
func ParseState(name string) (State, bool) {
	for s, known := range stateNames {
		if name == known {
			return State(s), true
		}
	}
	return 0, false
}

func completed(commit bool) State {
	if commit {
		return CompleteCommit
	}
	return CompleteAbort
}

// decision is the end of a transaction whose markers are not known to be applied. It never changes.
type decision struct {
	transaction fsm.Transaction
	commit      bool
	partitions  []types.RaftGroup // ascending
}

// record is the state machine of a transactional id. It has no clock, and sends nothing.
type record struct {
	producer Producer
	// previous is the producer that asked for the present epoch itself. It may ask again.
	previous Producer
	// since is the shard's term in which the producer got its epoch.
	since types.Term
	// lapsed says that the shard has been recovered since then. It is not stored.
	lapsed  bool
	timeout time.Duration
	updated time.Time

	// The open transaction, or else the last one.
	state   State
	number  uint64
	started time.Time
	used    scope
	// reserved is what is stored of used. It starts as all that the last transaction used, so a
	// producer that keeps to its partitions costs one write however it adds them. A later
	// coordinator takes all of it for used.
	reserved scope

	// decided may be older than the open transaction, whose first write so overlaps with the markers.
	decided *decision
}

func newRecord() record { return record{producer: NoProducer, previous: NoProducer} }

// shown returns the state that clients see.
func (r *record) shown() State {
	switch {
	case r.decided == nil || r.state == Ongoing:
		return r.state
	case r.decided.commit:
		return PrepareCommit
	}
	return PrepareAbort
}

func (r *record) transaction() fsm.Transaction {
	return fsm.Transaction{ProducerID: r.producer.ID, Epoch: r.producer.Epoch, Number: r.number, Started: types.Timestamp(r.started.UnixMilli())}
}

// check refuses all producers but the one that holds the id.
func (r *record) check(p Producer) error {
	switch {
	case r.producer == NoProducer || p.ID != r.producer.ID:
		return ErrUnknownProducer
	case p.Epoch != r.producer.Epoch || p.Epoch > lastEpoch || r.lapsed:
		return ErrFenced
	}
	return nil
}

// add extends the open transaction, or begins one. It reports whether the record must be stored.
func (r *record) add(more scope, now time.Time) (changed bool, err error) {
	used := r.used.union(more)
	if !used.withinLimits() {
		return false, ErrTooLarge
	}
	if r.state != Ongoing {
		r.state, r.number, r.started, changed = Ongoing, r.number+1, now, true
	}
	r.used = used
	if !r.reserved.covers(more) {
		if r.reserved, changed = r.reserved.union(more), true; !r.reserved.withinLimits() {
			r.reserved = used
		}
	}
	return changed, nil
}

// decide ends the open transaction. No earlier decision may be left.
func (r *record) decide(commit bool) {
	r.decided = &decision{r.transaction(), commit, r.used.partitions}
	r.state, r.reserved, r.used = completed(commit), r.used, scope{}
}

// fence aborts the open transaction against its producer's will. The markers carry a new epoch, as
// else the producer's next request would begin another transaction, and commit half of its work.
func (r *record) fence() {
	r.producer.Epoch++
	r.previous = NoProducer
	r.decide(false)
}

// retire is fence, and has the next holder get a new producer id, of which no partition knows.
func (r *record) retire() {
	r.producer.Epoch = lastEpoch
	r.fence()
}

// lapse fences a producer from before the shard's recovery. The record may lack its latest
// transactions, or partitions of the open one, and nothing tells. If the producer went on, it could
// commit part of a transaction, or use a number that partitions have seen.
func (r *record) lapse() { r.lapsed, r.previous = true, NoProducer }

// replace gives the id to a new producer, which named itself as previous or is a new process.
func (r *record) replace(previous Producer, timeout time.Duration, term types.Term) {
	if r.state == Ongoing {
		r.fence()
	}
	if r.producer == NoProducer || r.producer.Epoch >= lastEpoch || r.lapsed {
		r.producer = NewProducer()
	} else {
		r.producer.Epoch++
	}
	r.previous, r.timeout, r.state, r.reserved = previous, timeout, Empty, scope{}
	r.since, r.lapsed = term, false
}

func (r *record) size() int {
	size := r.used.size() + r.reserved.size()
	if r.decided != nil {
		size += len(r.decided.partitions) * partitionBytes
	}
	return size
}

func (r *record) encode() []byte {
	var w wire.Writer
	w.Byte(recordVersion)
	r.producer.encode(&w)
	r.previous.encode(&w)
	w.Uint(uint64(r.since))
	w.Int(r.timeout.Milliseconds())
	w.Int(r.updated.UnixMilli())
	w.Byte(byte(r.state))
	w.Uint(r.number)
	w.Int(r.started.UnixMilli())
	if r.state == Ongoing {
		r.reserved.encode(&w)
	}
	w.Bool(r.decided != nil)
	if d := r.decided; d != nil {
		d.transaction.Encode(&w)
		w.Bool(d.commit)
		coordination.EncodePartitions(&w, d.partitions)
	}
	return w.Encoded()
}

func decodeRecord(data []byte) (record, error) {
	in := wire.NewReader(data)
	if version := in.Byte(); version != recordVersion {
		return record{}, fmt.Errorf("it has format %d, and this version of Highwater reads %d", version, recordVersion)
	}
	r := record{
		producer: decodeProducer(in), previous: decodeProducer(in), since: types.Term(in.Uint()),
		timeout: time.Duration(in.Int32()) * time.Millisecond, updated: time.UnixMilli(in.Int()),
		state: State(in.Byte()), number: in.Uint(), started: time.UnixMilli(in.Int()),
	}
	if r.state > CompleteAbort {
		in.Fail()
	}
	if r.state == Ongoing {
		r.reserved = decodeScope(in)
		r.used = r.reserved
	}
	if in.Bool() {
		r.decided = &decision{fsm.DecodeTransaction(in), in.Bool(), coordination.DecodePartitions(in)}
	}
	return r, in.Finish()
}
