package seglog

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// Stored is an entry with its place on disk.
type Stored struct {
	Entry
	// BaseOffset is the NextOffset of the entry before, or the segment's base. A gap may follow it.
	BaseOffset types.Offset
	Path       string
	Position   int64
}

// Report is what Scan found.
type Report struct {
	Segments int
	Bytes    int64 // in the segment files
	Entries  int64 // that were intact
	// Start is where the first segment that was scanned starts.
	Start Boundary
	// Floor and Last are as a Log gives them. Of a single segment, Last is its last entry.
	Floor, Last Header
	// Checkpoint is the index of the newest intact checkpoint, or 0.
	Checkpoint types.Index
	// Torn is what a crash left of an unfinished append, if anything. It is no damage.
	Torn *TornTail
	// Damage lists what is wrong with the segments, at most one place in each.
	Damage []*CorruptError
	// Rebuildable lists damage to other files. It costs no entry, since Open does without them.
	Rebuildable []*CorruptError
	// Degraded is damage to one of the manifest's two copies. Open mends it; the file must not be deleted.
	Degraded *CorruptError
}

// TornTail is the end of the last segment, which Open would cut off.
type TornTail struct {
	Path            string
	Position, Bytes int64
}

// Scan checks every checksum of a log's directory, or of one segment file and what belongs to it,
// and hands each intact entry to visit, in order. After damage it goes on with the next segment.
// It changes nothing. On a log in use, it may take a write for a torn tail, or a truncation for damage.
//
// Damage is in the report. The error is visit's, an I/O error, or errNewerFormat.
func Scan(fs vfs.FS, path string, visit func(Stored) error) (Report, error) {
	return scan(fs, path, defaultIndexInterval, visit)
}

func scan(fs vfs.FS, path string, indexInterval int64, visit func(Stored) error) (Report, error) {
	info, err := fs.Stat(path)
	if err != nil {
		return Report{}, err
	}
	s := scanner{fs: fs, visit: visit, indexInterval: indexInterval, checkpoints: map[types.Index]Checkpoint{}}
	if info.IsDir {
		err = s.scanDirectory(path)
	} else {
		err = s.scanFile(path, info.Size)
	}
	return s.Report, err
}

type scanner struct {
	Report
	fs            vfs.FS
	visit         func(Stored) error
	indexInterval int64
	proven        types.Index                // entries up to here are known to have been synced
	checkpoints   map[types.Index]Checkpoint // without their states
}

// note moves err to a list if it is damage, and returns it otherwise.
func note(list *[]*CorruptError, err error) error {
	if bad, ok := errors.AsType[*CorruptError](err); ok {
		*list = append(*list, bad)
		return nil
	}
	return err
}

// noteRebuildable is note for a file that may also be missing.
func (s *scanner) noteRebuildable(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return note(&s.Rebuildable, err)
}

func (s *scanner) scanDirectory(path string) error {
	d, err := s.survey(path)
	if err != nil {
		return err
	}
	if err := note(&s.Damage, d.checkEnds()); err != nil {
		return err
	}
	for n, seg := range d.segments {
		if seg.first == s.Floor.Index+1 {
			s.Last = s.Floor
		}
		if err := note(&s.Damage, s.scanSegment(d, n)); err != nil {
			return err
		}
	}
	return note(&s.Damage, d.checkRecoverable(s.checkpoints[s.Checkpoint]))
}

func (s *scanner) scanFile(path string, size int64) error {
	name, suffix := parseName(filepath.Base(path))
	if suffix != segmentSuffix {
		return note(&s.Damage, s.scanStray(path, size))
	}
	d, err := s.survey(filepath.Dir(path))
	if err != nil {
		return err
	}
	n := slices.IndexFunc(d.segments, func(seg *segment) bool { return seg.segmentName == name })
	if n < 0 {
		return fmt.Errorf("%s: %w", path, os.ErrNotExist)
	}
	return note(&s.Damage, s.scanSegment(d, n))
}

// survey reads the mark and every checkpoint. It lists the directory again after those that change, so
// that if the log is in use after all, they do not vouch for a segment that is newer than the listing.
func (s *scanner) survey(path string) (*directory, error) {
	d, err := listDirectory(s.fs, path)
	if err != nil {
		return nil, err
	}
	marked, err := readMark(s.fs, d.locate(markName))
	if err := s.noteRebuildable(err); err != nil {
		return nil, err
	}
	for _, name := range []string{recoveryName, spareName} {
		if err := s.addCheckpoint(d.locate(name)); err != nil {
			return nil, err
		}
	}
	if d, err = listDirectory(s.fs, path); err != nil {
		return nil, err
	}
	for _, n := range d.bases {
		if err := s.addCheckpoint(d.locate(n.fileName(checkpointSuffix))); err != nil {
			return nil, err
		}
	}
	s.proven, s.Floor, s.Degraded = max(marked, s.Checkpoint), d.manifest.floor, d.degraded
	return d, nil
}

