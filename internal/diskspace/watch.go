package diskspace

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/notify"
	"highwater/internal/units"
)

const (
	// interval is short, as a fast disk takes in tens of megabytes meanwhile.
	interval = 50 * time.Millisecond
	// With more than farBytes to spare, no disk reaches the floor within farInterval.
	farBytes    = 4 * units.GiB
	farInterval = 4 * interval
	// reserveName holds space for the day that another program takes all the rest.
	reserveName = ".reserve"
	maxReserve  = 64 * units.MiB
)

// Watcher knows a directory's Level. A nil one always has Ample room.
type Watcher struct {
	dir    string
	floor  int64
	logger hclog.Logger
	level  atomic.Uint32
	spare  atomic.Int64 // free bytes above the floor
	total  atomic.Int64

	reserved bool // or that was tried
}

// Watch takes a first look at a directory, and so frees the reserve if it is needed to start.
func Watch(dir string, floor int64, logger hclog.Logger) *Watcher {
	w := &Watcher{dir: dir, floor: floor, logger: logger}
	w.spare.Store(math.MaxInt64)
	w.check()
	return w
}

// Level returns the level as last seen.
func (w *Watcher) Level() Level {
	if w == nil {
		return Ample
	}
	return Level(w.level.Load())
}

// Fits reports whether that many more bytes would leave the room Ample.
func (w *Watcher) Fits(bytes int64) bool { return w == nil || bytes <= w.spare.Load() }

// Space returns the free and total bytes as last seen, or zeros if the file system does not tell.
func (w *Watcher) Space() (free, total int64) {
	if w == nil || w.total.Load() == 0 {
		return 0, 0
	}
	return w.spare.Load() + w.floor, w.total.Load()
}

// Run keeps the Level up to date until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for notify.Sleep(ctx, notify.UntilTick(w.pause())) {
		w.check()
	}
}

func (w *Watcher) pause() time.Duration {
	if w.Fits(farBytes) {
		return farInterval
	}
	return interval
}

func (w *Watcher) check() {
	usage, err := Measure(w.dir)
	if err != nil || usage.Total == 0 {
		return // writes will tell what is wrong, and some file systems have no size
	}
	free := usage.Free
	old := w.Level()
	level := old.next(free, w.floor)
	w.level.Store(uint32(level))
	w.spare.Store(free - w.floor)
	w.total.Store(usage.Total)
	switch {
	case old == Ample && level != Ample:
		w.logger.Warn("the disk is nearly full, so new records are refused; trim topics or add space",
			"directory", w.dir, "free_bytes", free, "log.disk.min.free.bytes", w.floor)
	case old != Ample && level == Ample:
		w.logger.Info("the disk has room again", "free_bytes", free)
	}
	if err := w.keepReserve(free); err != nil {
		w.logger.Warn("cannot keep a reserve of disk space", "error", err)
	}
}

func (w *Watcher) keepReserve(free int64) error {
	path, size := filepath.Join(w.dir, reserveName), min(w.floor/4, maxReserve)
	switch {
	case free < w.floor/4:
		w.reserved = false
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case !w.reserved && size > 0 && free >= w.floor+w.floor/8+size:
		w.reserved = true
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(allocate(f, size), f.Close())
	}
	return nil
}
