package seglog

import (
	"fmt"

	"highwater/internal/types"
)

// Sync makes every appended entry durable.
func (l *Log) Sync() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.stopped != nil {
		return l.stopped
	}
	return l.sync()
}

// SyncThrough makes the entries up to i durable, as far as they have been appended. Appends go on
// meanwhile, and callers that overlap share a sync.
func (l *Log) SyncThrough(i types.Index) error {
	if i <= l.durable() {
		return nil
	}
	l.syncMu.Lock()
	var err error
	if i > l.durable() {
		err = l.flush()
	}
	l.syncMu.Unlock()
	if err == nil {
		return nil
	}
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.stopped != nil {
		return l.stopped
	}
	return l.poison(err)
}

func (l *Log) durable() types.Index {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.synced.last.Index
}

// sync needs writeMu. Until the next append, no other sync then has a reason to touch a file.
func (l *Log) sync() error {
	l.syncMu.Lock()
	err := l.flush()
	l.syncMu.Unlock()
	if err != nil {
		return l.poison(err)
	}
	return nil
}

// flush needs syncMu. After an error the caller poisons the log.
func (l *Log) flush() error {
	l.mu.RLock()
	from, to := l.synced, l.written
	l.mu.RUnlock()
	if l.failed != nil || from == to {
		return l.failed
	}
	if l.failed = l.active.Sync(); l.failed != nil {
		return l.failed
	}
	l.mu.Lock()
	l.synced = to
	l.mu.Unlock()
	l.failed = l.mark.set(to.last.Index)
	return l.failed
}

// poison stops the log, and drops what is not synced: the kernel may go on serving pages that it
// failed to write, and they must not pass for durable when the log is opened again. It needs writeMu.
func (l *Log) poison(cause error) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.failed = cause
	l.mu.Lock()
	l.cutTo(l.synced)
	l.mu.Unlock()
	if l.active.Truncate(l.synced.end.position) == nil {
		_ = l.active.Sync() // If the cut fails too, Open rewrites whatever is left.
	}
	return l.stop(cause)
}

func (l *Log) stop(cause error) error {
	l.stopped = fmt.Errorf("%w: %w", ErrPoisoned, cause)
	return l.stopped
}
