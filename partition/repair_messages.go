package partition

import (
	"highwater/internal/types"
	"highwater/internal/wire"
	"highwater/partition/seglog"
)

func encodeWish(wish seglog.Wish) []byte {
	var w wire.Writer
	w.Uint(uint64(wish.From))
	w.Uint(uint64(wish.Through))
	w.Uint(uint64(wish.Anchor.Index))
	w.Uint(uint64(wish.Anchor.Term))
	return w.Encoded()
}

func decodeWish(b []byte) (seglog.Wish, error) {
	r := wire.NewReader(b)
	wish := seglog.Wish{From: types.Index(r.Uint()), Through: types.Index(r.Uint())}
	wish.Anchor = types.Position{Index: types.Index(r.Uint()), Term: types.Term(r.Uint())}
	return wish, r.Finish()
}

func encodeGift(g seglog.Gift) []byte {
	var w wire.Writer
	w.Bool(g.Matches)
	w.Uint(uint64(g.Committed))
	w.Bool(g.Dense)
	w.Uint(uint64(g.Next))
	w.Count(len(g.Entries))
	for _, e := range g.Entries {
		w.Uint(uint64(e.Index))
		w.Uint(uint64(e.Term))
		w.Byte(byte(e.Kind))
		w.Int(int64(e.NextOffset))
		w.Int(int64(e.MaxTimestamp))
		w.Bytes(e.Data)
	}
	return w.Encoded()
}

// decodeGift leaves it to the log to check that the entries make sense.
func decodeGift(b []byte) (seglog.Gift, error) {
	r := wire.NewReader(b)
	g := seglog.Gift{Matches: r.Bool(), Committed: types.Index(r.Uint())}
	g.Dense, g.Next = r.Bool(), types.Index(r.Uint())
	for range r.Count(6) {
		h := seglog.Header{
			Index: types.Index(r.Uint()), Term: types.Term(r.Uint()), Kind: seglog.Kind(r.Byte()),
			NextOffset: types.Offset(r.Int()), MaxTimestamp: types.Timestamp(r.Int()),
		}
		data := r.Bytes()
		h.Size = len(data)
		g.Entries = append(g.Entries, seglog.Entry{Header: h, Data: data})
	}
	return g, r.Finish()
}
