package raftgroup

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"highwater/internal/types"
	"highwater/transport"
)

// guardedLog turns a fault of the log into the end of its Group. Raft would panic on a failed
// read, and go on with a wrong idea of its last index after a failed write.
type guardedLog struct{ g *Group }

// FirstIndex shows Raft nothing to trim. That also keeps every leader from reading its oldest entry
// every ten seconds, for a metric.
func (guardedLog) FirstIndex() (uint64, error) { return 0, nil }

func (l guardedLog) LastIndex() (uint64, error) {
	last, err := lastEntry(l.g.config.Log)
	return last.Index, err
}

// lastEntry vouches for the last index with that entry's checksum. A damaged bolt page can give
// any number, and a different one each time; Raft would try to read that many entries.
func lastEntry(log Log) (last raft.Log, err error) {
	index, err := log.LastIndex()
	if err == nil && index > 0 {
		err = log.GetLog(index, &last)
	}
	if err != nil {
		return raft.Log{}, fmt.Errorf("read the last entry: %w", err)
	}
	return last, nil
}

func (l guardedLog) GetLog(index uint64, entry *raft.Log) error {
	if l.g.ctx.Err() == nil {
		err := l.g.config.Log.GetLog(index, entry)
		if err == nil {
			return nil
		}
		archived := types.Index(index) <= l.g.config.Archive.Floor().Index && index > 0
		if errors.Is(err, raft.ErrLogNotFound) && archived && l.g.isLeader() {
			// Raft would turn to a snapshot. The transport sees where the append starts, and sends none of it.
			*entry = raft.Log{Index: index, Type: raft.LogNoop}
			return nil
		}
		if errors.Is(err, raft.ErrLogNotFound) && (archived || l.beyondEnd(index)) {
			return raft.ErrLogNotFound // bare, as Raft compares with ==
		}
		l.g.Fail(fmt.Errorf("read entry %d: %w", index, err))
	}
	// The instance is cut off, so this made-up entry reaches neither a peer nor the state machine.
	*entry = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

func (g *Group) isLeader() bool { return (*host)(g).Role() == raft.Leader }

// beyondEnd reports whether an entry that was not found is rightly absent. It looks twice, as a
// deposed leader's replication can race with its log being cut and filled again.
func (l guardedLog) beyondEnd(index uint64) bool {
	last, err := l.g.config.Log.LastIndex()
	return err == nil && (index == 0 || index > last || l.g.config.Log.GetLog(index, new(raft.Log)) == nil)
}

func (l guardedLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l guardedLog) StoreLogs(entries []*raft.Log) error {
	l.g.endpoint.Appending(positionOf(entries[len(entries)-1]))
	for _, e := range entries {
		if e.Type == raft.LogConfiguration {
			l.g.roster.mayChange(e.Index)
		}
	}
	if l.g.overlaps(entries) {
		return l.g.appendAndSyncLater(entries)
	}
	return l.g.write("append to the log", func() error { return l.g.config.Log.StoreLogs(entries) })
}

func positionOf(entry *raft.Log) types.Position {
	return types.Position{Index: types.Index(entry.Index), Term: types.Term(entry.Term)}
}

func (l guardedLog) DeleteRange(first, last uint64) error {
	l.g.roster.mayChange(first)
	return l.g.write("truncate the log", func() error { return l.g.config.Log.DeleteRange(first, last) })
}

// write makes a change unless the Group has ended, and ends it if the change fails.
func (g *Group) write(what string, change func() error) error {
	if g.ctx.Err() == nil {
		if g.config.StallTimeout > 0 {
			defer g.endWrite(g.beginWrite())
		}
		if err := change(); err != nil {
			g.Fail(fmt.Errorf("%s: %w", what, err))
		}
	}
	return g.Err()
}

// stateMachine passes committed entries to the Group's owner.
type stateMachine struct{ g *Group }

var _ raft.BatchingFSM = stateMachine{}

func (m stateMachine) Apply(entry *raft.Log) any { return m.ApplyBatch([]*raft.Log{entry})[0] }

func (m stateMachine) ApplyBatch(entries []*raft.Log) []any {
	m.g.roster.applied.Store(entries[len(entries)-1].Index)
	_ = m.g.write("apply committed entries", func() error { return m.g.config.Apply(entries) }) // the owner sees Done
	if slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type == raft.LogConfiguration }) {
		m.g.endpoint.Changed()
	}
	return make([]any, len(entries))
}

var errNoSnapshots = errors.New("the state machine keeps its own checkpoints")

func (stateMachine) Snapshot() (raft.FSMSnapshot, error) { return nil, errNoSnapshots }
func (stateMachine) Restore(io.ReadCloser) error         { return errNoSnapshots }

// Recovery describes the checkpoint that a state machine has loaded. The zero value is none.
type Recovery struct {
	Index              types.Index
	Term               types.Term
	Configuration      []byte // the latest up to Index, in Raft's encoding
	ConfigurationIndex types.Index
}

// recoverySnapshot shows Raft a checkpoint while it starts, so that it need not read the whole
// log. Afterwards it shows none: a follower that installed one would lack the records.
type recoverySnapshot struct {
	recovery  Recovery
	withdrawn atomic.Bool
}

func (s *recoverySnapshot) List() ([]*raft.SnapshotMeta, error) {
	if s.recovery.Index == 0 || s.withdrawn.Load() {
		return nil, nil
	}
	configuration, err := transport.DecodeConfiguration(s.recovery.Configuration)
	return []*raft.SnapshotMeta{{
		Version:            raft.SnapshotVersionMax,
		ID:                 "recovery",
		Index:              uint64(s.recovery.Index),
		Term:               uint64(s.recovery.Term),
		Configuration:      configuration,
		ConfigurationIndex: uint64(s.recovery.ConfigurationIndex),
	}}, err
}

func (*recoverySnapshot) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return nil, nil, errNoSnapshots
}

func (*recoverySnapshot) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errNoSnapshots
}
