package inspect

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"highwater/internal/batch/batchtest"
	"highwater/internal/datadir"
	"highwater/internal/types"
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
	misplaced.NextOffset++
	for want, e := range map[string]seglog.Entry{
		"checksum":                    flipped,
		"its place in the log is 0-6": misplaced,
		"unknown kind 255":            other(seglog.KindCommand, 0, []byte{255}),
		"configuration":               other(seglog.KindConfiguration, 0, []byte{0xc1}),
	} {
		_, err := run(Verify, writeLog(t, t.TempDir(), e), Options{})
		wantError(t, err, firstSegment+" is damaged at byte 72: entry 1", want)
	}
}

// openNode returns a locked data directory with two partitions.
func openNode(t *testing.T) *datadir.Dir {
	t.Helper()
	d, err := datadir.Open(t.TempDir(), 1)
	must(t, err)
	must(t, d.SetCluster("cluster", nil))
	for p := range types.PartitionID(2) {
		dir, err := d.Claim(datadir.Label{Cluster: "cluster", Topic: "orders", Serial: 1, Partition: p})
		must(t, err)
		writeLog(t, dir, exampleEntries()...)
	}
	return d
}

func TestVerifyRefusesARunningNode(t *testing.T) {
	d := openNode(t)
	for _, dir := range []string{d.Path, filepath.Join(d.Path, "orders-0")} {
		if got, err := run(Verify, dir, Options{}); !errors.Is(err, datadir.ErrLocked) || got != "" {
			t.Errorf("%s: %q, %v", dir, got, err)
		}
	}
	must(t, d.Close())
	got, err := run(Verify, d.Path, Options{})
	must(t, err)
	wantText(t, got, "orders-0", "orders-1", "No damage in 2 partitions.")
}

func TestVerifyReportsEveryProblemOfADataDirectory(t *testing.T) {
	d := openNode(t)
	must(t, d.Close())
	at := func(path string) string { return filepath.Join(d.Path, path) }
	halve := func(b []byte) []byte { return b[:len(b)/2] }
	edit(t, at("meta.json"), halve)
	edit(t, at("orders-0/replica.json"), halve)
	if _, err := run(Verify, at("orders-1"), Options{}); err != nil {
		t.Errorf("the intact partition: %v", err)
	}
	_, err := run(Verify, at("orders-0"), Options{})
	wantError(t, err, at("orders-0/replica.json"))

	must(t, os.Remove(at("orders-1/replica.json")))
	edit(t, at("orders-1/"+firstSegment), flipLastByte)
	got, err := run(Verify, d.Path, Options{})
	wantError(t, err, at("orders-1/"+firstSegment), "and 3 more problems")
	wantText(t, got, at("meta.json"), at("orders-0/replica.json"), at("orders-1/replica.json"))
}
