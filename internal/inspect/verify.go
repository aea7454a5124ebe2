package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"highwater/internal/datadir"
	"highwater/internal/units"
	"highwater/internal/vfs"
	"highwater/partition/seglog"
)

const labelFile = "replica.json"

// verdict is the result of Verify, in the shape of the JSON output.
type verdict struct {
	OK         bool        `json:"ok"`
	Partitions []logReport `json:"partitions"`
	// Errors are about the node's own files, and about logs that could not be read to the end.
	Errors []string `json:"errors"`
}

// Verify checks every checksum in a data directory, or in one partition's directory. It prints what
// it finds, and returns an error if anything is damaged or unreadable. A torn tail is neither.
func Verify(w io.Writer, dir string, o Options) error {
	v := verdict{Partitions: []logReport{}, Errors: []string{}}
	logs, err := v.survey(dir)
	if err != nil {
		return err
	}
	fs, err := replayed(dir)
	if err != nil && !slices.Contains(v.Errors, err.Error()) {
		v.Errors = append(v.Errors, err.Error())
	}
	out := newOutput(w)
	var problems []string
	for _, path := range logs {
		report, err := checkLog(fs, path, false, func(entry) error { return nil })
		if err != nil {
			v.Errors = append(v.Errors, err.Error())
		}
		v.Partitions, problems = append(v.Partitions, report), append(problems, report.problems()...)
		if !o.JSON {
			report.print(out)
			if err := out.Flush(); err != nil { // A large directory takes a while.
				return err
			}
		}
	}
	problems = append(problems, v.Errors...)
	if v.OK = len(problems) == 0; o.JSON {
		err = out.json(v)
	} else {
		v.printEnd(out)
	}
	return cmp.Or(err, out.Flush(), damageError(problems))
}

func (v *verdict) printEnd(out output) {
	for _, text := range v.Errors {
		out.linef("%s", text)
	}
	if v.OK {
		out.linef("No damage in %s.", units.Count(len(v.Partitions), "partition"))
	}
}

// survey returns the logs to check. Of a data directory it checks the node's own files.
func (v *verdict) survey(dir string) (logs []string, err error) {
	info, err := vfs.OS.Stat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir {
		return []string{dir}, nil
	}
	if exists, err := seglog.Exists(vfs.OS, dir); err != nil {
		return nil, err
	} else if exists {
		return []string{dir}, v.checkLabel(dir)
	}
	if logs, err = findLogs(dir); err != nil {
		return nil, err
	}
	if len(logs) == 0 && !isDataDirectory(dir) {
		return nil, fmt.Errorf("%s is neither a node's data directory nor a partition's; name the directory that holds meta.json", dir)
	}
	if err := v.checkNodeFiles(dir, func(error) bool { return true }); err != nil {
		return nil, err
	}
	for _, log := range logs {
		if _, err := vfs.OS.Stat(filepath.Join(log, labelFile)); err != nil {
			v.Errors = append(v.Errors, err.Error())
		}
	}
	return logs, nil
}

// checkLabel checks a partition's label, and that no node is using it, unless the partition has
// been copied out of its data directory.
func (v *verdict) checkLabel(partition string) error {
	path, err := filepath.Abs(partition)
	if err != nil || !isDataDirectory(filepath.Dir(path)) {
		return err
	}
	return v.checkNodeFiles(filepath.Dir(path), func(problem error) bool {
		return strings.Contains(problem.Error(), filepath.Join(path, labelFile))
	})
}

// checkNodeFiles fails only if a node is running, whose files change under the check.
func (v *verdict) checkNodeFiles(dir string, concerns func(error) bool) error {
	for _, problem := range datadir.Verify(dir) {
		if errors.Is(problem, datadir.ErrLocked) {
			return problem
		}
		if concerns(problem) {
			v.Errors = append(v.Errors, problem.Error())
		}
	}
	return nil
}

func isDataDirectory(dir string) bool {
	for _, name := range []string{"meta.json", "raft.db", "metadata.db"} {
		if _, err := vfs.OS.Stat(filepath.Join(dir, name)); err == nil {
			return true
		}
	}
	return false
}

// findLogs returns the subdirectories that hold a log.
func findLogs(dir string) (logs []string, err error) {
	names, err := vfs.OS.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if info, err := vfs.OS.Stat(path); name == "lost+found" || err == nil && !info.IsDir {
			continue
		}
		// One that cannot be listed is kept, so that its scan reports why.
		if exists, err := seglog.Exists(vfs.OS, path); exists || err != nil {
			logs = append(logs, path)
		}
	}
	return logs, nil
}
