package seglog

import (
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
)

// directory sorts the names in a log's directory. It leaves out those that are not the log's.
type directory struct {
	path     string
	segments []*segment    // oldest first
	bases    []segmentName // the segments that have a base checkpoint, oldest first
	temps    []string      // left by an interrupted vfs.WriteFileAtomic
	used     bool          // some finished file is the log's
}

func listDirectory(fs vfs.FS, path string) (*directory, error) {
	names, err := fs.ReadDir(path)
	if err != nil {
		return nil, err
	}
	d := &directory{path: path}
	for _, full := range names {
		name, temp := strings.CutSuffix(full, vfs.TempSuffix)
		n, suffix := parseName(name)
		switch {
		case suffix == "" && name != recoveryName && name != markName:
			continue
		case temp:
			d.temps = append(d.temps, full)
			continue
		case suffix == segmentSuffix:
			d.segments = append(d.segments, &segment{segmentName: n, dir: path})
		case suffix == checkpointSuffix:
			d.bases = append(d.bases, n)
		}
		d.used = true
	}
	return d, nil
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

// checkEnds looks for segments that are missing at either end, as far as names can show it.
func (d *directory) checkEnds() error {
	if len(d.segments) == 0 {
		if d.used {
			return corrupt(d.path, 0, "every segment file is missing")
		}
		return nil
	}
	if first := d.segments[0]; first.first != 1 {
		return corrupt(first.path(segmentSuffix), 0, "entries 1 to %d, before this segment, are missing", first.first-1)
	}
	if n := len(d.bases); n > 0 && d.bases[n-1].first > d.segments[len(d.segments)-1].first {
		return corrupt(d.join(d.bases[n-1].fileName(segmentSuffix)), 0, "the file is missing")
	}
	return nil
}
