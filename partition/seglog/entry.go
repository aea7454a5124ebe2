package seglog

import (
	"errors"
	"fmt"

	"highwater/internal/types"
)

// Kind says what an entry's payload is. The values are stored; zero is never valid.
type Kind uint8

// The kinds of entry.
const (
	KindRecords       Kind = iota + 1 // one Kafka record batch
	KindCommand                       // a command of the state machine
	KindEmpty                         // a Raft command with no data: a barrier or a rejected batch
	KindNoop                          // a new leader's first entry
	KindConfiguration                 // the members of the Raft group
)

// kindGap is the frame that ends a sparse segment whose last entry was removed. So every segment
// reaches up to the next, and one that lost its end is noticed. It never leaves the package.
const kindGap Kind = 0xff

var kindNames = [...]string{
	KindRecords: "records", KindCommand: "command", KindEmpty: "empty",
	KindNoop: "noop", KindConfiguration: "configuration",
}

func (k Kind) known() bool { return k >= KindRecords && int(k) < len(kindNames) }

// String returns the kind's name in lower case.
func (k Kind) String() string {
	if !k.known() {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return kindNames[k]
}

// MaxEntryBytes is the largest payload.
const MaxEntryBytes = 32 << 20

// Header is all that the log knows about an entry.
type Header struct {
	Index types.Index
	Term  types.Term
	Kind  Kind
	// NextOffset is the log end offset once this entry is appended.
	NextOffset types.Offset
	// MaxTimestamp is the latest time of a record in the entry. Append sets it to
	// types.NoTimestamp unless the kind is KindRecords.
	MaxTimestamp types.Timestamp
	// Size is the length of the payload. Append fills it in.
	Size int
}

// Entry is one entry of the log. Nobody may change Data once it is appended or returned.
type Entry struct {
	Header
	Data []byte
}

// complete fills in what the log derives from an entry, and checks that it can be stored.
func (e *Entry) complete() error {
	e.Size = len(e.Data)
	if e.Kind != KindRecords {
		e.MaxTimestamp = types.NoTimestamp
	}
	switch {
	case !e.Kind.known():
		return fmt.Errorf("entry %d is of unknown %v", e.Index, e.Kind)
	case e.Size > MaxEntryBytes:
		return fmt.Errorf("entry %d has %d bytes, and the limit is %d", e.Index, e.Size, MaxEntryBytes)
	}
	return nil
}

var (
	// ErrNotFound reports an index or offset outside the log.
	ErrNotFound = errors.New("no such entry in the log")
	// ErrClosed reports a call after Close.
	ErrClosed = errors.New("the log is closed")
	// errNewerFormat reports an intact file that only a later release can read.
	errNewerFormat = errors.New("written by a newer version of Highwater; upgrade this binary")
	// ErrPoisoned wraps the failure of a write or a sync. The log takes no more changes until it
	// is opened again, and has dropped what was not synced.
	ErrPoisoned = errors.New("the log stopped after a disk error")
)

// CorruptError reports damage: the disk answered, but not with what was written to it.
type CorruptError struct {
	Path     string
	Position int64
	Reason   string

	// mayBeTorn says that an interrupted append could have left the same bytes.
	mayBeTorn bool
}

// Error implements error.
func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %s", e.Path, e.Position, e.Reason)
}

func corrupt(path string, position int64, format string, args ...any) *CorruptError {
	return &CorruptError{Path: path, Position: position, Reason: fmt.Sprintf(format, args...)}
}

func isCorrupt(err error) bool {
	_, ok := errors.AsType[*CorruptError](err)
	return ok
}
