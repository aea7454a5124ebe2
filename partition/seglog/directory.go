package seglog

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

const (
	segmentSuffix    = ".log"
	indexSuffix      = ".index"
	checkpointSuffix = ".checkpoint"
	recoveryName     = "recovery" + checkpointSuffix
	markName         = "synced"
	spareName        = "spare" + checkpointSuffix
	manifestName     = "manifest"
	intentName       = manifestName + ".next"
)

// directory is a log's files as they are once a pending swap is finished. It leaves out those that
// are not the log's.
type directory struct {
	path     string
	manifest manifest
	broken   *CorruptError // why the manifest is unknown
	degraded *CorruptError // why only one copy of it is intact
	pending  *swap

	segments []*segment        // oldest first
	bases    []segmentName     // of the base checkpoints, oldest first
	staged   map[string]uint64 // the files that still have the name of a draft
	temps    []string          // left by an interrupted vfs.WriteFileAtomic
	drafts   []string          // that no swap has claimed
	names    []string          // of all finished files
}

func listDirectory(fs vfs.FS, path string) (*directory, error) {
	names, err := fs.ReadDir(path)
	if err != nil {
		return nil, err
	}
	d := &directory{path: path, manifest: manifest{start: 1}}
	for _, full := range names {
		switch name, temp := strings.CutSuffix(full, vfs.TempSuffix); {
		case isDraftName(full):
			d.drafts = append(d.drafts, full)
		case !isLogFile(name):
		case temp:
			d.temps = append(d.temps, full)
		default:
			d.names = append(d.names, name)
		}
	}
	if err := d.readManifest(fs); err != nil {
		return nil, err
	}
	d.sortNames()
	return d, nil
}

func isLogFile(name string) bool {
	_, suffix := parseName(name)
	return suffix != "" || slices.Contains([]string{recoveryName, spareName, markName, manifestName, intentName}, name)
}

// Exists reports whether the directory holds a log, or what is left of one.
func Exists(fs vfs.FS, dir string) (bool, error) {
	names, err := fs.ReadDir(dir)
	return slices.ContainsFunc(names, isLogFile), err
}

func (d *directory) has(name string) bool {
	_, found := slices.BinarySearch(d.names, name)
	return found
}

func (d *directory) readManifest(fs vfs.FS) error {
	name := manifestName
	if d.has(intentName) {
		name = intentName
	} else if !d.has(name) {
		return nil
	}
	m, degraded, err := readManifest(fs, d.join(name))
	if bad, ok := errors.AsType[*CorruptError](err); ok {
		d.broken = bad
		return nil
	}
	if err != nil {
		return err
	}
	if d.manifest, d.degraded = m, degraded; name == intentName {
		d.foresee(&swap{manifest: m, fs: fs, dir: d.path})
	}
	return nil
}

// foresee changes the names as finishing the swap will.
func (d *directory) foresee(s *swap) {
	d.pending, d.staged = s, map[string]uint64{}
	s.doom(d.names)
	d.names = slices.DeleteFunc(d.names, s.dooms)
	for _, m := range s.moves {
		if n := slices.Index(d.drafts, draftName(m.draft)); n >= 0 {
			d.drafts, d.names = slices.Delete(d.drafts, n, n+1), append(d.names, m.name)
			d.staged[m.name] = m.draft
		}
	}
	slices.Sort(d.names)
	d.names = slices.Compact(d.names)
}

func (d *directory) sortNames() {
	for _, name := range d.names {
		switch n, suffix := parseName(name); suffix {
		case checkpointSuffix:
			d.bases = append(d.bases, n)
		case segmentSuffix:
			// A base sorts before its segment.
			s := &segment{segmentName: n, dir: d.path, hasBase: len(d.bases) > 0 && d.bases[len(d.bases)-1] == n}
			s.staged.Store(d.staged[name])
			d.segments = append(d.segments, s)
		}
	}
}

// parseName is the inverse of segmentName.fileName. It gives no suffix for any other name.
func parseName(name string) (n segmentName, suffix string) {
	suffix = filepath.Ext(name)
	if !slices.Contains([]string{segmentSuffix, indexSuffix, checkpointSuffix}, suffix) {
		return segmentName{}, ""
	}
	base, first, _ := strings.Cut(strings.TrimSuffix(name, suffix), "-")
	offset, _ := strconv.ParseUint(base, 10, 63)
	index, _ := strconv.ParseUint(first, 10, 64)
	n = segmentName{base: types.Offset(offset), first: types.Index(index)}
	if index == 0 || n.fileName(suffix) != name {
		return segmentName{}, ""
	}
	return n, suffix
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

// locate returns the path of the file that has the name, or will have it after the pending swap.
func (d *directory) locate(name string) string {
	if id, ok := d.staged[name]; ok {
		name = draftName(id)
	}
	return d.join(name)
}

// segmentAt returns the segment that starts at entry i, or nil.
func (d *directory) segmentAt(i types.Index) *segment {
	if n, found := findSegment(d.segments, i); found {
		return d.segments[n]
	}
	return nil
}

// findSegment returns how many of the segments start before entry i, and whether the next starts there.
func findSegment(segments []*segment, i types.Index) (n int, found bool) {
	return slices.BinarySearchFunc(segments, i, func(s *segment, i types.Index) int { return cmp.Compare(s.first, i) })
}

// checkEnds looks for segments that are missing at either end, as far as names can show it.
func (d *directory) checkEnds() error {
	switch {
	case d.broken != nil:
		return d.broken
	case len(d.names) == 0:
		return nil
	case len(d.segments) == 0:
		return corrupt(d.path, 0, "every segment file is missing")
	}
	switch first, start := d.segments[0], d.manifest.start; {
	case first.first > start:
		return corrupt(first.path(segmentSuffix), 0, "entries %d to %d, before this segment, are missing", start, first.first-1)
	case first.first < start:
		return corrupt(first.path(segmentSuffix), 0, "the log starts at entry %d, so this segment was deleted and has come back", start)
	}
	if floor := d.manifest.floor; d.segmentAt(floor.Index+1) == nil {
		return corrupt(d.join(segmentName{base: floor.NextOffset, first: floor.Index + 1}.fileName(segmentSuffix)), 0, "the file is missing")
	}
	if n := len(d.bases); n > 0 && d.bases[n-1].first > d.segments[len(d.segments)-1].first {
		return corrupt(d.join(d.bases[n-1].fileName(segmentSuffix)), 0, "the file is missing")
	}
	return nil
}

// tidy finishes a pending swap, and removes what interrupted work has left.
func (d *directory) tidy(fs vfs.FS, keepDrafts bool) error {
	if err := removeAll(fs, d.path, d.temps); err != nil {
		return err
	}
	if d.pending != nil {
		if err := d.pending.finish(); err != nil {
			return err
		}
		for _, s := range d.segments {
			s.staged.Store(0)
		}
	}
	d.temps, d.pending, d.staged = nil, nil, nil
	if keepDrafts {
		return nil
	}
	return removeAll(fs, d.path, d.drafts)
}

// removeAll removes those of the files that exist.
func removeAll(fs vfs.FS, dir string, names []string) error {
	for _, name := range names {
		if err := fs.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}
