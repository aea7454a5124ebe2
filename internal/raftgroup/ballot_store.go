package raftgroup

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
)

// The keys under which Raft stores a ballot.
const (
	keyTerm      = "CurrentTerm"
	keyVoteTerm  = "LastVoteTerm"
	keyCandidate = "LastVoteCand"
)

// ErrLostState means that a replica has part of its durable state, but not all. It must not run,
// as it could vote twice in a term, or vote for a candidate that lacks what it once acknowledged.
var ErrLostState = errors.New("the replica has lost part of its files")

// ballotStore is the raft.StableStore of one Group. Only Raft's main loop calls it.
type ballotStore struct {
	g        *Group
	saved    ballot
	voteTerm uint64        // of the vote that Raft is half-way through storing
	term     atomic.Uint64 // saved.term, for other goroutines
}

// openBallot loads the Group's ballot, checks it against the log, and founds the group if due.
func openBallot(g *Group) (*ballotStore, error) {
	c := g.config
	saved, err := c.Ballots.load(c.ID)
	if err != nil {
		return nil, fmt.Errorf("read the term and vote: %w", err)
	}
	last, err := lastEntry(c.Log)
	if err != nil {
		return nil, err
	}
	if saved != (ballot{}) && saved.generation != c.Generation {
		return nil, fmt.Errorf("%w: it is of generation %d, but its saved term is of generation %d", ErrLostState, c.Generation, saved.generation)
	}
	saved.generation = c.Generation
	// A founder of a later generation is a survivor, which founds the group again on top of its log.
	if saved.term == 0 && (last.Index <= 1 || c.Generation > 0) && slices.Contains(c.Founders, g.self) {
		if saved, err = found(c, last); err != nil {
			return nil, fmt.Errorf("found the Raft group: %w", err)
		}
	}
	if saved.term < last.Term {
		return nil, fmt.Errorf("%w: its log reaches term %d, but its saved term is %d", ErrLostState, last.Term, saved.term)
	}
	if last.Index < uint64(c.Recovered.Index) {
		return nil, fmt.Errorf("%w: its log ends at index %d, before its checkpoint at %d", ErrLostState, last.Index, c.Recovered.Index)
	}
	s := &ballotStore{g: g, saved: saved}
	s.term.Store(saved.term)
	return s, nil
}

// found writes the same first entry as every other founder. The term comes last, so that a saved
// term shows that the group was founded here, and a crash before it is simply finished.
func found(c Config, last raft.Log) (ballot, error) {
	founding := ballot{term: uint64(max(1, c.FirstTerm)), generation: c.Generation}
	if last.Term < founding.term {
		if err := c.Log.StoreLogs([]*raft.Log{foundingEntry(last.Index+1, founding.term, c.Founders)}); err != nil {
			return ballot{}, err
		}
	}
	return founding, c.Ballots.save(c.ID, founding)
}

func foundingEntry(index, term uint64, founders []types.Member) *raft.Log {
	var first raft.Configuration
	for _, m := range founders {
		first.Servers = append(first.Servers, raft.Server{ID: serverID(m), Address: serverAddress(m)})
	}
	return &raft.Log{Index: index, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(first)}
}

// Refound makes a stopped member the only voter of its group, under a new generation and in a
// higher term, and has it commit a command first. After a crash it can simply be called again.
func Refound(group types.RaftGroup, log Log, ballots *Ballots, self types.Member, term types.Term, command []byte) error {
	last, err := lastEntry(log)
	if err != nil {
		return err
	}
	if err := ballots.save(group, ballot{term: uint64(term), generation: self.Generation}); err != nil {
		return err
	}
	return log.StoreLogs([]*raft.Log{
		foundingEntry(last.Index+1, uint64(term), []types.Member{self}),
		{Index: last.Index + 2, Term: uint64(term), Type: raft.LogCommand, Data: command},
	})
}

// save hides a failure from Raft, which would panic. By then the Group is cut off, so nothing that
// rests on the unsaved ballot gets out.
func (s *ballotStore) save(next ballot) error {
	if next == s.saved {
		return nil
	}
	_ = s.g.write("save the term and vote", func() error { return s.g.config.Ballots.save(s.g.config.ID, next) })
	s.saved = next
	s.term.Store(next.term)
	s.g.endpoint.Changed()
	return nil
}

func (s *ballotStore) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case keyTerm:
		return s.save(ballot{value, s.saved.voteTerm, s.saved.candidate, s.saved.generation})
	case keyVoteTerm:
		// Held back until the candidate follows. Saved alone, a crash would pair it with the last one.
		s.voteTerm = value
		return nil
	}
	return unknownKey(key)
}

func (s *ballotStore) Set(key, value []byte) error {
	if string(key) != keyCandidate {
		return unknownKey(key)
	}
	return s.save(ballot{s.saved.term, s.voteTerm, string(value), s.saved.generation})
}

func (s *ballotStore) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case keyTerm:
		return s.saved.term, nil
	case keyVoteTerm:
		return s.saved.voteTerm, nil
	}
	return 0, unknownKey(key)
}

func (s *ballotStore) Get(key []byte) ([]byte, error) {
	if string(key) != keyCandidate {
		return nil, unknownKey(key)
	}
	if s.saved.candidate == "" {
		return nil, nil
	}
	return []byte(s.saved.candidate), nil
}

func unknownKey(key []byte) error { return fmt.Errorf("unknown key %q in the ballot store", key) }
