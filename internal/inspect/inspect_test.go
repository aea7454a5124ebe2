package inspect

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"

	"highwater/fsm"
	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
	"highwater/partition/seglog"
)

const (
	firstSegment = "00000000000000000000-00000000000000000001.log"
	// awkward has a terminal escape, a C1 control, a direction override and a newline.
	awkward = "\x1b[2J\u009b\u202e\n"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func records(base types.Offset, spec batchtest.Spec) seglog.Entry {
	b := batchtest.Build(spec)
	b.Assign(base, 2)
	return seglog.Entry{Header: seglog.Header{Kind: seglog.KindRecords, NextOffset: b.NextOffset(), MaxTimestamp: b.MaxTimestamp()}, Data: b}
}

func other(kind seglog.Kind, next types.Offset, data []byte) seglog.Entry {
	return seglog.Entry{Header: seglog.Header{Kind: kind, NextOffset: next}, Data: data}
}

func exampleEntries() []seglog.Entry {
	members := raft.Configuration{Servers: []raft.Server{{ID: "1@aa"}, {ID: "2@bb", Suffrage: raft.Nonvoter}}}
	return []seglog.Entry{
		other(seglog.KindConfiguration, 0, raft.EncodeConfiguration(members)),
		other(seglog.KindNoop, 0, nil),
		records(0, batchtest.Spec{Keys: []string{"1001"}, Values: []string{"Mouse,23.05", ""}, Producer: &batchtest.Producer{ID: 7, Epoch: 1, Sequence: 40}}),
		records(2, batchtest.Spec{Keys: []string{awkward}, Values: []string{"\xff\x00"}, Headers: []batch.Header{{Key: "h"}}}),
	}
}

// writeLog stores the entries in term 2, with a checkpoint at the first.
func writeLog(t *testing.T, dir string, entries ...seglog.Entry) string {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o750))
	l, err := seglog.Open(dir, seglog.Options{})
	must(t, err)
	for i := range entries {
		entries[i].Index, entries[i].Term = types.Index(i+1), 2
	}
	must(t, errors.Join(l.Append(entries), l.SaveCheckpoint(seglog.Checkpoint{Index: 1, Term: 2}), l.Close()))
	return dir
}

