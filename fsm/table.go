package fsm

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"slices"

	"highwater/internal/wire"
)

// table holds the records of the coordinator that leads this partition. Only the partitions of the
// internal coordinator topic have any. Values are opaque here, and never changed in place.
type table map[string][]byte

// Table yields every key and value, in no particular order. The caller must not change a value.
func (s *State) Table() iter.Seq2[string, []byte] { return maps.All(s.table) }

// Put stores a coordinator's record.
type Put struct {
	Key   string
	Value []byte
}

func (c Put) String() string  { return fmt.Sprintf("put %q (%d bytes)", c.Key, len(c.Value)) }
func (Put) kind() commandKind { return kindPut }

func (c Put) encode(w *wire.Writer) {
	w.Text(c.Key)
	w.Bytes(c.Value)
}

func decodePut(r *wire.Reader) Command { return Put{Key: r.Text(), Value: r.Bytes()} }

func (c Put) apply(s *State) error {
	s.table[c.Key] = bytes.Clone(c.Value)
	return nil
}

// Remove deletes a coordinator's record, if there is one.
type Remove struct{ Key string }

func (c Remove) String() string        { return fmt.Sprintf("remove %q", c.Key) }
func (Remove) kind() commandKind       { return kindRemove }
func (c Remove) encode(w *wire.Writer) { w.Text(c.Key) }

func decodeRemove(r *wire.Reader) Command { return Remove{Key: r.Text()} }

func (c Remove) apply(s *State) error {
	delete(s.table, c.Key)
	return nil
}

func (t table) encode(w *wire.Writer) {
	w.Count(len(t))
	for _, key := range slices.Sorted(maps.Keys(t)) {
		w.Text(key)
		w.Bytes(t[key])
	}
}

func (t table) decode(r *wire.Reader) {
	for range r.Count(2) {
		key := r.Text()
		t[key] = bytes.Clone(r.Bytes())
	}
}
