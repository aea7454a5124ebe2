package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/internal/wire"
)

// Reasons to refuse a command or a batch of a transaction, besides ErrStaleProducerEpoch.
var (
	ErrTransactionEnded    = errors.New("the transaction has ended")
	ErrTransactionTooOld   = errors.New("the transaction began no later than one that the partition has forgotten")
	ErrTransactionOpen     = errors.New("the producer has a transaction open in the partition")
	ErrNotEnlisted         = errors.New("the partition is not part of an open transaction of this producer")
	ErrTooManyTransactions = errors.New("the partition takes no further transaction")

	errMarkerNeedsOffset = errors.New("the transaction has records, so only a control batch can end it")
)

const (
	maxOpenTransactions = 10_000
	// maxEndedTransactions bounds the producers whose last transaction is remembered. Beyond it, the
	// tenth that began earliest is forgotten.
	maxEndedTransactions = 10_000
)

// Transaction names one transaction of a producer.
type Transaction struct {
	ProducerID int64
	Epoch      int16
	// Number rises with each transaction of the producer id, across its epochs.
	Number uint64
	// Started is when it began, by its coordinator's clock. All its commands give the same time.
	Started types.Timestamp
}

func (t Transaction) String() string {
	return fmt.Sprintf("transaction %d of producer %d, epoch %d", t.Number, t.ProducerID, t.Epoch)
}

// Encode writes the transaction's name.
func (t Transaction) Encode(w *wire.Writer) {
	w.Int(t.ProducerID)
	w.Int(int64(t.Epoch))
	w.Uint(t.Number)
	w.Int(int64(t.Started))
}

// DecodeTransaction is the inverse of Transaction.Encode.
func DecodeTransaction(r *wire.Reader) Transaction {
	return Transaction{ProducerID: r.Int(), Epoch: r.Int16(), Number: r.Uint(), Started: types.Timestamp(r.Int())}
}

// OpenTransaction is a transaction that includes the partition and has no marker there yet.
type OpenTransaction struct {
	Transaction
	// FirstOffset is that of its first record in the partition, or NoOffset.
	FirstOffset types.Offset
}

// participant is the latest transaction of a producer that the partition has heard of.
type participant struct {
	OpenTransaction
	open             bool
	enlisted         bool            // it may write records; a staged offset opens it without that
	firstIndex       types.Index     // of the entry that holds FirstOffset
	coordinatorEpoch int32           // of the last marker
	lastStart        types.Timestamp // the latest of all its transactions, as clocks may go back
}

func (p participant) hasRecords() bool { return p.FirstOffset != types.NoOffset }

// transactions holds the transactional producers of a partition.
//
// An ended transaction is remembered so that a late command cannot open it again, with no marker
// to follow. Once it is forgotten, its start time lives on in horizon, which does the same.
type transactions struct {
	latest   map[int64]participant
	open     int     // how many of latest are
	unstable []int64 // the producers whose open transaction has records, by first offset
	horizon  types.Timestamp
}

func newTransactions() transactions {
	return transactions{latest: map[int64]participant{}, horizon: types.NoTimestamp}
}

// get returns what is known of a producer, or else what holds for a new one.
func (ts *transactions) get(producerID int64) (p participant, known bool) {
	if p, known = ts.latest[producerID]; !known {
		p.ProducerID, p.FirstOffset, p.coordinatorEpoch = producerID, types.NoOffset, noCoordinatorEpoch
		p.Started, p.lastStart = types.NoTimestamp, types.NoTimestamp
	}
	return p, known
}

// LastStableOffset returns the offset below which every transaction has ended. It lies between the
// log start and the high watermark, and never falls.
func (s *State) LastStableOffset() types.Offset {
	if p, ok := s.transactions.oldestWriter(); ok {
		return max(p.FirstOffset, s.logStart)
	}
	return s.highWatermark
}

// LastStableIndex returns the index of the last entry before the records of any open transaction.
func (s *State) LastStableIndex() types.Index {
	if p, ok := s.transactions.oldestWriter(); ok {
		return p.firstIndex - 1
	}
	return s.applied.Index
}

func (ts *transactions) oldestWriter() (participant, bool) {
	if len(ts.unstable) == 0 {
		return participant{}, false
	}
	return ts.latest[ts.unstable[0]], true
}

// OpenTransactions returns those with records by their first offset, and then the others in no
// particular order.
func (s *State) OpenTransactions() []OpenTransaction {
	ts := &s.transactions
	var open []OpenTransaction
	for _, id := range ts.unstable {
		open = append(open, ts.latest[id].OpenTransaction)
	}
	if len(open) == ts.open {
		return open
	}
	for _, p := range ts.latest {
		if p.open && !p.hasRecords() {
			open = append(open, p.OpenTransaction)
		}
	}
	return open
}

