package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/partition/seglog"
)

// Acks says when a producer wants its answer, with Kafka's values.
type Acks int16

// With AcksNone and AcksLeader, a write is done once it is in the leader's log.
const (
	AcksNone   Acks = 0
	AcksLeader Acks = 1
	AcksAll    Acks = -1
)

// token stands for a Write in Raft's queue.
type token uint64

// Write is a batch or a command on its way into the log.
type Write struct {
	lead      *Lead
	token     token
	acks      Acks
	minInSync int           // 0 unless min.insync.replicas applies
	follows   *types.Offset // for a batch from a backup: where the log must end before it
	marker    *fsm.Marker   // if the command is one
	submitted time.Time
	done      chan struct{}

	// Guarded by the replica's lock until done is closed.
	kind     seglog.Kind
	data     []byte // until it is appended
	index    types.Index
	result   Appended
	err      error
	resolved bool
}

// Appended says where a batch was stored.
type Appended struct {
	BaseOffset types.Offset
	LogStart   types.Offset
	// AppendTime is the timestamp that the leader gave the records, or NoTimestamp.
	AppendTime types.Timestamp
}

// Append sends a validated batch into the log, behind those of earlier calls, and does not wait
// for it. The batch is the replica's from now on. An error means that it was not written.
//
// A transactional batch always counts as AcksAll. Were it lost after its answer, the rest of its
// transaction would commit without it.
func (r *Replica) Append(ctx context.Context, b batch.Batch, acks Acks) (*Write, error) {
	if b.Transactional() {
		acks = AcksAll
	}
	if b.ProducerID() != batch.NoProducer && b.BaseSequence() == 0 {
		r.mu.Lock()
		r.openers.add(b.ProducerID())
		r.mu.Unlock()
	}
	l, err := r.Lead()
	if err != nil {
		return nil, err
	}
	w := &Write{acks: acks, kind: seglog.KindRecords, data: b, result: Appended{AppendTime: types.NoTimestamp}}
	s := r.Settings()
	if acks == AcksAll && s.MinInSyncReplicas > 1 {
		w.minInSync = s.MinInSyncReplicas
		if err := l.checkInSync(w.minInSync, ErrNotEnoughReplicas); err != nil {
			return nil, err
		}
	}
	if s.LogAppendTime {
		w.result.AppendTime = types.Timestamp(time.Now().UnixMilli())
		b.StampAppendTime(w.result.AppendTime)
	}
	return l.submit(ctx, w)
}

// Propose sends a command into the log, unless the Lead has ended. The Write ends once the command
// is applied, with its outcome.
//
// A marker, like any command, needs neither room on the disk nor min.insync.replicas, even where it is
// stored as a control batch: until it is in, consumers are held up.
func (l *Lead) Propose(ctx context.Context, c fsm.Command) (*Write, error) {
	data := fsm.EncodeCommand(c)
	if len(data) > seglog.MaxEntryBytes {
		return nil, fmt.Errorf("command of %d bytes is above the limit of %d", len(data), seglog.MaxEntryBytes)
	}
	w := &Write{acks: AcksAll, kind: seglog.KindCommand, data: data}
	if m, ok := c.(fsm.Marker); ok {
		w.marker = &m
	}
	return l.submit(ctx, w)
}

func (l *Lead) checkInSync(minInSync int, tooFew error) error {
	if inSync := l.InSync(); len(inSync) < minInSync {
		return fmt.Errorf("%w: min.insync.replicas is %d, and the in-sync set is %v", tooFew, minInSync, inSync)
	}
	return nil
}

func (l *Lead) submit(ctx context.Context, w *Write) (*Write, error) {
	r := l.r
	if w.kind == seglog.KindRecords && !r.group.HasRoom() {
		return nil, ErrDiskFull
	}
	w.submitted = time.Now()
	r.mu.Lock()
	if r.lead != l || l.paused {
		r.mu.Unlock()
		return nil, ErrNotLeader
	}
	r.lastToken++
	w.lead, w.token, w.done = l, r.lastToken, make(chan struct{})
	l.queued[w.token] = w
	deferred := l.defers(w.token)
	r.mu.Unlock()
	if deferred {
		return w, nil
	}

	if err := r.group.Submit(ctx, nil, extensions(markToken, uint64(w.token))); err != nil {
		w.withdraw()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, ErrNotLeader
	}
	return w, nil
}

// withdraw keeps the write out of the log, unless it is there already.
func (w *Write) withdraw() {
	w.lead.r.mu.Lock()
	defer w.lead.r.mu.Unlock()
	delete(w.lead.queued, w.token)
}

