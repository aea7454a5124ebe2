package seglog

import (
	"cmp"
	"path/filepath"
	"time"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

const defaultCacheBytes = 8 << 20

// Open recovers the log in an existing directory, or starts one there. It ignores files that are
// not the log's, and reads entries only from the newest checkpoint on. It finishes an interrupted
// swap, removes drafts, cuts off a torn tail and syncs the rest. If it meets damage,
// it returns a *CorruptError and has changed no file.
func Open(dir string, o Options) (*Log, error) { return open(dir, o, false) }

func open(dir string, o Options, keepDrafts bool) (*Log, error) {
	if o.Cache == nil {
		o.Cache = NewCache(defaultCacheBytes)
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	l := &Log{
		fs:            cmp.Or(o.FS, vfs.OS),
		dir:           dir,
		now:           o.Now,
		indexInterval: cmp.Or(o.indexInterval, defaultIndexInterval),
		cache:         &logCache{Cache: o.Cache},
		limits:        o.Limits,
	}
	if o.Journal != nil {
		var err error
		if l.stream, err = o.Journal.Attach(filepath.Base(dir), l.flushSynced); err != nil {
			return nil, err
		}
	}
	r := recovery{Log: l, keepDrafts: keepDrafts}
	if err := r.examine(); err != nil {
		return nil, err
	}
	if err := r.settle(); err != nil {
		if l.active != nil {
			_ = l.active.Close()
		}
		return nil, err
	}
	return l, nil
}

// recovery fills in a Log that nobody else can see yet.
type recovery struct {
	*Log
	keepDrafts bool
	found      *directory
	markIntact bool
	proven     types.Index // entries up to here are known to have been synced
	provenEnd  int64       // where they end in the last segment
}

// examine only reads.
func (r *recovery) examine() (err error) {
	if r.found, err = listDirectory(r.fs, r.dir); err != nil {
		return err
	}
	if err := r.found.checkEnds(); err != nil || len(r.found.segments) == 0 {
		return err
	}
	r.segments, r.floor = r.found.segments, r.found.manifest.floor
	for _, s := range r.segments {
		info, err := r.fs.Stat(r.found.locate(s.fileName(segmentSuffix)))
		if err != nil {
			return err
		}
		s.size = info.Size
	}

	marked, err := readMark(r.fs, r.found.locate(markName))
	if r.markIntact = err == nil; err != nil && !absent(err) {
		return err
	}
	if r.recovered, r.loose, err = r.found.newestCheckpoint(r.fs); err != nil {
		return err
	}
	if err := r.found.checkRecoverable(r.recovered); err != nil {
		return err
	}
	r.saved, r.committed = r.recovered.Index, r.recovered.Index
	r.proven = max(marked, r.committed)

	first := r.segmentOf(max(r.committed, r.floor.Index+1))
	r.written.last = r.floor
	for n := first; n < len(r.segments); n++ {
		if err := r.replaySegment(n, n == first); err != nil {
			return err
		}
	}
	return r.checkNoGap()
}

func (r *recovery) replaySegment(n int, first bool) error {
	s := r.segments[n]
	w, err := s.walk(r.fs, s.size, forPayloads)
	if err != nil {
		return err
	}
	defer w.close()
	if err := s.checkDense(); err != nil {
		return err
	}
	s.index = emptyIndex(s.segmentName)
	if !first || s.first == r.floor.Index+1 {
		if err := s.checkFollows(r.written.last.Term); err != nil {
			return err
		}
	}
	if first {
		r.skipCommitted(s)
	}

	w.at, w.applied, r.provenEnd = s.index.last, r.committed, segmentHeaderSize
	visit := func(at cursor, e Entry) error {
		s.index.note(at, r.indexInterval)
		if r.written.last = e.Header; e.Index <= r.proven {
			r.provenEnd = w.at.position
		}
		return r.recovered.checkEntry(w.path, at, e.Header)
	}
	if n+1 < len(r.segments) {
		err = w.replaySealed(r.segments[n+1].segmentName, visit)
		s.index.seal(w.at)
		return err
	}
	err = w.replayLast(r.proven, visit)
	r.written.end = w.at
	return err
}

// skipCommitted takes the slots up to the checkpoint from the index file, so that replay starts there.
func (r *recovery) skipCommitted(s *segment) {
	if file, ok := s.openIndex(r.fs); ok {
		s.index.last, s.index.stored, _ = file.search(file.slots, atOrBefore(r.committed))
		_ = file.Close()
	}
}

// checkNoGap makes sure that no segment between the first and the last is missing. As long as their
// number is right, it reads nothing.
func (r *recovery) checkNoGap() error {
	if countGone(r.activeSegment(), len(r.segments)) == r.found.manifest.gone {
		return nil
	}
	var want uint64
	for n, s := range r.segments {
		h, err := s.readHeader(r.fs)
		if err != nil {
			return err
		}
		if n > 0 && h.ordinal != want {
			return corrupt(s.path(segmentSuffix), 0, "it is segment %d of the log, where segment %d belongs: a segment file is missing", h.ordinal, want)
		}
		want = h.nextOrdinal()
	}
	return nil
}

// settle makes what examine found durable, and opens the last segment for writing.
func (r *recovery) settle() error {
	if err := r.found.tidy(r.fs, r.keepDrafts); err != nil {
		return err
	}
	if len(r.segments) == 0 {
		s, err := r.stageSegment(segmentHeader{segmentName: segmentName{first: 1}})
		if err == nil {
			err = vfs.Publish(r.fs, s.path(segmentSuffix))
		}
		if err != nil {
			return err
		}
		r.segments, r.written.end, r.provenEnd = []*segment{s}, s.start(), s.size
	}
	if err := r.settleLastSegment(); err != nil {
		return err
	}
	if err := r.fs.SyncDir(r.dir); err != nil {
		return err
	}
	r.synced, r.flushed = r.written, r.written.last.Index
	for _, s := range r.segments {
		r.size += s.size
	}
	r.mend()
	return r.settleMark()
}

// mend writes again what was lost of the files that the log can do without. A full disk may refuse.
func (r *recovery) mend() {
	_ = r.storeIndexes(r.committed) // Spares the next Open a long scan.
	_ = r.keepSpare(r.floor.Index)
	if r.found.degraded != nil {
		_ = vfs.WriteFileAtomic(r.fs, r.found.join(manifestName), r.found.manifest.encode())
	}
}

func (r *recovery) settleLastSegment() error {
	s, end := r.activeSegment(), r.written.end.position
	if err := r.activate(s); err != nil {
		return err
	}
	if s.size > end {
		if err := r.active.Truncate(end); err != nil {
			return err
		}
		s.size = end
	}
	// Frames not known to be synced may be what a failed sync left readable in the page cache.
	// Only writing them again makes the next sync cover them.
	const chunk = 1 << 20
	buffer := make([]byte, min(chunk, end-r.provenEnd))
	for position := r.provenEnd; position < end; position += chunk {
		b := buffer[:min(chunk, end-position)]
		if n, err := r.active.ReadAt(b, position); n < len(b) {
			return err
		}
		if err := r.active.WriteAt(position, b); err != nil {
			return err
		}
	}
	return r.active.Sync()
}

func (r *recovery) settleMark() error {
	path, synced := r.found.join(markName), r.synced.last.Index
	if !r.markIntact {
		if err := vfs.WriteFileAtomic(r.fs, path, encodeMark(synced)); err != nil {
			return err
		}
	}
	r.mark = mark{fs: r.fs, path: path}
	return r.mark.set(synced)
}
