package cleaner

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"math"
	"math/bits"

	"golang.org/x/sys/unix"

	"highwater/internal/types"
)

// A slot is a key's digest, and then its offset as a distance from the map's origin. A distance of
// 0 marks a free slot.
const (
	digestSize = 16
	slotSize   = digestSize + 4
)

// secret goes into every digest. Two keys with one digest would cost one of them its value, and
// without the secret a producer cannot even search for such a pair.
var secret = func() (b [16]byte) {
	_, _ = rand.Read(b[:]) // It never fails.
	return b
}()

// keyMap holds the latest offset of each key in a stretch of the log. It is a hash table with linear
// probing, at most four fifths full.
//
// Its memory is mapped, not on the heap, where it would let as much garbage pile up again, and would
// linger once the pass is over.
type keyMap struct {
	slots  []byte
	room   int // for further keys
	origin types.Offset
	empty  bool

	hash hash.Hash
	sum  [sha256.Size]byte
}

// newKeyMap returns a map for so many keys, or for as many as fit maxBytes.
func newKeyMap(keys, maxBytes int64) (*keyMap, error) {
	slots := max(2, min(min(keys, math.MaxUint32)*5/4+2, maxBytes/slotSize))
	memory, err := unix.Mmap(-1, 0, int(slots*slotSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, fmt.Errorf("get %d bytes for keys: %w; lower log.cleaner.dedupe.buffer.size", slots*slotSize, err)
	}
	return &keyMap{slots: memory, room: int(slots * 4 / 5), empty: true, hash: sha256.New()}, nil
}

func (m *keyMap) release() {
	_ = unix.Munmap(m.slots) // It fails only for memory that is not mapped.
	m.slots = nil
}

// find returns the key's slot, or the free one where it belongs. It leaves the digest in m.sum.
func (m *keyMap) find(key []byte) []byte {
	m.hash.Reset()
	m.hash.Write(secret[:])
	m.hash.Write(key)
	digest := [digestSize]byte(m.hash.Sum(m.sum[:0]))
	home, _ := bits.Mul64(binary.LittleEndian.Uint64(digest[:]), uint64(len(m.slots)/slotSize))
	for at := int(home) * slotSize; ; at += slotSize {
		if at == len(m.slots) {
			at = 0
		}
		if slot := m.slots[at : at+slotSize]; distance(slot) == 0 || [digestSize]byte(slot) == digest {
			return slot
		}
	}
}

func distance(slot []byte) uint32 { return binary.LittleEndian.Uint32(slot[digestSize:]) }

// put notes a record, whose offset is above all before. It reports false if that does not fit,
// which the first always does.
func (m *keyMap) put(key []byte, offset types.Offset) bool {
	if m.empty {
		m.origin, m.empty = offset-1, false
	}
	if offset-m.origin > math.MaxUint32 {
		return false
	}
	slot := m.find(key)
	if distance(slot) == 0 {
		if m.room == 0 {
			return false
		}
		m.room--
		copy(slot, m.sum[:digestSize])
	}
	binary.LittleEndian.PutUint32(slot[digestSize:], uint32(offset-m.origin))
	return true
}

// supersedes reports whether the map has a later record with the key.
func (m *keyMap) supersedes(key []byte, offset types.Offset) bool {
	d := distance(m.find(key))
	return d != 0 && m.origin+types.Offset(d) > offset
}
