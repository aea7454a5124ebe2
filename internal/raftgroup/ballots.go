package raftgroup

import (
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
	"highwater/internal/wire"
)

// ballot is what Raft must never forget of a group: its term, and its last vote.
type ballot struct {
	term      uint64
	voteTerm  uint64
	candidate string
	// generation is that of the member whose ballot it is.
	generation types.Generation
}

func (v ballot) encode(group types.RaftGroup) *raft.Log {
	var w wire.Writer
	w.Uint(v.voteTerm)
	w.Text(v.candidate)
	w.Uint(uint64(v.generation))
	return &raft.Log{Index: uint64(group), Term: v.term, Data: w.Encoded()}
}

func decodeBallot(record *raft.Log) (ballot, error) {
	r := wire.NewReader(record.Data)
	v := ballot{term: record.Term, voteTerm: r.Uint(), candidate: r.Text(), generation: types.Generation(r.Uint())}
	return v, r.Finish()
}

// Ballots holds the term and vote of every group on a node, in one file.
//
// Each ballot is one record of the store's log bucket, keyed by its group. That is the only part
// of raft-boltdb which takes many writes in one transaction, and without that a thousand elections
// would queue for two fdatasyncs each.
type Ballots struct {
	store *Store

	writeMu sync.Mutex // held while a batch is written; guards the results of batches

	mu     sync.Mutex   // guards the fields below
	next   *ballotBatch // being gathered
	failed error        // a write that failed is never tried again
}

type ballotBatch struct {
	records []*raft.Log
	written bool
	err     error
}

// NewBallots keeps ballots in a store, which is then for nothing else.
func NewBallots(store *Store) *Ballots { return &Ballots{store: store} }

// Err returns the failed write after which no group on this node can take part in elections.
func (b *Ballots) Err() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failed
}

// Has reports whether a group has ever saved a term on this node.
func (b *Ballots) Has(group types.RaftGroup) (bool, error) {
	saved, err := b.load(group)
	return saved.term > 0, err
}

// Forget removes the ballots of a deleted topic.
func (b *Ballots) Forget(topic types.TopicSerial) error {
	return b.store.DeleteRange(uint64(topic.Group(0)), uint64(topic.Group(-1)))
}

// ForgetBefore removes a group's ballot if it belongs to an earlier generation, whose member must
// never run again. A crash between the end of that member's files and this call does no harm, as
// long as it is also made before a later one starts.
func (b *Ballots) ForgetBefore(group types.RaftGroup, generation types.Generation) error {
	saved, err := b.load(group)
	if err != nil || saved == (ballot{}) || saved.generation >= generation {
		return err
	}
	return b.store.DeleteRange(uint64(group), uint64(group))
}

// Retire is ForgetBefore for a member that has just ended, and whose successor has yet to start. So a
// ballot that cannot be read is that member's too.
func (b *Ballots) Retire(group types.RaftGroup, generation types.Generation) error {
	if err := b.ForgetBefore(group, generation+1); !errors.Is(err, ErrLostState) {
		return err
	}
	return b.store.DeleteRange(uint64(group), uint64(group))
}

// Generation returns the generation of the member that has last saved a group's ballot.
func (b *Ballots) Generation(group types.RaftGroup) (types.Generation, error) {
	saved, err := b.load(group)
	return saved.generation, err
}

// Bequeath passes a stopped member's term on to a later generation, which goes on with its log.
func (b *Ballots) Bequeath(group types.RaftGroup, generation types.Generation) error {
	saved, err := b.load(group)
	if err != nil {
		return err
	}
	return b.save(group, ballot{term: saved.term, generation: generation})
}

func (b *Ballots) load(group types.RaftGroup) (ballot, error) {
	var record raft.Log
	if err := b.store.GetLog(uint64(group), &record); errors.Is(err, raft.ErrLogNotFound) {
		return ballot{}, nil
	} else if errors.Is(err, errChecksum) {
		return ballot{}, fmt.Errorf("%w: %w", ErrLostState, err)
	} else if err != nil {
		return ballot{}, err
	}
	return decodeBallot(&record)
}

// save returns once the ballot is durable. Saves that arrive during a write share the next one.
func (b *Ballots) save(group types.RaftGroup, v ballot) error {
	record := v.encode(group)
	b.mu.Lock()
	if b.next == nil {
		b.next = &ballotBatch{}
	}
	batch := b.next
	batch.records = append(batch.records, record)
	b.mu.Unlock()

	b.writeMu.Lock()
	defer b.writeMu.Unlock()
	if !batch.written {
		batch.written, batch.err = true, b.write(batch)
	}
	return batch.err
}

func (b *Ballots) write(batch *ballotBatch) error {
	b.mu.Lock()
	b.next = nil
	err := b.failed
	b.mu.Unlock()
	if err != nil {
		return err
	}
	if err = b.store.StoreLogs(batch.records); err != nil {
		err = fmt.Errorf("save terms and votes: %w", err)
		b.mu.Lock()
		b.failed = err
		b.mu.Unlock()
	}
	return err
}
