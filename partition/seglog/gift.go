package seglog

import (
	"errors"

	"highwater/internal/types"
)

// giftBytes bounds the frames of a Gift, unless it has only one.
const giftBytes = 2 << 20

// Wish asks another replica for entries.
type Wish struct {
	From, Through types.Index
	// Anchor is an entry of the asker's, or zero.
	Anchor types.Position
}

// Gift answers a Wish. Its Run starts at Wish.From, and is empty if the log ends before that.
type Gift struct {
	Run
	// Matches says that the giver's log has the anchor too.
	Matches bool
	// Committed is an index up to which the giver's entries are known to be committed.
	Committed types.Index
}

// Give returns the first of the wished entries, and those after it as far as they are intact and in
// one segment. Damage elsewhere is no obstacle, not even just before them. It changes no file.
func (s Salvage) Give(w Wish) (Gift, error) {
	give := func(uint64) (Gift, error) {
		v, err := s.inventory()
		if err != nil {
			return Gift{}, err
		}
		g := Gift{Committed: max(v.saved, v.floor.Index)}
		if g.Run, err = v.collect(w.From, w.Through); err == nil {
			g.Matches = v.has(w.Anchor)
		}
		return g, err
	}
	if s.log == nil {
		return give(0)
	}
	return consistently(s.log, give) // The anchor proves nothing of entries from before a truncation.
}

func (v *inventory) collect(from, through types.Index) (Run, error) {
	switch {
	case from == 0 || from > through || through == endless:
		return Run{}, errors.New("the wish names no entries")
	case from < v.start: // They were dropped on purpose, so their records are before the log start.
		return Run{Next: min(v.start, through+1)}, nil
	}
	s, err := v.siftTo(from, forPayloads)
	if err != nil {
		return Run{}, err
	}
	defer s.close()
	run, room := Run{Next: from, Dense: !s.sparse}, giftBytes
	for s.more() && run.Next <= through {
		f, h, err := s.nextFrame()
		var e Entry
		switch {
		case err != nil:
		case h != nil && h.next > from:
			err = h.cause
		case h != nil || f.Index < from:
			continue
		case f.Index > through || f.Kind == kindGap:
			run.Next = min(f.Index, through) + 1
			continue
		default:
			if room -= frameHeaderSize + f.Size; room < 0 && len(run.Entries) > 0 {
				return run, nil
			}
			run.Next = f.Index
			e, err = s.entry(f)
		}
		if err != nil && run.Next == from {
			return Run{}, err
		} else if err != nil {
			break
		}
		run.Entries, run.Next = append(run.Entries, e), f.Index+1
	}
	return run, nil
}

// siftTo opens the segment that should hold entry i, at a slot before that.
func (v *inventory) siftTo(i types.Index, ahead readAhead) (*sieve, error) {
	n := v.holding(i)
	if n < 0 {
		return nil, corrupt(v.dir, 0, "the segment with entry %d is missing", i)
	}
	s, err := v.sift(n, ahead)
	if err != nil {
		return nil, err
	}
	if file, ok := v.segments[n].openIndex(v.fs); ok {
		s.at, _, _ = file.search(file.slots, atOrBefore(i))
		_ = file.Close()
	}
	return s, nil
}

// has reports whether the log can be shown to have an entry. Every log has the one before the first.
func (v *inventory) has(p types.Position) bool {
	if p.Index == 0 || p == (types.Position{Index: v.floor.Index, Term: v.floor.Term}) {
		return true
	}
	s, err := v.siftTo(p.Index, forHeaders)
	if err != nil {
		return false
	}
	defer s.close()
	for s.more() && s.at.index <= p.Index {
		f, _, err := s.nextFrame()
		if err != nil || f.Index == p.Index {
			return err == nil && f.Kind != kindGap && f.Term == p.Term
		}
	}
	return false
}

// answers reports whether the gift is well formed, and brings the asker any further.
func (g Gift) answers(w Wish) bool {
	at := cursor{index: w.From}
	for _, e := range g.Entries {
		if !e.Kind.known() || e.Size != len(e.Data) || e.Index >= g.Next || at.admits(e.Header, 0, !g.Dense) != nil {
			return false
		}
		at = at.after(e.Header)
	}
	return w.From < g.Next && g.Next <= w.Through+1 && (!g.Dense || at.index == g.Next)
}

// proves reports whether a gift's entries may stand in a log that is committed up to an index, and
// that has the anchor: they are the very ones that it had, or else committed ones that continue it.
func (g Gift) proves(committed types.Index, anchor types.Position) bool {
	switch last := g.Next - 1; {
	case last <= min(committed, g.Committed):
		return true
	case !g.Dense:
		return false
	case anchor.Index >= last:
		// Entries of one term all come from one leader's log, so the giver need not have the anchor itself.
		return g.Matches || g.Entries[len(g.Entries)-1].Term == anchor.Term
	default:
		return g.Matches && anchor.Index == g.Entries[0].Index-1 && last <= g.Committed
	}
}