// sequence fills the entry that Raft is about to append for a token. Here
// the order is final, so here a batch gets its offsets, or turns out to be a retry or out of order.
// Those two leave the entry empty. The caller holds the replica's lock; l may be nil.
func (l *Lead) sequence(t token, e *seglog.Entry) {
	if l == nil || l.term != e.Term || l.queued[t] == nil {
		return
	}
	w := l.queued[t]
	delete(l.queued, t)
	l.appended = append(l.appended, w)
	w.index = e.Index
	switch {
	case w.follows != nil:
		var fresh bool
		if fresh, w.err = l.sequencer.AdmitRestored(w.data, *w.follows); !fresh {
			w.kind = seglog.KindEmpty
		}
	case w.marker != nil:
		if control := l.sequencer.AdmitMarker(*w.marker, types.Timestamp(time.Now().UnixMilli())); control != nil {
			w.kind, w.data = seglog.KindRecords, control
		}
	case w.kind == seglog.KindRecords:
		l.admit(w, w.data)
	}
	if e.Kind = w.kind; e.Kind != seglog.KindEmpty {
		e.Data = w.data
	}
	w.data = nil
}

func (l *Lead) admit(w *Write, b batch.Batch) {
	var original *fsm.Stored
	original, w.err = l.sequencer.Admit(b, l.r.openers.has(b.ProducerID()))
	w.result.BaseOffset, w.result.LogStart = b.BaseOffset(), l.r.state.LogStart()
	if original != nil {
		w.result.BaseOffset = original.BaseOffset
		if w.result.AppendTime != types.NoTimestamp {
			w.result.AppendTime = original.MaxTimestamp
		}
	}
	if original != nil || w.err != nil {
		w.kind = seglog.KindEmpty
	}
}

// synced answers the writes up to an index that wait only for the leader's disk. A retry or a
// refusal waits for the commit whatever its acks, as it rests on earlier entries that may yet be
// lost. The caller holds the replica's lock; l may be nil.
func (l *Lead) synced(through types.Index) {
	if l == nil {
		return
	}
	for _, w := range l.appended {
		if w.index > through {
			break
		}
		if w.acks != AcksAll && w.kind == seglog.KindRecords {
			w.resolve(nil)
		}
	}
}

// committed answers the write whose very entry has been applied. The caller holds the replica's
// lock; l may be nil.
func (l *Lead) committed(at types.Position, records batch.Batch, outcome error) {
	if l == nil || l.term != at.Term || len(l.appended) == 0 || l.appended[0].index != at.Index {
		return
	}
	w := l.appended[0]
	l.appended[0], l.appended = nil, l.appended[1:]
	tally := &l.r.host.Tally
	tally.Commits.Since(w.submitted)
	if records != nil {
		l.sequencer.Applied(records)
	}
	if w.marker != nil {
		l.sequencer.AppliedMarker(*w.marker)
	} else if records != nil {
		tally.ProducedRecords.Add(int64(records.RecordCount()))
		tally.ProducedBytes.Add(int64(len(records)))
	}
	w.resolve(cmp.Or(w.err, outcome))
}

func (w *Write) resolve(err error) {
	if !w.resolved {
		w.resolved, w.err = true, err
		close(w.done)
	}
}

// Wait returns once the write is as safe as its acks ask, or has failed.
func (w *Write) Wait(ctx context.Context) (Appended, error) {
	select {
	case <-w.done:
	case <-ctx.Done():
	}
	select {
	case <-w.done: // even if ctx has ended too, as when the writes of one request share a deadline
	default:
		// A producer that hangs up without waiting still wants its records written. One that has
		// timed out will send them again, so they need not pile up behind a stalled disk.
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			w.withdraw()
		}
		return Appended{}, ErrOutcomeUnknown
	}
	err := w.err
	if err == nil && w.minInSync > 0 {
		err = w.awaitCopies(ctx)
	}
	if err != nil {
		return Appended{}, err
	}
	return w.result, nil
}

// awaitCopies holds a committed write back until min.insync.replicas hold it.
func (w *Write) awaitCopies(ctx context.Context) error {
	const inSyncCheck = 100 * time.Millisecond // a follower leaves the set by staying silent
	l, group := w.lead, w.lead.r.group
	for {
		progressed := group.Progressed()
		if group.Copies(l.term, w.index) >= w.minInSync {
			return nil
		}
		if err := l.checkInSync(w.minInSync, ErrNotEnoughReplicasAfterAppend); err != nil {
			return err
		}
		select {
		case <-progressed:
		case <-time.After(inSyncCheck):
		case <-l.done:
			return ErrOutcomeUnknown
		case <-ctx.Done():
			return ErrOutcomeUnknown
		}
	}
}
