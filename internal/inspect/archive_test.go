package inspect

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
	"highwater/internal/vfs"
	"highwater/partition/seglog"
)

// writeArchive stores six batches of three records, and drops the first. It merges the next four
// into a thinned one and an empty one, and empties the segment of the last.
func writeArchive(t *testing.T, dir string) string {
	t.Helper()
	l, err := seglog.Open(writeLog(t, dir, other(seglog.KindNoop, 0, nil)), seglog.Options{})
	must(t, err)
	entries := map[types.Index]seglog.Entry{}
	for i := types.Index(2); i <= 7; i++ {
		e := records(3*types.Offset(i-2), batchtest.Spec{Keys: []string{"a", "b", "c"}, Values: []string{"1", "2", "3"}})
		e.Index, e.Term = i, 2
		entries[i] = e
		must(t, errors.Join(l.Append([]seglog.Entry{e}), l.Roll()))
	}
	must(t, errors.Join(l.SaveCheckpoint(seglog.Checkpoint{Index: 7, Term: 2}), l.DropBefore(3)))

	d, err := seglog.NewDraft(vfs.OS, dir, seglog.Boundary{First: 3, Base: 3})
	must(t, err)
	for _, i := range []types.Index{4, 5} {
		e := entries[i]
		b, err := batch.Batch(e.Data).Filter(func(r batch.Outline) bool { return r.Offset == 7 })
		must(t, err)
		e.Data, e.MaxTimestamp = b, b.MaxTimestamp()
		must(t, d.Add(e))
	}
	must(t, l.Replace(d, 7))
	d, err = seglog.NewDraft(vfs.OS, dir, seglog.Boundary{First: 7, Base: 15})
	must(t, err)
	must(t, errors.Join(l.Replace(d, 8), l.Close()))
	return dir
}

func TestInspectShowsWhatIsLeftOfAnArchive(t *testing.T) {
	dir := writeArchive(t, t.TempDir())
	got, err := run(Inspect, dir, Options{Records: true})
	must(t, err)
	wantText(t, got, "4     2  records        6-8 ", `key "b"  value "2"`, "5     2  records        9-11 ", "0 records, codec none\n",
		"3 segments", "2 entries, 1 record, log end offset 18", "starts at entry 3 and offset 3; entries up to 7 may have been removed")
	if rows := strings.Count(got, "\n"); rows != 7 {
		t.Errorf("%d lines:\n%s", rows, got)
	}

	got, err = run(Inspect, filepath.Join(dir, "00000000000000000015-00000000000000000007.log"), Options{JSON: true})
	must(t, err)
	wantText(t, got, `"entries":0`, `"first_index":7,"base_offset":15,"floor_index":7`)
}

func TestVerifyKnowsThatTheManifestMustStay(t *testing.T) {
	dir := writeArchive(t, t.TempDir())
	got, err := run(Verify, dir, Options{})
	must(t, err)
	wantText(t, got, "No damage")

	edit(t, filepath.Join(dir, "manifest"), flipLastByte)
	_, err = run(Verify, dir, Options{})
	wantError(t, err, "manifest is damaged at byte", "do not delete it")
}
