package partition

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"highwater/internal/types"
	"highwater/partition/seglog"
)

// ioErrorMemory is how long a read error other than a bad checksum counts. The disk may recover.
const ioErrorMemory = 30 * time.Second

// Damage remembers what a replica could not read, until that is mended. Such a replica gives the
// leadership to an intact one, but goes on voting and storing: its recent entries are as good as
// before. The zero value is no damage. It outlasts a Replica, as the damage may be what stops that.
type Damage struct {
	// Noted, if set, is called when there is news. It must not block, or use the Damage.
	Noted func()

	mu       sync.Mutex // guards the fields below
	findings []finding  // at most one for each file, oldest first
	ioError  error
	ioUntil  time.Time
}

type finding struct {
	found *seglog.CorruptError
	// beyond is why the last attempt could not mend the file, if that was for want of a good copy.
	beyond *seglog.HolesError
}

// Err returns what could not be read, or nil.
func (d *Damage) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := slices.IndexFunc(d.findings, func(f finding) bool { return f.beyond != nil }); i >= 0 {
		return d.findings[i].beyond
	}
	switch {
	case len(d.findings) > 0:
		return d.findings[0].found
	case d.ioError != nil && time.Now().Before(d.ioUntil):
		return d.ioError
	}
	return nil
}

// Mendable reports whether some file is known to be damaged or missing, so that Files.Mend has work.
func (d *Damage) Mendable() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.findings) > 0
}

// Unreadable returns the offsets of which no good copy could be had, in order.
func (d *Damage) Unreadable() (ranges []types.OffsetRange) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.findings {
		if f.beyond != nil {
			ranges = append(ranges, f.beyond.Offsets...)
		}
	}
	slices.SortFunc(ranges, func(a, b types.OffsetRange) int { return cmp.Compare(a.Start, b.Start) })
	return slices.Compact(ranges)
}

// Note records the failure of a read, and reports whether it is news.
func (d *Damage) Note(err error) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	bad, corrupt := errors.AsType[*seglog.CorruptError](err)
	switch {
	case corrupt && d.find(bad.Path) < 0:
		d.findings = append(d.findings, finding{found: bad})
	case !corrupt && time.Now().After(d.ioUntil):
		d.ioError, d.ioUntil = err, time.Now().Add(ioErrorMemory)
	default:
		return false
	}
	if d.Noted != nil {
		d.Noted()
	}
	return true
}

func (d *Damage) find(path string) int {
	return slices.IndexFunc(d.findings, func(f finding) bool { return f.found.Path == path })
}

func (d *Damage) suspects() (found []*seglog.CorruptError) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, f := range d.findings {
		found = append(found, f.found)
	}
	return found
}

// settle records how the attempt to mend a file has ended.
func (d *Damage) settle(path string, outcome error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := d.find(path)
	if holes, ok := errors.AsType[*seglog.HolesError](outcome); ok {
		d.findings[i].beyond = holes
	} else if outcome == nil {
		d.findings = slices.Delete(d.findings, i, i+1)
	}
}

// noteReadError is told the outcome of every read of the log. Damage so starts its own repair.
func (r *Replica) noteReadError(err error) {
	if err == nil || errors.Is(err, seglog.ErrNotFound) || errors.Is(err, seglog.ErrClosed) {
		return
	}
	if r.damage.Note(err) {
		r.logger.Error("cannot read the log; another replica will lead if it can", "error", err)
	}
}