// Enlist makes the partition part of a transaction, so that it takes that transaction's batches.
// Repeating it changes nothing.
type Enlist struct{ Transaction Transaction }

func (c Enlist) String() string        { return fmt.Sprintf("enlist in %v", c.Transaction) }
func (Enlist) kind() commandKind       { return kindEnlist }
func (c Enlist) encode(w *wire.Writer) { c.Transaction.Encode(w) }

func decodeEnlist(r *wire.Reader) Command { return Enlist{DecodeTransaction(r)} }

func (c Enlist) apply(s *State) error {
	if err := s.checkBegin(c.Transaction); err != nil {
		return err
	}
	s.transactions.begin(c.Transaction, true)
	return nil
}

// checkBegin refuses a transaction that is not open and may not be opened.
func (s *State) checkBegin(t Transaction) error {
	ts := &s.transactions
	switch p, known := ts.get(t.ProducerID); {
	case t.Epoch < p.Epoch:
		return staleEpoch(t.Epoch, p.Epoch)
	case p.open && t.Number == p.Number && t.Epoch == p.Epoch:
		return nil
	case p.open && t.Number >= p.Number:
		return ErrTransactionOpen
	case known && t.Number <= p.Number:
		return ErrTransactionEnded
	case t.Started <= ts.horizon:
		return ErrTransactionTooOld
	case ts.open >= maxOpenTransactions:
		return fmt.Errorf("%w: %d are open", ErrTooManyTransactions, ts.open)
	case s.aborted.Len() >= maxAbortedRanges:
		return fmt.Errorf("%w: its log holds %d aborted ones; trim the topic or shorten its retention", ErrTooManyTransactions, s.aborted.Len())
	}
	return nil
}

func (ts *transactions) begin(t Transaction, enlist bool) {
	p, _ := ts.get(t.ProducerID)
	if !p.open {
		p.Transaction, p.open, p.lastStart = t, true, max(p.lastStart, t.Started)
		ts.open++
	}
	p.enlisted = p.enlisted || enlist
	ts.latest[t.ProducerID] = p
}

// observe notes a transaction's records. Only restored ones come without an Enlist.
func (ts *transactions) observe(at types.Index, b batch.Batch) {
	p, _ := ts.get(b.ProducerID())
	if p.hasRecords() {
		return
	}
	if !p.open {
		p.open, p.Epoch, p.Started = true, b.ProducerEpoch(), b.MaxTimestamp()
		ts.open++
	}
	p.FirstOffset, p.firstIndex = b.BaseOffset(), at
	ts.latest[p.ProducerID] = p
	ts.unstable = append(ts.unstable, p.ProducerID)
}

// forget drops the ended transactions that began up to a time.
func (ts *transactions) forget(through types.Timestamp) {
	for id, p := range ts.latest {
		if !p.open && p.lastStart <= through {
			ts.horizon = max(ts.horizon, p.lastStart)
			delete(ts.latest, id)
		}
	}
}

func (ts *transactions) keepWithinBound() {
	if len(ts.latest)-ts.open <= maxEndedTransactions {
		return
	}
	starts := make([]types.Timestamp, 0, len(ts.latest))
	for _, p := range ts.latest {
		if !p.open {
			starts = append(starts, p.lastStart)
		}
	}
	slices.Sort(starts)
	ts.forget(starts[maxEndedTransactions/10])
}

func (ts *transactions) encode(w *wire.Writer) {
	w.Int(int64(ts.horizon))
	w.Count(len(ts.latest))
	for _, id := range slices.Sorted(maps.Keys(ts.latest)) {
		p := ts.latest[id]
		p.Encode(w)
		w.Bool(p.open)
		w.Bool(p.enlisted)
		w.Int(int64(p.FirstOffset))
		w.Uint(uint64(p.firstIndex))
		w.Int(int64(p.coordinatorEpoch))
		w.Int(int64(p.lastStart - p.Started))
	}
}

func (ts *transactions) decode(r *wire.Reader) {
	ts.horizon = types.Timestamp(r.Int())
	for range r.Count(10) {
		var p participant
		p.Transaction, p.open, p.enlisted = DecodeTransaction(r), r.Bool(), r.Bool()
		p.FirstOffset, p.firstIndex = types.Offset(r.Int()), types.Index(r.Uint())
		p.coordinatorEpoch, p.lastStart = r.Int32(), p.Started+types.Timestamp(r.Int())
		if _, repeated := ts.latest[p.ProducerID]; repeated || p.hasRecords() && !p.open {
			r.Fail()
			return
		}
		ts.latest[p.ProducerID] = p
		if p.open {
			ts.open++
		}
		if p.hasRecords() {
			ts.unstable = append(ts.unstable, p.ProducerID)
		}
	}
	slices.SortFunc(ts.unstable, func(a, b int64) int { return cmp.Compare(ts.latest[a].FirstOffset, ts.latest[b].FirstOffset) })
}
