package seglog

import (
	"errors"
	"math"
	"slices"

	"highwater/internal/types"
	"highwater/internal/vfs"
)

// endless is beyond every entry.
const endless = types.Index(math.MaxUint64)

// manifest says what was removed from a log on purpose, which tells that from a loss. A log that
// was never swapped has none. Nothing else knows what it says, so its file holds it twice.
type manifest struct {
	start types.Index // of the first segment
	floor Header
	// gone is how many segments were dropped or merged away. It only spares Open the reading of
	// every header: if it does not add up, the headers decide.
	gone uint64

	// The rest is the swap that leads to this state, and counts only until that is finished.
	// The segments that start from entry from and before entry next go, and the drafts come.
	from, next types.Index
	moves      []move
}

// move gives a draft its final name.
type move struct {
	draft uint64
	name  string
}

func floorAt(i types.Index, term types.Term, next types.Offset) Header {
	if i == 0 {
		return Header{}
	}
	return Header{Index: i, Term: term, Kind: KindEmpty, NextOffset: next, MaxTimestamp: types.NoTimestamp}
}

// raiseFloor lifts the floor to the entry before a segment, unless it is there already.
func (m *manifest) raiseFloor(h *segmentHeader) {
	if h.first-1 > m.floor.Index {
		m.floor = floorAt(h.first-1, h.prevTerm, h.base)
	}
}

// countGone returns manifest.gone for a log of so many segments. The last one's header is loaded.
func countGone(last *segment, segments int) uint64 {
	return last.header.Load().ordinal + 1 - uint64(segments)
}

func (m manifest) encode() []byte {
	b := appendUint64s(preamble(manifestMagic), uint64(m.start),
		uint64(m.floor.Index), uint64(m.floor.Term), uint64(m.floor.NextOffset), m.gone, uint64(m.from), uint64(m.next))
	for _, mv := range m.moves {
		b = append(append(appendUint64s(b, mv.draft), byte(len(mv.name))), mv.name...)
	}
	return slices.Repeat(appendChecksum(b), 2)
}

// decodeManifest decodes one copy.
func decodeManifest(b []byte) (manifest, error) {
	r, err := unwrap(manifestMagic, b, 7*8)
	if err != nil {
		return manifest{}, err
	}
	m := manifest{start: types.Index(r.uint64())}
	index, term, offset := types.Index(r.uint64()), types.Term(r.uint64()), types.Offset(r.uint64())
	m.floor, m.gone, m.from, m.next = floorAt(index, term, offset), r.uint64(), types.Index(r.uint64()), types.Index(r.uint64())
	if m.start == 0 || m.start-1 > index || m.floor.Term != term || m.floor.NextOffset != offset {
		return manifest{}, errors.New("its start and its floor do not fit together")
	}
	for len(r) > 0 {
		if len(r) < 9 || len(r) < 9+int(r[8]) {
			return manifest{}, errShort
		}
		mv := move{draft: r.uint64(), name: string(r.take(int(r.take(1)[0])))}
		if !isLogFile(mv.name) {
			return manifest{}, errors.New("it names a file that is not a log's")
		}
		m.moves = append(m.moves, mv)
	}
	return m, nil
}

// readManifest returns an intact copy, and what is wrong with the other, if anything.
func readManifest(fs vfs.FS, path string) (m manifest, degraded *CorruptError, err error) {
	b, err := vfs.ReadFile(fs, path)
	if err != nil {
		return manifest{}, nil, err
	}
	half := len(b) / 2
	first, firstErr := decodeManifest(b[:half])
	second, secondErr := decodeManifest(b[half:])
	switch {
	case firstErr == nil && secondErr == nil:
		return first, nil, nil
	case firstErr == nil:
		return first, corrupt(path, int64(half), "its second copy: %v", secondErr), nil
	case secondErr == nil:
		return second, corrupt(path, 0, "its first copy: %v", firstErr), nil
	}
	return manifest{}, nil, blame(path, firstErr)
}
