package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"highwater/internal/diskspace"
	"highwater/internal/journal"
	"highwater/internal/units"
	"highwater/internal/vfs"
	"highwater/partition/seglog"
)

const (
	journalFile = "journal"
	// A larger journal has the segments synced less often, and takes longer to replay.
	maxJournalBytes = 64 * units.MiB
	// journalShare keeps it to that part of a small file system.
	journalShare   = 64
	journalWorkers = 16
)

// openJournal brings every log up to date. Like the stores, the journal is made only before the node
// has a cluster: without it, any replica may lack what it has acknowledged.
func (d *Dir) openJournal() (err error) {
	path := d.file(journalFile)
	if d.Identity.Cluster == "" {
		if err := journal.Create(d.fs, path); err != nil {
			return err
		}
	} else if !d.has(journalFile) {
		return d.missing(journalFile)
	}
	size := maxJournalBytes
	if disk, err := diskspace.Measure(d.Path); err == nil && disk.Total > 0 {
		size = min(size, disk.Total/journalShare)
	}
	timed := vfs.TimeSyncs(d.fs, &d.JournalSyncs)
	d.Journal, err = journal.Open(path, journal.Options{FS: timed, Bytes: size, Replay: seglog.Replayer(d.fs, d.Path), Workers: journalWorkers})
	if errors.Is(err, journal.ErrDamaged) {
		return fmt.Errorf("%w; %s", err, HowToRebuild)
	}
	if failed, ok := errors.AsType[*journal.ReplayError](err); ok {
		return fmt.Errorf("%w; if the disk has room and this lasts, move %s out of the data directory, and that replica is rebuilt from the others",
			err, d.file(failed.Stream))
	}
	return err
}

// settle comes before a replica's files are moved and kept. If its log did not close cleanly, this
// is the journal's last chance to restore them. A failure must not hold up the replica's successor.
func (d *Dir) settle(l Label) {
	if err := d.Journal.Settle(l.Name()); err != nil {
		d.Logger.Warn("the files that are kept of this replica may lack its newest entries", "partition", l.Name(), "error", err)
	}
}

// Replayed returns a view of the logs in a data directory as its node will find them. It changes
// nothing. If the node is running, or there is no journal, that is the files as they are.
func Replayed(path string) (vfs.FS, error) {
	if held, err := lock(path, os.O_RDONLY, unix.LOCK_SH); errors.Is(err, ErrLocked) {
		return vfs.OS, nil
	} else if err == nil {
		defer func() { _ = held.Close() }() // never written
	}
	contents, err := journal.Read(vfs.OS, filepath.Join(path, journalFile))
	if errors.Is(err, fs.ErrNotExist) {
		return vfs.OS, nil
	} else if err != nil {
		return nil, err
	}
	return seglog.Replayed(vfs.OS, path, contents)
}

func verifyJournal(path string) []error {
	contents, err := journal.Read(vfs.OS, path)
	if err != nil {
		return []error{err}
	}
	var problems []error
	for _, flaw := range contents.Flaws {
		problems = append(problems, fmt.Errorf("%s: %s (the node starts all the same; do not delete the file)", path, flaw))
	}
	return problems
}
