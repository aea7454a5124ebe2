package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"

	"highwater/internal/journal"
	"highwater/internal/vfs"
)

func TestTheJournalIsReplayedBeforeAReplicaIsKept(t *testing.T) {
	for name, keep := range map[string]func(*Dir, Label) error{
		"superseded": (*Dir).Supersede,
		"set aside":  func(d *Dir, l Label) error { _, err := d.SetAside(l); return err },
	} {
		for _, failure := range []error{nil, syscall.EIO} {
			d, err := Open(t.TempDir(), 1)
			must(t, err)
			l := Label{Topic: "orders", Serial: 1}
			dir, err := d.Claim(l)
			must(t, errors.Join(err, d.Journal.Close()))
			var log strings.Builder
			var inPlace atomic.Bool
			d.Logger = hclog.New(&hclog.LoggerOptions{Output: &log})
			d.Journal, err = journal.Open(d.file(journalFile), journal.Options{FS: vfs.OS, Bytes: 1 << 20, Replay: func(string, []journal.Record) error {
				if _, err := os.Stat(filepath.Join(dir, labelFile)); err != nil {
					return nil //nolint:nilerr // As a replay into a log that is gone.
				}
				inPlace.Store(true)
				return failure
			}})
			must(t, err)
			s, err := d.Journal.Attach(l.Name(), func() error { return syscall.EIO })
			must(t, errors.Join(err, d.Journal.Tidy()))
			s.Commit([]byte("note"), nil)

			must(t, keep(d, l))
			if !inPlace.Load() || d.has(l.Name()) || strings.Contains(log.String(), "may lack") != (failure != nil) {
				t.Errorf("%s, the replay giving %v: replayed in place %t, log %q", name, failure, inPlace.Load(), log.String())
			}
			must(t, d.Close())
		}
	}
}
