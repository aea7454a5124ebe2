package batch_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
)

// consume decodes a batch as franz-go's consumer does, and returns where that would fetch next.
func consume(t rapid.TB, b batch.Batch) ([]*kgo.Record, types.Offset) {
	t.Helper()
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: int64(b.BaseOffset())},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		t.Fatal(fetched.Err)
	}
	return fetched.Records, types.Offset(next)
}

func TestFilterChangesNothingButTheSetOfRecords(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.StringN(0, 8, -1).Draw(t, "text"), rapid.SampledFrom([]int{1, 1, 1, 1, 9000}).Draw(t, "times"))
	})
	for name, spec := range encodings {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			spec.Values = rapid.SliceOfN(text, 1, 8).Draw(t, "values")
			n := len(spec.Values)
			spec.Keys = rapid.SliceOfN(text, 0, n).Draw(t, "keys")
			spec.Tombstones = rapid.SliceOf(rapid.IntRange(0, n-1)).Draw(t, "tombstones")
			spec.Timestamps = rapid.SliceOfN(rapid.SampledFrom([]types.Timestamp{0, 5, 1 << 40}), n, n).Draw(t, "times")
			spec.Headers, spec.Producer = []batch.Header{{Key: "trace", Value: []byte("7")}}, &batchtest.Producer{ID: 4, Epoch: 2, Sequence: 9}
			b := batchtest.Build(spec)
			b.Assign(100, 7)
			if rapid.Bool().Draw(t, "append time") {
				b.StampAppendTime(77)
			}

			for range 2 { // the second time, the batch has gaps
				before, _ := consume(t, b)
				var want []*kgo.Record
				filtered, err := b.Filter(func(o batch.Outline) bool {
					r := before[0]
					before = before[1:]
					if diff := cmp.Diff(batch.Outline{Offset: types.Offset(r.Offset), Timestamp: types.Timestamp(r.Timestamp.UnixMilli()), Key: r.Key, Tombstone: r.Value == nil}, o,
						cmp.Comparer(sameBytes)); diff != "" {
						t.Fatalf("outline (-want +got):\n%s", diff)
					}
					keep := rapid.Bool().Draw(t, "keep")
					if keep {
						want = append(want, r)
					}
					return keep
				})
				if err == nil {
					_, err = batch.ValidateStored(filtered, batch.Limits{})
				}
				if err != nil {
					t.Fatal(err)
				}
				if len(want) == int(b.RecordCount()) && &filtered[0] != &b[0] {
					t.Fatal("a batch that lost no record was copied")
				}
				got, next := consume(t, filtered)
				if diff := cmp.Diff(want, append([]*kgo.Record(nil), got...), cmp.Comparer(sameBytes), cmp.AllowUnexported(kgo.RecordAttrs{})); diff != "" {
					t.Fatalf("records (-want +got):\n%s", diff)
				}
				if b = filtered; b.BaseOffset() != 100 || next != types.Offset(100+n) || b.LeaderEpoch() != 7 || b.ProducerID() != 4 || b.LastSequence() != int32(8+n) {
					t.Fatalf("offsets %d to %d, epoch %d, producer %d, last sequence %d", b.BaseOffset(), next, b.LeaderEpoch(), b.ProducerID(), b.LastSequence())
				}
			}
		}))
	}
}

func sameBytes(a, b []byte) bool { return string(a) == string(b) && (a == nil) == (b == nil) }

// The other codecs pool their scratch memory, which the race detector makes them allocate anew.
func TestFilterDoesNotHoldValuesInMemory(t *testing.T) {
	const size = 16 << 20
	b := batchtest.Build(batchtest.Spec{Codec: batch.Gzip, Keys: []string{"a", "b"}, Values: []string{"small", strings.Repeat("x", size)}})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	filtered, err := b.Filter(func(o batch.Outline) bool { return o.Offset == 1 })
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || filtered.RecordCount() != 1 || allocated > size/4 {
		t.Errorf("allocated %d bytes; error %v", allocated, err)
	}
}

