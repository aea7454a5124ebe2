package partition

import (
	"reflect"
	"testing"

	"highwater/internal/types"
	"highwater/partition/seglog"
)

func FuzzWish(f *testing.F) {
	f.Add(encodeWish(seglog.Wish{From: 7, Through: 900, Anchor: types.Position{Index: 901, Term: 3}}))
	f.Fuzz(func(t *testing.T, b []byte) {
		if wish, err := decodeWish(b); err == nil {
			if again, err := decodeWish(encodeWish(wish)); err != nil || again != wish {
				t.Fatalf("%+v came back as %+v, %v", wish, again, err)
			}
		}
	})
}

func FuzzGift(f *testing.F) {
	entry := seglog.Entry{
		Header: seglog.Header{Index: 7, Term: 3, Kind: seglog.KindRecords, NextOffset: 11, MaxTimestamp: 1e12, Size: 5},
		Data:   []byte("batch"),
	}
	example := seglog.Gift{Run: seglog.Run{Entries: []seglog.Entry{entry}, Next: 8, Dense: true}, Matches: true, Committed: 9}
	if got, err := decodeGift(encodeGift(example)); err != nil || !reflect.DeepEqual(got, example) {
		f.Fatalf("%+v came back as %+v, %v", example, got, err)
	}
	f.Add(encodeGift(example))
	f.Fuzz(func(t *testing.T, b []byte) {
		if gift, err := decodeGift(b); err == nil {
			if again, err := decodeGift(encodeGift(gift)); err != nil || !reflect.DeepEqual(again, gift) {
				t.Fatalf("%+v came back as %+v, %v", gift, again, err)
			}
		}
	})
}
