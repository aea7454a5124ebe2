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

func (b *Ballots) load(group types.RaftGroup) (ballot, error) {
	var record raft.Log
	if err := b.store.GetLog(uint64(group), &record); errors.Is(err, raft.ErrLogNotFound) {
		return ballot{}, nil
	} else if err != nil {
		return ballot{}, err
	}
	r := wire.NewReader(record.Data)
	saved := ballot{term: record.Term, voteTerm: r.Uint(), candidate: r.Text()}
	return saved, r.Finish()
}

// save returns once the ballot is durable. Saves that arrive during a write share the next one.
func (b *Ballots) save(group types.RaftGroup, v ballot) error {
	var w wire.Writer
	w.Uint(v.voteTerm)
	w.Text(v.candidate)

	b.mu.Lock()
	if b.next == nil {
		b.next = &ballotBatch{}
	}
	batch := b.next
	batch.records = append(batch.records, &raft.Log{Index: uint64(group), Term: v.term, Data: w.Encoded()})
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
