package batch_test

import (
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// encodings is every way in which clients compress a batch.
var encodings = map[string]batchtest.Spec{
	"none":   {Codec: batch.None},
	"gzip":   {Codec: batch.Gzip},
	"snappy": {Codec: batch.Snappy},
	"xerial": {Codec: batch.Snappy, Xerial: true},
	"lz4":    {Codec: batch.LZ4},
	"zstd":   {Codec: batch.Zstd},
}

func collect(t rapid.TB, b batch.Batch) []batch.Record {
	t.Helper()
	var records []batch.Record
	for r, err := range b.Records() {
		if err != nil {
			t.Fatalf("reading record %d: %v", len(records), err)
		}
		records = append(records, r)
	}
	return records
}

func TestRecordsComeBackAsBuilt(t *testing.T) {
	// Repeating a value takes some records across the chunks of a decompressor.
	value := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.StringN(0, 8, -1).Draw(t, "text"), rapid.SampledFrom([]int{1, 1, 1, 3000}).Draw(t, "times"))
	})
	for name, spec := range encodings {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			spec.Values = rapid.SliceOfN(value, 1, 8).Draw(t, "values")
			n := len(spec.Values)
			spec.Keys = rapid.SliceOfN(rapid.String(), 0, n).Draw(t, "keys")
			spec.Timestamps = rapid.SliceOfN(rapid.Map(rapid.Int64Min(0), func(v int64) types.Timestamp { return types.Timestamp(v) }), n, n).Draw(t, "times")
			spec.Headers = []batch.Header{{Key: "trace", Value: []byte("7")}, {Key: "null"}, {Value: []byte{}}}

			b, err := batch.Validate(batchtest.Build(spec), batch.Limits{})
			if err != nil {
				t.Fatal(err)
			}
			b.Assign(100, 7)

			var want []batch.Record
			for i, v := range spec.Values {
				want = append(want, batch.Record{Offset: types.Offset(100 + i), Timestamp: spec.Timestamps[i], Value: []byte(v), Headers: spec.Headers})
				if i < len(spec.Keys) {
					want[i].Key = []byte(spec.Keys[i])
				}
			}
			if diff := cmp.Diff(want, collect(t, b), cmp.Comparer(sameBytes)); diff != "" {
				t.Fatalf("records (-want +got):\n%s", diff)
			}
		}))
	}
}

func TestAssignKeepsTheChecksum(t *testing.T) {
	b := batchtest.Build(batchtest.Spec{Values: []string{"a", "b", "c"}, Codec: batch.LZ4})
	b.Assign(1<<40, 9)
	if _, err := batch.Validate(b, batch.Limits{}); err != nil {
		t.Fatal(err)
	}
	if b.BaseOffset() != 1<<40 || b.NextOffset() != 1<<40+3 || b.LeaderEpoch() != 9 || b.RecordCount() != 3 || b.Codec() != batch.LZ4 {
		t.Errorf("offsets %d to %d, epoch %d, %d records, %s", b.BaseOffset(), b.NextOffset(), b.LeaderEpoch(), b.RecordCount(), b.Codec())
	}
}

func TestSequencesWrap(t *testing.T) {
	for base, want := range map[int32]int32{0: 2, math.MaxInt32 - 2: math.MaxInt32, math.MaxInt32 - 1: 0, math.MaxInt32: 1} {
		b := batchtest.Build(batchtest.Spec{Values: []string{"a", "b", "c"}, Producer: &batchtest.Producer{ID: 5, Epoch: 2, Sequence: base}})
		if b.ProducerID() != 5 || b.ProducerEpoch() != 2 || b.BaseSequence() != base || b.LastSequence() != want {
			t.Errorf("producer %d, epoch %d, sequences %d to %d; want 5, 2, %d to %d",
				b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LastSequence(), base, want)
		}
	}
}

func TestAnyNegativeProducerIDMeansNone(t *testing.T) {
	b := batchtest.Build(batchtest.Spec{Values: []string{"a"}, Edit: func(b *kmsg.RecordBatch) { b.ProducerID = -7 }})
	if b.ProducerID() != batch.NoProducer || b.LastSequence() != -1 {
		t.Errorf("producer %d, last sequence %d", b.ProducerID(), b.LastSequence())
	}
}

func TestStampAppendTime(t *testing.T) {
	b := batchtest.Build(batchtest.Spec{Values: []string{"a", "b"}, Timestamps: []types.Timestamp{10, 20}})
	b.StampAppendTime(15)
	for _, r := range collect(t, b) {
		if r.Timestamp != 15 {
			t.Errorf("record %d has timestamp %d, want 15", r.Offset, r.Timestamp)
		}
	}
	if _, err := batch.Validate(b, batch.Limits{}); err != nil {
		t.Errorf("the checksum was not renewed: %v", err)
	}
}

func TestFindTimeGoesByOffsetOrder(t *testing.T) {
	for name, spec := range encodings {
		spec.Values, spec.Timestamps = []string{"a", "b", "c", "d"}, []types.Timestamp{20, 40, 30, 50}
		b := batchtest.Build(spec)
		b.Assign(10, 1)
		for asked, want := range map[types.Timestamp][2]int64{0: {10, 20}, 20: {10, 20}, 30: {11, 40}, 41: {13, 50}, 51: {-1, -1}} {
			offset, found, err := b.FindTime(asked)
			if got := [2]int64{int64(offset), int64(found)}; err != nil || got != want {
				t.Errorf("%s: FindTime(%d) = %v, %v; want %v", name, asked, got, err, want)
			}
		}
	}
}
