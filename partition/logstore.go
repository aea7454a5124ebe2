package partition

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/partition/seglog"
)

// logStore is the segment log as Raft sees it.
//
// Records and commands never pass through Raft itself. The leader submits a token, which StoreLogs
// exchanges for the Write that it stands for. GetLog gives an entry without its data, which the
// transport loads when it sends it. So the memory that Raft holds does not depend on entries' sizes.
type logStore struct{ r *Replica }

// An entry's Extensions say what it stands for: markToken and a token, or a seglog.Kind and the
// size of the data. Without them, a command is empty.
const (
	markToken      = 0xff
	extensionsSize = 9
)

func extensions(mark byte, value uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, extensionsSize), mark), value)
}

func parseExtensions(entry *raft.Log) (mark byte, value uint64) {
	if len(entry.Extensions) != extensionsSize {
		return byte(seglog.KindEmpty), 0
	}
	return entry.Extensions[0], binary.BigEndian.Uint64(entry.Extensions[1:])
}

func (s logStore) LastIndex() (uint64, error) { return uint64(s.r.log.Last().Index), nil }

func (s logStore) GetLog(index uint64, entry *raft.Log) error {
	h, err := s.r.log.Header(types.Index(index))
	if err == nil {
		*entry = raft.Log{Index: index, Term: uint64(h.Term), Extensions: extensions(byte(h.Kind), uint64(h.Size))}
		switch h.Kind {
		case seglog.KindNoop:
			entry.Type = raft.LogNoop
		case seglog.KindConfiguration:
			entry.Type = raft.LogConfiguration
			entry.Data, err = s.Load(entry)
		}
	}
	if errors.Is(err, seglog.ErrNotFound) {
		return raft.ErrLogNotFound
	}
	if s.r.noteReadError(err); err != nil && s.r.isPast(types.Index(index)) {
		// Only a follower that is far behind wants it, which is no reason to stop leading. No append
		// can follow term 0, and Load refuses it.
		*entry = raft.Log{Index: index}
		return nil
	}
	return err
}

// isPast reports whether Raft is done with an entry: it is applied, and votes do not go by it.
func (r *Replica) isPast(index types.Index) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return index <= r.state.Applied().Index && index < r.log.Last().Index
}

// Size implements transport.Payloads.
func (logStore) Size(entry *raft.Log) int {
	_, size := parseExtensions(entry)
	return int(size)
}

// HoldsRecords implements raftgroup.Archive. A marker does not count, as consumers wait for it.
func (s logStore) HoldsRecords(entry *raft.Log) bool {
	kind, size := parseExtensions(entry)
	if seglog.Kind(kind) == seglog.KindRecords && size == batch.MarkerBytes {
		data, err := s.Load(entry)
		return err != nil || !batch.Batch(data).Control()
	}
	return seglog.Kind(kind) == seglog.KindRecords
}

// Appended implements raftgroup.Archive.
func (s logStore) Appended() int64 { return s.r.appended.Load() }

// Load implements transport.Payloads. An index and a term name one entry for good, so the term
// shows whether the log was cut back since GetLog.
func (s logStore) Load(entry *raft.Log) ([]byte, error) {
	stored, err := s.r.log.Entry(types.Index(entry.Index))
	if err != nil {
		s.r.noteReadError(err)
		return nil, err
	}
	if uint64(stored.Term) != entry.Term {
		return nil, seglog.ErrNotFound
	}
	return stored.Data, nil
}

// StoreLogs syncs before it returns, as Raft then counts this copy toward the majority.
func (s logStore) StoreLogs(logs []*raft.Log) error {
	if err := s.AppendLogs(logs); err != nil {
		return err
	}
	return s.SyncThrough(types.Index(logs[len(logs)-1].Index))
}

// AppendLogs implements raftgroup.Overlap.
func (s logStore) AppendLogs(logs []*raft.Log) error {
	entries, err := s.r.prepare(logs)
	if err != nil {
		return err
	}
	return s.r.log.Append(entries)
}

// SyncThrough implements raftgroup.Overlap.
func (s logStore) SyncThrough(index types.Index) error {
	r := s.r
	if err := r.log.SyncThrough(index); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lead.synced(index)
	return nil
}

// prepare turns Raft's entries into the log's.
func (r *Replica) prepare(logs []*raft.Log) ([]seglog.Entry, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := make([]seglog.Entry, len(logs))
	next := r.log.Last().NextOffset
	for i, l := range logs {
		e := &entries[i]
		e.Index, e.Term, e.Data = types.Index(l.Index), types.Term(l.Term), l.Data
		switch mark, value := parseExtensions(l); {
		case l.Type == raft.LogConfiguration:
			e.Kind = seglog.KindConfiguration
		case l.Type != raft.LogCommand:
			e.Kind = seglog.KindNoop
		case len(l.Extensions) != 0 && len(l.Extensions) != extensionsSize: // it would be stored as empty, and so skipped
			return nil, fmt.Errorf("entry %d has %d bytes of extensions: %w", e.Index, len(l.Extensions), types.ErrNewerFormat)
		case mark != markToken:
			e.Kind = seglog.Kind(mark)
		default:
			e.Kind = seglog.KindEmpty // unless the write is still wanted, and admitted
			r.lead.sequence(token(value), e)
		}
		if e.Kind == seglog.KindRecords {
			b, err := batch.Parse(e.Data)
			if err != nil {
				return nil, fmt.Errorf("entry %d: %w", e.Index, err)
			}
			if b.BaseOffset() < next { // only a restore leaves a gap
				return nil, fmt.Errorf("entry %d starts at offset %d, but the log ends at %d", e.Index, b.BaseOffset(), next)
			}
			next, e.MaxTimestamp = b.NextOffset(), b.MaxTimestamp()
		}
		e.NextOffset = next
		r.appended.Add(int64(len(e.Data)))
		r.host.Tally.AppendedBytes.Add(int64(len(e.Data)))
	}
	return entries, nil
}

// DeleteRange cuts off a tail that a new leader has overruled. Raft may remove nothing else: the
// log is the data.
func (s logStore) DeleteRange(first, last uint64) error {
	s.r.mu.RLock()
	applied := s.r.state.Applied().Index
	s.r.mu.RUnlock()
	if types.Index(first) <= applied || types.Index(last) < s.r.log.Last().Index {
		return fmt.Errorf("entries %d to %d are not an uncommitted tail", first, last)
	}
	s.r.logger.Info("dropping entries that a deposed leader did not commit", "first_index", first, "last_index", last)
	return s.r.log.TruncateFrom(types.Index(first))
}
