package seglog

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"
)

var (
	exampleHeader = segmentHeader{segmentName: segmentName{base: 10, first: 7}, ordinal: 2, span: 1, prevTerm: 3, created: 1_700_000_000_000, salt: 0xa1b2c3d4}
	exampleFrame  = frame{
		Header:   Header{Index: 7, Term: 4, Kind: KindRecords, NextOffset: 12, MaxTimestamp: 1_700_000_000_001, Size: 5},
		position: segmentHeaderSize, payloadSum: checksum([]byte("hello")), synced: 6,
	}
	exampleSlot       = cursor{index: 9, offset: 15, position: 70_000, maxTime: 1_700_000_000_002, recordBytes: 69_000}
	exampleManifest   = manifest{start: 3, floor: floorAt(6, 3, 10), gone: 1, from: 3, next: 7, moves: []move{{draft: 0x0102030405060709, name: markName}}}
	exampleCheckpoint = Checkpoint{Index: 6, Term: 3, State: []byte("state")}
)

// These bytes are on users' disks. A change to them needs a new format version.
func TestFormatIsPinned(t *testing.T) {
	for _, c := range []struct {
		got  []byte
		want string
	}{
		{exampleHeader.encode(), "48575347010000006a5ecc970a0000000000000007000000000000000200000000000000010000000000000003000000000000000068e5cf8b01000000000000d4c3b2a1d3a3de03"},
		{exampleFrame.appendTo(nil, exampleHeader.salt), "e5cc9942050000004cbb719a01000000070000000000000004000000000000000c000000000000000168e5cf8b0100000600000000000000"},
		{appendSlot(preamble(indexMagic), exampleSlot, exampleHeader.salt, 0), "48574958010000008eb2790e09000000000000000f0000000000000070110100000000000268e5cf8b010000880d010000000000fc9f6884"},
		{exampleCheckpoint.encode(), "4857435001000000c3019470060000000000000003000000000000007374617465abe55341"},
		{exampleManifest.encode(), strings.Repeat("48574d4601000000538eae660300000000000000060000000000000003000000000000000a0000000000000001000000000000000300000000000000070000000000000009070605040302010673796e6365647e9f122e", 2)},
		{encodeMark(6), "4857535901000000c055ee4d06000000000000007ecd0598"},
	} {
		if got := hex.EncodeToString(c.got); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

// fuzzCodec checks that what a decoder accepts encodes to the same bytes. It also tries each input
// with its checksums mended, since a fuzzer cannot guess them.
func fuzzCodec(f *testing.F, example []byte, mend func([]byte), recode func([]byte) ([]byte, bool)) {
	if _, ok := recode(example); !ok {
		f.Fatal("the example is refused")
	}
	f.Add(example)
	f.Fuzz(func(t *testing.T, b []byte) {
		mended := slices.Clone(b)
		mend(mended)
		for _, input := range [][]byte{b, mended} {
			if again, ok := recode(input); ok && !bytes.HasPrefix(input, again) {
				t.Fatalf("%x was accepted as %x", input, again)
			}
		}
	})
}

func mendFile(b []byte) {
	if len(b) >= preambleSize+checksumSize {
		appendChecksum(b[:preambleSize-checksumSize])
		appendChecksum(b[:len(b)-checksumSize])
	}
}

func FuzzSegmentHeader(f *testing.F) {
	fuzzCodec(f, exampleHeader.encode(), mendFile, func(b []byte) ([]byte, bool) {
		h, err := decodeSegmentHeader(b)
		return h.encode(), err == nil
	})
}

func FuzzCheckpoint(f *testing.F) {
	fuzzCodec(f, exampleCheckpoint.encode(), mendFile, func(b []byte) ([]byte, bool) {
		c, err := decodeCheckpoint(b)
		return c.encode(), err == nil
	})
}

func FuzzMark(f *testing.F) {
	fuzzCodec(f, encodeMark(6), mendFile, func(b []byte) ([]byte, bool) {
		synced, err := decodeMark(b)
		return encodeMark(synced), err == nil
	})
}

func oneCopy(m manifest) []byte {
	b := m.encode()
	return b[:len(b)/2]
}

func FuzzManifest(f *testing.F) {
	fuzzCodec(f, oneCopy(exampleManifest), mendFile, func(b []byte) ([]byte, bool) {
		m, err := decodeManifest(b)
		return oneCopy(m), err == nil
	})
}

func FuzzExtentAndSlot(f *testing.F) {
	f.Add(extent{exampleHeader.segmentName, exampleHeader.salt, 70_000, 9}.encode(), uint32(0), uint16(0), uint(0))
	f.Add(appendSlot(nil, exampleSlot, exampleHeader.salt, 3), exampleHeader.salt, uint16(3), uint(130))
	f.Fuzz(func(t *testing.T, b []byte, salt uint32, number uint16, bit uint) {
		if e, err := decodeExtent(b); (err == nil) != (len(b) == extentSize) || err == nil && !bytes.Equal(e.encode(), b) {
			t.Fatalf("%x gave %+v, %v", b, e, err)
		}

		n, slot := int(number), make([]byte, slotSize)
		copy(slot, b)
		le.PutUint32(slot[slotSize-checksumSize:], placedChecksum(salt, slotPosition(n), slot[:slotSize-checksumSize]))
		c, ok := decodeSlot(slot, salt, n)
		if ok != (c.position > segmentHeaderSize) || !bytes.Equal(appendSlot(nil, c, salt, n), slot) {
			t.Fatalf("%x gave %+v, %v", slot, c, ok)
		}
		_, inAnotherFile := decodeSlot(slot, salt^1<<(bit%32), n)
		_, inAnotherPlace := decodeSlot(slot, salt, n+1)
		slot[bit/8%slotSize] ^= 1 << (bit % 8)
		if _, flipped := decodeSlot(slot, salt, n); inAnotherFile || inAnotherPlace || flipped {
			t.Fatalf("%+v passes in another file: %v, in another place: %v, with a flipped bit: %v", c, inAnotherFile, inAnotherPlace, flipped)
		}
	})
}

func FuzzDraftName(f *testing.F) {
	f.Add(draftName(newDraftID()))
	f.Fuzz(func(t *testing.T, name string) {
		if isDraftName(name) && (isLogFile(name) || len(name) != len(draftName(1))) {
			t.Fatalf("%q passes for a draft, which Open would remove", name)
		}
	})
}

func FuzzName(f *testing.F) {
	fuzzCodec(f, []byte(exampleHeader.fileName(segmentSuffix)), func([]byte) {}, func(b []byte) ([]byte, bool) {
		n, suffix := parseName(string(b))
		return []byte(n.fileName(suffix)), suffix != ""
	})
}

// fuzzFile puts arbitrary bytes in place of one file of a log. Whatever they are, Open and Scan
// must agree, and all that an opened log serves must be what the scan found.
func fuzzFile(f *testing.F, intact files, name string, mend func([]byte), check func(*testing.T, *Log, model)) {
	f.Add(intact[name], false)
	f.Add(intact[name][:len(intact[name])-1], true)
	f.Fuzz(func(t *testing.T, b []byte, mended bool) {
		if b = slices.Clone(b); mended {
			mend(b)
		}
		fs := intact.with(name, b).mount(t)
		found, report, scanErr := scanAll(fs, testDir)
		l, err := Open(testDir, tiny(fs))
		switch {
		case errors.Is(err, errNewerFormat) && errors.Is(scanErr, errNewerFormat):
		case isCorrupt(err) && report.Damage != nil:
		case err != nil || report.Damage != nil:
			t.Fatalf("Open gave %v, and Scan %+v, %v", err, report, scanErr)
		default:
			check(t, l, found)
			must(t, l.Close())
		}
	})
}

func FuzzSegment(f *testing.F) {
	intact, _ := sample(f, 4, 0)
	mend := func(b []byte) {
		if len(b) < segmentHeaderSize {
			return
		}
		copy(b, intact[intact.lastSegment()][:segmentHeaderSize])
		salt := le.Uint32(b[segmentHeaderSize-8:])
		for at := segmentHeaderSize; at+frameHeaderSize <= len(b); {
			h := b[at : at+frameHeaderSize]
			end := at + frameHeaderSize + int(le.Uint32(h[4:]))
			le.PutUint32(h[8:], checksum(b[at+frameHeaderSize:min(end, len(b))]))
			le.PutUint32(h, placedChecksum(salt, int64(at), h[checksumSize:]))
			at = end
		}
	}
	fuzzFile(f, intact.without(markName), intact.lastSegment(), mend, func(t *testing.T, l *Log, found model) {
		must(t, found.compare(l, newRand(1), 0))
	})
}

func FuzzIndex(f *testing.F) {
	intact, m := sample(f, 20, 20)
	fuzzFile(f, intact, intact.names(indexSuffix)[0], func(b []byte) { copy(b, preamble(indexMagic)) }, func(t *testing.T, l *Log, _ model) {
		must(t, m.compare(l, newRand(1), 10))
	})
}
