package datadir

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"highwater/internal/raftgroup"
	"highwater/internal/vfs"
)

// Verify checks the checksums of all that a stopped node keeps besides its partitions' logs, and
// changes nothing. If the node is running, the only error is ErrLocked.
func Verify(path string) []error {
	held, err := lock(path, os.O_RDONLY, unix.LOCK_SH)
	if err == nil {
		defer func() { _ = held.Close() }() // never written
	} else if !errors.Is(err, fs.ErrNotExist) {
		return []error{err}
	}

	d := &Dir{Path: path, fs: vfs.OS}
	var problems []error
	check := func(err error) {
		if err != nil {
			problems = append(problems, err)
		}
	}
	check(readSealed(d.fs, d.file(identityFile), &d.Identity))
	if d.Identity.Cluster != "" || len(problems) > 0 {
		check(raftgroup.VerifyStore(d.file(ballotsFile)))
		check(raftgroup.VerifyStore(d.file(metadataFile)))
		problems = append(problems, verifyJournal(d.file(journalFile))...)
	}
	names, err := d.replicaDirs()
	check(err)
	for _, name := range names {
		_, err := d.readLabel(name)
		check(err)
	}
	return problems
}
