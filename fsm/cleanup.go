package fsm

import (
	"errors"
	"fmt"

	"highwater/internal/types"
	"highwater/internal/wire"
)

// errBeyondHighWatermark is the outcome of a Trim that would remove what is not committed.
var errBeyondHighWatermark = errors.New("the offset is beyond the high watermark")

// Trim moves the log start up to an offset. Each replica then deletes files in its own time.
type Trim struct{ Before types.Offset }

func (c Trim) String() string        { return fmt.Sprintf("trim before offset %d", c.Before) }
func (Trim) kind() commandKind       { return kindTrim }
func (c Trim) encode(w *wire.Writer) { w.Int(int64(c.Before)) }

func decodeTrim(r *wire.Reader) Command { return Trim{types.Offset(r.Int())} }

func (c Trim) apply(s *State) error {
	if c.Before > s.highWatermark {
		return errBeyondHighWatermark
	}
	s.logStart = max(s.logStart, c.Before)
	s.epochs.forgetBefore(s.logStart)
	s.aborted.forgetBefore(s.logStart)
	return nil
}

// TombstonesBefore returns the offset below which compaction may drop tombstones.
func (s *State) TombstonesBefore() types.Offset { return s.tombstonesBefore }

// ExpireTombstones says that every replica has compacted its log up to an offset, and that the
// tombstones below it have been kept for long enough.
type ExpireTombstones struct{ Before types.Offset }

func (c ExpireTombstones) String() string {
	return fmt.Sprintf("expire the tombstones before offset %d", c.Before)
}

func (ExpireTombstones) kind() commandKind       { return kindExpireTombstones }
func (c ExpireTombstones) encode(w *wire.Writer) { w.Int(int64(c.Before)) }

func decodeExpireTombstones(r *wire.Reader) Command { return ExpireTombstones{types.Offset(r.Int())} }

func (c ExpireTombstones) apply(s *State) error {
	s.tombstonesBefore = max(s.tombstonesBefore, min(c.Before, s.highWatermark))
	s.aborted.forgetBefore(s.tombstonesBefore) // their records are gone, and their markers will go
	return nil
}
