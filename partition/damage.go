package partition

import (
	"errors"
	"sync/atomic"
	"time"

	"highwater/partition/seglog"
)

// ioErrorMemory is how long a read error other than a bad checksum counts. The disk may recover.
const ioErrorMemory = 30 * time.Second

// Damage remembers that a replica could not read its log. Such a replica gives the leadership to
// an intact one, but goes on voting and storing: its recent entries are as good as before.
// The zero value is no damage. It outlasts a Replica, as the damage may be what stops that.
type Damage struct{ last atomic.Pointer[readError] }

type readError struct {
	error
	until time.Time // zero for good
}

// Err returns what could not be read, or nil.
func (d *Damage) Err() error {
	if e := d.last.Load(); e != nil && (e.until.IsZero() || time.Now().Before(e.until)) {
		return e.error
	}
	return nil
}

func (r *Replica) noteReadError(err error) {
	if err == nil || errors.Is(err, seglog.ErrNotFound) || errors.Is(err, seglog.ErrClosed) {
		return
	}
	if r.damage.Err() == nil {
		r.logger.Error("cannot read the log; another replica will lead if it can", "error", err)
	}
	if _, corrupt := errors.AsType[*seglog.CorruptError](err); corrupt {
		r.damage.last.Store(&readError{error: err})
	} else if r.damage.Err() == nil {
		r.damage.last.Store(&readError{err, time.Now().Add(ioErrorMemory)})
	}
}
