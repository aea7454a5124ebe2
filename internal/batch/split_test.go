package batch_test

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"highwater/internal/batch"
	"highwater/internal/batch/batchtest"
	"highwater/internal/types"
)

func TestClipKeepsExactlyTheRecordsInRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const base = 100
		b := batchtest.Build(batchtest.Spec{
			Values: rapid.SliceOfN(rapid.String(), 1, 6).Draw(t, "values"),
			Codec:  rapid.SampledFrom([]batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}).Draw(t, "codec"),
		})
		b.Assign(base, 7)
		original := slices.Clone(b)
		start := types.Offset(rapid.IntRange(base-1, base+7).Draw(t, "start"))
		end := types.Offset(rapid.IntRange(base+1, base+8).Draw(t, "end"))

		clipped, err := b.Clip(start, end)
		if err == nil {
			_, err = batch.ValidateStored(clipped, batch.Limits{})
		}
		if err != nil || !bytes.Equal(b, original) {
			t.Fatalf("error %v, or the original has changed", err)
		}
		var got, want []types.Offset
		for r, err := range clipped.Records() {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, r.Offset)
		}
		for o := max(start, base); o < min(end, b.NextOffset()); o++ {
			want = append(want, o)
		}
		if !slices.Equal(got, want) || clipped.NextOffset() != min(end, b.NextOffset()) || clipped.LeaderEpoch() != 7 {
			t.Fatalf("got offsets %v up to %d in epoch %d, want %v", got, clipped.NextOffset(), clipped.LeaderEpoch(), want)
		}
	})
}

func FuzzSplit(f *testing.F) {
	one := batchtest.Build(batchtest.Spec{Values: []string{"a", "b"}})
	f.Add([]byte(slices.Concat(one, one)))
	f.Add([]byte(slices.Concat(one, one[:70])))
	f.Add(make([]byte, 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		var joined []byte
		for b, err := range batch.Split(data) {
			if err != nil {
				return
			}
			joined = append(joined, b...)
		}
		if !bytes.Equal(joined, data) {
			t.Fatalf("the batches hold %d of %d bytes, and there was no error", len(joined), len(data))
		}
	})
}
