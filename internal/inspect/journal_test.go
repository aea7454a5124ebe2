package inspect

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"highwater/internal/datadir"
	"highwater/partition/seglog"
)

// afterPowerLoss returns a data directory in which only the journal has the entries of orders-2.
func afterPowerLoss(t *testing.T) string {
	d := openNode(t)
	dir, err := d.Claim(datadir.Label{Cluster: "cluster", Topic: "orders", Serial: 1, Partition: 2})
	must(t, errors.Join(err, d.Journal.Tidy()))
	l, err := seglog.Open(dir, seglog.Options{Journal: d.Journal})
	must(t, err)
	empty, left := l.Size(), t.TempDir()
	for _, e := range exampleEntries() {
		e.Index = l.Last().Index + 1
		must(t, errors.Join(l.Append([]seglog.Entry{e}), l.Sync()))
	}
	must(t, os.CopyFS(left, os.DirFS(d.Path)))
	must(t, errors.Join(l.Close(), d.Close(), os.Truncate(filepath.Join(left, "orders-2", firstSegment), empty)))
	return left
}

func TestEntriesThatOnlyTheJournalHasAreShown(t *testing.T) {
	dir := afterPowerLoss(t)
	paths := []string{filepath.Join(dir, "orders-2"), filepath.Join(dir, "orders-2", firstSegment)}
	show := func() (all string) {
		for _, path := range paths {
			listed, err := run(Inspect, path, Options{Records: true})
			must(t, err)
			all += listed
		}
		verified, err := run(Verify, dir, Options{})
		must(t, err)
		return all + verified
	}
	before := show()
	wantText(t, before, "Mouse", "No damage in 3 partitions.")

	d, err := datadir.Open(dir, 1)
	must(t, err)
	must(t, d.Close())
	if after := show(); after != before {
		t.Errorf("before the replay:\n%s\nafter it:\n%s", before, after)
	}
}

func TestLostJournalIsReportedAndStopsTheNode(t *testing.T) {
	for name, harm := range map[string]func(path string) error{
		"missing": os.Remove,
		"damaged": func(path string) error { return os.Truncate(path, 10_000) },
	} {
		dir := afterPowerLoss(t)
		path := filepath.Join(dir, "journal")
		must(t, harm(path))
		_, err := run(Verify, dir, Options{})
		wantError(t, err, path)
		_, err = datadir.Open(dir, 1)
		wantError(t, err, "journal is "+name, datadir.HowToRebuild)
	}
}
