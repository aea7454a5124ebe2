package inspect

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"highwater/internal/datadir"
	"highwater/internal/vfs"
	"highwater/partition/seglog"
)

// Inspect prints the entries of a segment file, or of a partition's directory, and then a summary.
// If it meets damage it goes on with the next segment, and returns an error at the end.
func Inspect(w io.Writer, path string, o Options) error {
	if err := checkInspectable(path); err != nil {
		return err
	}
	fs, journalErr := replayed(path)
	out := newOutput(w)
	visit := (&table{out: out}).print
	if o.JSON {
		visit = func(e entry) error { return out.json(e) }
	}
	report, err := checkLog(fs, path, o.Records, visit)
	switch {
	case err != nil:
	case o.JSON:
		err = out.json(map[string]logReport{"summary": report})
	default:
		report.print(out)
	}
	return cmp.Or(err, out.Flush(), journalErr, damageError(report.problems()))
}

// replayed returns the files as they are once the journal of their node is replayed. The path is a
// data directory, a partition's or a segment. With an error, it returns them as they are now.
func replayed(path string) (vfs.FS, error) {
	for range 3 {
		if isDataDirectory(path) {
			fs, err := datadir.Replayed(path)
			return cmp.Or(fs, vfs.OS), err
		}
		path = filepath.Join(path, "..")
	}
	return vfs.OS, nil
}

func checkInspectable(path string) error {
	info, err := vfs.OS.Stat(path)
	if err != nil || !info.IsDir {
		return err
	}
	if exists, err := seglog.Exists(vfs.OS, path); exists || err != nil {
		return err
	}
	if logs, _ := findLogs(path); len(logs) > 0 {
		return fmt.Errorf("%s is no partition's directory; name one, such as %s", path, logs[0])
	}
	return fmt.Errorf("%s holds no segment files; name a partition's directory, DATA-DIR/TOPIC-N, or a .log file in it", path)
}

// table has fixed columns, so that it can print a log of any size as it goes.
type table struct {
	out  output
	file string
}

func (t *table) print(e entry) error {
	if e.File != t.file {
		t.file = e.File
		t.out.linef("%s", e.File)
		t.row("INDEX", "TERM", "KIND", "OFFSETS", "BYTES", "DETAIL")
	}
	t.row(e.Index, e.Term, e.Kind, offsetRange(e.BaseOffset, e.NextOffset), e.Bytes, e.detail())
	for _, r := range e.Records {
		t.out.linef("%10s%v", "", r)
	}
	return t.out.failure()
}

func (t *table) row(cells ...any) {
	t.out.linef("%s", strings.TrimRight(fmt.Sprintf("%8v  %4v  %-13v  %-15v  %8v  %v", cells...), " "))
}