func (s *scanner) addCheckpoint(path string) error {
	c, err := readCheckpoint(s.fs, path)
	if err == nil {
		s.checkpoints[c.Index] = Checkpoint{Index: c.Index, Term: c.Term}
		s.Checkpoint = max(s.Checkpoint, c.Index)
	}
	return s.noteRebuildable(err)
}

func (s *scanner) scanSegment(d *directory, n int) error {
	seg := d.segments[n]
	if s.Segments == 0 {
		s.Start = Boundary{First: seg.first, Base: seg.base}
	}
	info, err := s.fs.Stat(d.locate(seg.fileName(segmentSuffix)))
	if err != nil {
		return err
	}
	s.Segments, s.Bytes = s.Segments+1, s.Bytes+info.Size
	w, err := seg.walk(s.fs, info.Size, forPayloads)
	if err != nil {
		return err
	}
	defer w.close()
	archived := seg.first <= s.Floor.Index
	if !archived && d.broken == nil {
		if err := seg.checkDense(); err != nil {
			return err
		}
	}
	if !archived && !w.sparse && s.Last.Index+1 == seg.first {
		if err := seg.checkFollows(s.Last.Term); err != nil {
			return err
		}
	}

	want := emptyIndex(seg.segmentName)
	visit := func(at cursor, e Entry) error {
		want.note(at, s.indexInterval)
		return s.entry(w, at, e)
	}
	if n+1 == len(d.segments) {
		err = s.replayLast(w, visit)
	} else if err = w.replaySealed(d.segments[n+1].segmentName, visit); err == nil {
		want.seal(w.at)
	}
	if !d.has(seg.fileName(indexSuffix)) {
		return err
	}
	// Slots beyond the checkpoint may be torn, and Open ignores them.
	durable := want.pending[:want.countPending(atOrBefore(max(s.Checkpoint, s.Floor.Index+1)))]
	return cmp.Or(s.noteRebuildable(s.checkIndex(seg, durable)), err)
}

// checkIndex compares the start of a segment's index file with the slots that it should hold.
func (s *scanner) checkIndex(seg *segment, want []cursor) error {
	path := seg.path(indexSuffix)
	b, err := vfs.ReadFile(s.fs, path)
	if err != nil {
		return err
	}
	if err := checkPreamble(indexMagic, b); err != nil {
		return blame(path, err)
	}
	for n, c := range want {
		position := slotPosition(n)
		if position+slotSize > int64(len(b)) {
			return corrupt(path, position, "the slot of entry %d is missing", c.index)
		}
		if got, ok := decodeSlot(b[position:], seg.header.Load().salt, n); !ok || got != c {
			return corrupt(path, position, "the slot of entry %d is wrong", c.index)
		}
	}
	return nil
}

// scanStray scans a segment that was copied under another name, on its own evidence alone.
func (s *scanner) scanStray(path string, size int64) error {
	file, err := s.fs.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	magic := make([]byte, len(segmentMagic))
	if !readFull(file, magic, 0) || string(magic) != segmentMagic {
		return fmt.Errorf("%s is not a segment file; those end in %s", path, segmentSuffix)
	}
	s.Segments, s.Bytes = 1, size
	h, err := readSegmentHeader(file, path)
	if err != nil {
		return err
	}
	s.Start = Boundary{First: h.first, Base: h.base}
	w := h.walk(file, path, size, forPayloads)
	return s.replayLast(w, func(at cursor, e Entry) error { return s.entry(w, at, e) })
}

func (s *scanner) replayLast(w *walker, visit func(cursor, Entry) error) error {
	err := w.replayLast(s.proven, visit)
	if err == nil && w.at.position < w.size {
		s.Torn = &TornTail{Path: w.path, Position: w.at.position, Bytes: w.size - w.at.position}
	}
	return err
}

func (s *scanner) entry(w *walker, at cursor, e Entry) error {
	if e.Kind == kindGap {
		return nil
	}
	if err := s.checkpoints[e.Index].checkEntry(w.path, at, e.Header); err != nil && !w.sparse {
		return err
	}
	s.Entries, s.Last = s.Entries+1, e.Header
	return s.visit(Stored{Entry: e, BaseOffset: at.offset, Path: w.path, Position: at.position})
}
