package partition

import (
	"fmt"
	"time"

	"highwater/internal/batch"
	"highwater/internal/types"
	"highwater/internal/wire"
	"highwater/partition/seglog"
)

func encodeRequest(group types.RaftGroup, args [3]uint64) []byte {
	var w wire.Writer
	w.Uint(uint64(group))
	for _, n := range args {
		w.Uint(n)
	}
	return w.Encoded()
}

func decodeRequest(body []byte) (types.RaftGroup, [3]uint64, error) {
	r := wire.NewReader(body)
	group, args := types.RaftGroup(r.Uint()), [3]uint64{r.Uint(), r.Uint(), r.Uint()}
	return group, args, r.Finish()
}

func encodeAnswer(pause time.Duration, rest []byte) []byte {
	var w wire.Writer
	w.Uint(uint64(pause))
	return append(w.Encoded(), rest...)
}

// decodeAnswer leaves a malformed pause for the reader of the rest to report.
func decodeAnswer(answer []byte) (pause time.Duration, rest *wire.Reader) {
	r := wire.NewReader(answer)
	return time.Duration(r.Uint()), r
}

func encodeOffer(w *wire.Writer, o offer, more bool) {
	w.Uint(uint64(o.term))
	w.Bool(o.needed)
	w.Int(o.bytes)
	w.Uint(uint64(o.start.First))
	w.Int(int64(o.start.Base))
	w.Uint(uint64(o.checkpoint.Index))
	w.Uint(uint64(o.checkpoint.Term))
	w.Bool(more)
	w.Bytes(o.checkpoint.State)
}

func decodeOffer(r *wire.Reader) (o offer, more bool, err error) {
	o.term, o.needed, o.bytes = types.Term(r.Uint()), r.Bool(), r.Int()
	o.start = seglog.Boundary{First: types.Index(r.Uint()), Base: types.Offset(r.Int())}
	o.checkpoint.Index, o.checkpoint.Term = types.Index(r.Uint()), types.Term(r.Uint())
	more, o.checkpoint.State = r.Bool(), r.Bytes()
	if more && len(o.checkpoint.State) == 0 || o.checkpoint.Index+1 < o.start.First {
		r.Fail()
	}
	return o, more, r.Finish()
}

func encodeRecords(w *wire.Writer, run seglog.Run) {
	w.Uint(uint64(run.Next))
	for _, e := range run.Entries {
		if e.Kind == seglog.KindRecords {
			w.Bool(true)
			w.Uint(uint64(e.Index))
			w.Uint(uint64(e.Term))
			w.Bytes(e.Data)
		}
	}
	w.Bool(false)
}

func decodeRecords(r *wire.Reader) (seglog.Run, error) {
	run := seglog.Run{Next: types.Index(r.Uint())}
	for r.Bool() {
		h := seglog.Header{Index: types.Index(r.Uint()), Term: types.Term(r.Uint()), Kind: seglog.KindRecords}
		b, err := batch.Parse(r.Bytes())
		if err != nil {
			return seglog.Run{}, fmt.Errorf("entry %d: %w", h.Index, err)
		}
		h.NextOffset, h.MaxTimestamp, h.Size = b.NextOffset(), b.MaxTimestamp(), len(b)
		run.Entries = append(run.Entries, seglog.Entry{Header: h, Data: b})
	}
	return run, r.Finish()
}

func encodeLogStart(w *wire.Writer, start types.Offset) { w.Int(int64(start)) }

func decodeLogStart(r *wire.Reader) (types.Offset, error) { return types.Offset(r.Int()), r.Finish() }
