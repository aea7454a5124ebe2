package inspect

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"highwater/internal/batch/batchtest"
	"highwater/partition/seglog"
)

func TestVerifyPassesAnIntactPartition(t *testing.T) {
	got, err := run(Verify, writeLog(t, t.TempDir(), exampleEntries()...), Options{})
	must(t, err)
	wantText(t, got, "1 segment", "4 entries, 3 records, log end offset 3", "No damage in 1 partition.")
}

func TestVerifyReportsATornTailAndLeavesIt(t *testing.T) {
	dir := writeLog(t, t.TempDir(), exampleEntries()...)
	var size int
	edit(t, filepath.Join(dir, firstSegment), func(b []byte) []byte {
		size = len(b) + 4
		return append(b, "torn"...)
	})
	got, err := run(Verify, dir, Options{})
	must(t, err)
	wantText(t, got, "torn tail of 4 bytes", "No damage")
	if info, err := os.Stat(filepath.Join(dir, firstSegment)); err != nil || info.Size() != int64(size) {
		t.Errorf("the file changed: %v", err)
	}
}

func TestVerifyChecksEveryFile(t *testing.T) {
	for name, rebuildable := range map[string]bool{firstSegment: false, "recovery.checkpoint": true, "synced": true} {
		dir := writeLog(t, t.TempDir(), exampleEntries()...)
		edit(t, filepath.Join(dir, name), flipLastByte)
		got, err := run(Verify, dir, Options{JSON: true})
		wantError(t, err, name+" is damaged at byte")
		var v verdict
		must(t, json.Unmarshal([]byte(got), &v))
		if d := v.Partitions[0].Damage; v.OK || len(d) != 1 || d[0].Path != filepath.Join(dir, name) || d[0].Rebuildable != rebuildable {
			t.Errorf("%s: %s", name, got)
		}
	}
}

// These payloads were bad before they were written, so their frames' checksums hold.
func TestVerifyChecksPayloads(t *testing.T) {
	spec := batchtest.Spec{Values: []string{"v"}}
	flipped, misplaced := records(0, spec), records(5, spec)
	flipLastByte(flipped.Data)
	for want, e := range map[string]seglog.Entry{
		"checksum":                    flipped,
		"its place in the log is 0-5": misplaced,
		"unknown kind 255":            other(seglog.KindCommand, 0, []byte{255}),
		"configuration":               other(seglog.KindConfiguration, 0, []byte{0xc1}),
	} {
		_, err := run(Verify, writeLog(t, t.TempDir(), e), Options{})
		wantError(t, err, firstSegment+" is damaged at byte 60: entry 1", want)
	}
}