func TestEmptyMovesAConsumerPastItsOffsets(t *testing.T) {
	for next, wantBase := range map[types.Offset]types.Offset{11: 10, 500: 10, 1 << 40: 1<<40 - 1 - math.MaxInt32} {
		b, err := batch.ValidateStored(batch.Empty(10, next, 3), batch.Limits{})
		if err != nil {
			t.Fatal(err)
		}
		if records, got := consume(t, b); len(records) != 0 || got != next || b.BaseOffset() != wantBase || b.LeaderEpoch() != 3 || b.ProducerID() != batch.NoProducer {
			t.Errorf("up to %d: %d records, offsets %d to %d, epoch %d, producer %d", next, len(records), b.BaseOffset(), got, b.LeaderEpoch(), b.ProducerID())
		}
		if _, err := batch.Validate(b, batch.Limits{}); !errors.Is(err, batch.ErrInvalid) {
			t.Errorf("from a producer: %v", err)
		}
	}
}

func TestValidateStoredRefuses(t *testing.T) {
	flipped := edited(nil)
	flipped[len(flipped)-2] ^= 1
	if _, err := batch.ValidateStored(flipped, batch.Limits{}); !errors.Is(err, batch.ErrCorrupt) {
		t.Errorf("a flipped bit: %v", err)
	}
	for name, edit := range map[string]func(*kmsg.RecordBatch){
		"a negative base offset": func(b *kmsg.RecordBatch) { b.FirstOffset = -1 },
		"offsets that overflow":  func(b *kmsg.RecordBatch) { b.FirstOffset = math.MaxInt64 - 1 },
		"no offsets":             func(b *kmsg.RecordBatch) { b.LastOffsetDelta, b.NumRecords, b.Records = -1, 0, nil },
		"a record past the last": func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 0 },
		"offsets that fall": func(b *kmsg.RecordBatch) {
			b.LastOffsetDelta, b.NumRecords, b.Records = 9, 4, slices.Repeat(b.Records, 2)
		},
		"records that are not listed": func(b *kmsg.RecordBatch) { b.NumRecords = 0 },
		"a negative count":            func(b *kmsg.RecordBatch) { b.NumRecords, b.Records = -1, nil },
		"a false largest timestamp":   func(b *kmsg.RecordBatch) { b.MaxTimestamp++ },
		"control records":             func(b *kmsg.RecordBatch) { b.Attributes = 0x20 },
	} {
		if _, err := batch.ValidateStored(edited(edit), batch.Limits{}); !errors.Is(err, batch.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRequireKeysTakesAnEmptyKeyButNoNull(t *testing.T) {
	for name, spec := range encodings {
		spec.Values, spec.Keys = []string{"a", "b"}, []string{"k", ""}
		if _, err := batch.Validate(batchtest.Build(spec), batch.Limits{RequireKeys: true}); err != nil {
			t.Errorf("%s, with an empty key: %v", name, err)
		}
		spec.Keys = spec.Keys[:1]
		if _, err := batch.Validate(batchtest.Build(spec), batch.Limits{RequireKeys: true}); !errors.Is(err, batch.ErrInvalid) {
			t.Errorf("%s, with a null key: %v", name, err)
		}
	}
}

// FuzzStored checks that whatever passes as a stored batch can be filtered, and then passes again.
func FuzzStored(f *testing.F) {
	for _, spec := range encodings {
		spec.Values, spec.Keys = []string{"one", strings.Repeat("two", 30)}, []string{"k"}
		f.Add(uint8(spec.Codec), int32(2), []byte(batchtest.Build(spec)[61:]))
	}
	f.Fuzz(func(t *testing.T, codec uint8, count int32, section []byte) {
		b, err := batch.ValidateStored(edited(func(b *kmsg.RecordBatch) {
			b.Attributes, b.NumRecords, b.LastOffsetDelta, b.Records = int16(codec%16), count, 100, section
		}), batch.Limits{MaxDecompressedBytes: 1 << 20})
		if err != nil {
			return
		}
		if b, err = b.Filter(func(o batch.Outline) bool { return o.Offset%2 == 1 }); err == nil {
			_, err = batch.ValidateStored(b, batch.Limits{})
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}
