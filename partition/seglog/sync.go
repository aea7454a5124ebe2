package seglog

import (
	"cmp"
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
	return l.poisonIf(l.syncing(l.syncCheaply))
}

// SyncThrough makes the entries up to i durable, as far as they have been appended. Appends go on
// meanwhile, and callers that overlap share a sync.
func (l *Log) SyncThrough(i types.Index) error {
	if i <= l.durable() {
		return nil
	}
	return l.poisonBeside(l.syncing(func() error {
		if i <= l.durable() {
			return nil
		}
		return l.syncCheaply()
	}))
}

func (l *Log) durable() types.Index {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.synced.last.Index
}

// sync makes the segment itself durable. It needs writeMu. Until the next append, no other sync
// then has a reason to touch a file.
func (l *Log) sync() error { return l.poisonIf(l.syncing(l.syncSegment)) }

// poisonBeside is poisonIf for a caller without writeMu.
func (l *Log) poisonBeside(err error) error {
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

// syncing runs a sync, unless one has failed before.
func (l *Log) syncing(sync func() error) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.failure(); err != nil {
		return err
	}
	return sync()
}

// fail notes an error, if there is one, after which no sync can be trusted.
func (l *Log) fail(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = cmp.Or(l.failed, err)
	return err
}

// endSyncs is fail, and returns once no sync is under way.
func (l *Log) endSyncs(cause error) {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.flushMu.Lock()
	defer l.flushMu.Unlock()
	_ = l.fail(cause)
}

func (l *Log) failure() error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.failed
}

// syncCheaply commits the new frames to the journal, if they are few and it takes them.
func (l *Log) syncCheaply() error {
	l.mu.Lock()
	s, from, to, frames := l.segments[len(l.segments)-1], l.synced, l.written, l.backlog
	l.backlog = nil
	l.mu.Unlock()
	if from == to {
		return nil
	}
	size := 0
	for _, b := range frames {
		size += len(b)
	}
	e := extent{segmentName: s.segmentName, salt: s.header.Load().salt, position: from.end.position, last: to.last.Index}
	if int64(size) != to.end.position-e.position || !l.stream.Commit(e.encode(), frames) {
		return l.syncSegment()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.synced = to
	return nil
}

// syncSegment needs syncMu.
func (l *Log) syncSegment() error {
	l.mu.Lock()
	to := l.written
	l.backlog = nil
	l.mu.Unlock()
	l.flushMu.Lock()
	defer l.flushMu.Unlock()
	return l.flush(to)
}

// flushThrough makes the segments themselves hold the entries up to i. If they do, it waits for nothing.
func (l *Log) flushThrough(i types.Index) error {
	if err := l.SyncThrough(i); err != nil {
		return err
	}
	l.mu.RLock()
	flushed := i <= l.flushed
	l.mu.RUnlock()
	if flushed {
		return nil
	}
	return l.poisonBeside(l.flushSynced())
}

// flushSynced makes the segment itself hold what has been synced. That can take long, so it lets
// commits to the journal go on. Nor does it wait for the writer, which may be waiting for the
// journal: a failure poisons the log at its next sync.
func (l *Log) flushSynced() error {
	l.syncMu.Lock()
	l.flushMu.Lock()
	l.mu.RLock()
	to := l.synced
	l.mu.RUnlock()
	l.syncMu.Unlock()
	err := l.flush(to)
	l.flushMu.Unlock()
	if err != nil {
		l.endSyncs(err) // The journal is about to replay the log's records, and must have the last.
	}
	return err
}

// flush syncs the segment, unless it is durable up to a tip. It needs flushMu.
func (l *Log) flush(to tip) error {
	if err := l.failure(); err != nil || to.last.Index <= l.flushed {
		return err
	}
	if err := l.active.Sync(); err != nil {
		return l.fail(err)
	}
	l.mu.Lock()
	if l.flushed = to.last.Index; l.flushed > l.synced.last.Index {
		l.synced = to
	}
	l.mu.Unlock()
	return l.fail(l.mark.set(l.flushed))
}

// void keeps the journal from ever writing to the log's files what they have had so far.
func (l *Log) void() error {
	if l.stream == nil {
		return nil
	}
	return l.stream.Void()
}

func (l *Log) poisonIf(err error) error {
	if err != nil {
		return l.poison(err)
	}
	return nil
}

// poison stops the log, and drops what is not synced: the kernel may go on serving pages that it
// failed to write, and they must not pass for durable when the log is opened again. It needs writeMu.
func (l *Log) poison(cause error) error {
	stopped := l.stop(cause)
	l.mu.Lock()
	l.cutTo(l.synced)
	l.mu.Unlock()
	if l.active.Truncate(l.synced.end.position) == nil {
		_ = l.active.Sync() // If the cut fails too, Open rewrites whatever is left.
	}
	return stopped
}

// stop ends all changes and syncs. What only the journal has for certain, that now writes again.
func (l *Log) stop(cause error) error {
	l.endSyncs(cause)
	if l.stream != nil {
		l.stream.Abandon()
	}
	l.stopped = fmt.Errorf("%w: %w", ErrPoisoned, cause)
	return l.stopped
}