func run(command func(io.Writer, string, Options) error, path string, o Options) (string, error) {
	var out strings.Builder
	err := command(&out, path, o)
	return out.String(), err
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

func flipLastByte(b []byte) []byte {
	b[len(b)-1] ^= 1
	return b
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in:\n%s", part, got)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

func TestInspectPrintsEntriesAndRecords(t *testing.T) {
	t.Chdir(t.TempDir())
	got, err := run(Inspect, writeLog(t, "orders-0", exampleEntries()...), Options{Records: true})
	must(t, err)
	want := `00000000000000000000-00000000000000000001.log
   INDEX  TERM  KIND           OFFSETS             BYTES  DETAIL
       1     2  configuration  -                      66  voter 1@aa, nonvoter 2@bb
       2     2  noop           -                       0
       3     2  records        0-1                    90  2 records, codec none, 2023-11-14T22:13:20.000Z, producer 7 epoch 1 sequence 40
          offset 0  2023-11-14T22:13:20.000Z  key "1001"  value "Mouse,23.05"
          offset 1  2023-11-14T22:13:20.000Z  key null  value ""
       4     2  records        2                      83  1 record, codec none, 2023-11-14T22:13:20.000Z
          offset 2  2023-11-14T22:13:20.000Z  key "\x1b[2J\u009b\u202e\n"  value "\xff\x00"  header "h"=null
orders-0: 1 segment, 535B, 4 entries, 3 records, log end offset 3
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	got, err = run(Inspect, filepath.Join("orders-0", firstSegment), Options{})
	must(t, err)
	if wantText(t, got, "producer 7 epoch 1", "4 entries"); strings.Contains(got, "Mouse") {
		t.Errorf("records were printed unasked:\n%s", got)
	}
}

func TestInspectAsJSON(t *testing.T) {
	got, err := run(Inspect, writeLog(t, t.TempDir(), exampleEntries()...), Options{JSON: true, Records: true})
	must(t, err)
	lines := strings.Split(strings.TrimSuffix(got, "\n"), "\n")
	if len(lines) != 5 || strings.ContainsAny(got, "\x1b\u009b\u202e") {
		t.Fatalf("output: %q", got)
	}
	wantText(t, lines[0], `"servers":[{"id":"1@aa","suffrage":"voter"},{"id":"2@bb","suffrage":"nonvoter"}]`)
	wantText(t, lines[2], `"index":3,"term":2,"kind":"records","base_offset":0,"next_offset":2`,
		`"producer":{"id":"7","epoch":1,"base_sequence":40,"last_sequence":41}`, `"key":null`, `"value":""`)
	wantText(t, lines[4], `{"summary":`, `"records":3,"first_index":1,"base_offset":0,"floor_index":0,"last_index":4,"log_end_offset":3,"checkpoint_index":1`)
	var e struct {
		Records []struct {
			Key   string
			Value []byte `json:"value_base64"`
		}
	}
	must(t, json.Unmarshal([]byte(lines[3]), &e))
	if len(e.Records) != 1 || e.Records[0].Key != awkward || !bytes.Equal(e.Records[0].Value, []byte("\xff\x00")) {
		t.Errorf("records: %q", e.Records)
	}
}

func TestInspectDecodesCommandsAndCompressedBatches(t *testing.T) {
	command := fsm.Put{Key: "group" + awkward}
	compressed := records(0, batchtest.Spec{Values: []string{"squeezed"}, Codec: batch.Zstd})
	batch.Batch(compressed.Data).StampAppendTime(1000)
	dir := writeLog(t, t.TempDir(), other(seglog.KindCommand, 0, fsm.EncodeCommand(command)), compressed)
	got, err := run(Inspect, dir, Options{Records: true})
	must(t, err)
	wantText(t, got, command.String(), "codec zstd", `1970-01-01T00:00:01.000Z  key null  value "squeezed"`)
	if strings.ContainsAny(got, "\x1b\u009b\u202e") {
		t.Errorf("output: %q", got)
	}
}

func TestInspectPrintsUpToDamage(t *testing.T) {
	dir := writeLog(t, t.TempDir(), exampleEntries()...)
	edit(t, filepath.Join(dir, firstSegment), flipLastByte)
	got, err := run(Inspect, dir, Options{})
	wantError(t, err, firstSegment, "at byte", "entry 4")
	wantText(t, got, "producer 7", "3 entries", "is damaged at byte")
}

func TestWrongPathsGetAHint(t *testing.T) {
	data, empty := t.TempDir(), t.TempDir()
	dir := writeLog(t, filepath.Join(data, "orders-0"), exampleEntries()...)
	wantError(t, Inspect(io.Discard, data, Options{}), "such as "+dir)
	wantError(t, Inspect(io.Discard, empty, Options{}), "holds no segment files")
	wantError(t, Inspect(io.Discard, filepath.Join(dir, "synced"), Options{}), "not a segment file")
	wantError(t, Verify(io.Discard, empty, Options{}), "meta.json")
	for _, command := range []func(io.Writer, string, Options) error{Inspect, Verify} {
		wantError(t, command(io.Discard, filepath.Join(empty, "nothing"), Options{}), "no such file")
	}
}

func TestFailedOutputIsAnError(t *testing.T) {
	dir := writeLog(t, t.TempDir(), exampleEntries()...)
	reader, writer := io.Pipe()
	must(t, reader.Close())
	for _, command := range []func(io.Writer, string, Options) error{Inspect, Verify} {
		for _, o := range []Options{{}, {JSON: true}} {
			wantError(t, command(writer, dir, o), "closed pipe")
		}
	}
}

func FuzzPayload(f *testing.F) {
	for _, e := range exampleEntries() {
		f.Add(byte(e.Kind), e.Data)
	}
	f.Fuzz(func(t *testing.T, kind byte, data []byte) {
		var text strings.Builder
		out := newOutput(&text)
		e := decode(seglog.Stored{Entry: other(seglog.Kind(kind), 2, data)}, true)
		must(t, errors.Join((&table{out: out}).print(e), out.json(e), out.Flush()))
		if strings.ContainsAny(text.String(), "\x1b\r\u009b\u202e") {
			t.Fatalf("output: %q", text.String())
		}
	})
}

func TestInspectShowsTransactions(t *testing.T) {
	txn := fsm.Transaction{ProducerID: 7, Epoch: 1, Number: 4}
	abort := batch.Marker{ProducerID: 7, ProducerEpoch: 2, Number: 4, CoordinatorEpoch: 9}.Batch(batchtest.DefaultTimestamp)
	abort.Assign(1, 2)
	dir := writeLog(t, filepath.Join(t.TempDir(), "orders-0"),
		other(seglog.KindCommand, 0, fsm.EncodeCommand(fsm.Enlist{Transaction: txn})),
		records(0, batchtest.Spec{Values: []string{"v"}, Producer: &batchtest.Producer{ID: 7, Epoch: 1, Transactional: true}}),
		other(seglog.KindRecords, 2, abort),
		other(seglog.KindCommand, 2, fsm.EncodeCommand(fsm.Marker{Transaction: txn, Commit: true})))
	got, err := run(Inspect, dir, Options{Records: true})
	must(t, err)
	wantText(t, got, "enlist in transaction 4 of producer 7, epoch 1\n", "producer 7 epoch 1 sequence 0, transactional\n",
		"abort marker of transaction 4, 2023-11-14T22:13:20.000Z, producer 7 epoch 2, coordinator epoch 9\n       4",
		"commit transaction 4 of producer 7, epoch 1 (coordinator epoch 0)\n")
}
