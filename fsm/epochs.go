package fsm

import (
	"slices"
	"sort"

	"highwater/internal/types"
	"highwater/internal/wire"
)

// epochs lists where each term that holds records begins. Terms and offsets both rise.
type epochs []epochStart

type epochStart struct {
	term   types.Term
	offset types.Offset
}

func (e *epochs) observe(term types.Term, offset types.Offset) {
	if n := len(*e); n == 0 || (*e)[n-1].term < term {
		*e = append(*e, epochStart{term, offset})
	}
}

// forgetBefore drops the terms whose records all lie below an offset.
func (e *epochs) forgetBefore(offset types.Offset) {
	if n := sort.Search(len(*e), func(i int) bool { return (*e)[i].offset > offset }); n > 0 {
		*e = slices.Delete(*e, 0, n-1)
		(*e)[0].offset = offset
	}
}

// EpochEnd returns the offset that follows all committed records of this term and earlier ones.
// The term need not hold any itself.
func (s *State) EpochEnd(term types.Term) types.Offset {
	i := sort.Search(len(s.epochs), func(i int) bool { return s.epochs[i].term > term })
	if i == len(s.epochs) {
		return s.highWatermark
	}
	return s.epochs[i].offset
}

// EpochAt returns the term of the committed record at an offset, and false if there is none.
func (s *State) EpochAt(offset types.Offset) (types.Term, bool) {
	i := sort.Search(len(s.epochs), func(i int) bool { return s.epochs[i].offset > offset })
	if i == 0 || offset >= s.highWatermark {
		return 0, false
	}
	return s.epochs[i-1].term, true
}

func (e *epochs) encode(w *wire.Writer) {
	w.Count(len(*e))
	for _, start := range *e {
		w.Uint(uint64(start.term))
		w.Int(int64(start.offset))
	}
}

func (e *epochs) decode(r *wire.Reader) {
	for range r.Count(2) {
		*e = append(*e, epochStart{types.Term(r.Uint()), types.Offset(r.Int())})
	}
}
