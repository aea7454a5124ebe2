package bench

import (
	"encoding/binary"
	"hash/crc32"
	"time"
)

// A value is random bytes, then a stamp: writer (4 bytes), sequence (8), due (8), and the CRC-32C of
// all that comes before it (4). With the stamp last, a writer sums the random bytes only once.
const (
	sequenceAt = 4
	dueAt      = 12
	checksumAt = 20

	// MinRecordSize is the size of a stamp.
	MinRecordSize = 24
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// writerID tells apart the writers of one run, and by chance those of different runs.
type writerID uint32

type stamp struct {
	writer   writerID
	sequence uint64  // counts the writer's records in this partition, from 0
	due      instant // untimed if the record's latency is not measured
}

// instant is a reading of this process's monotonic clock, which is cheaper than the time of day.
type instant time.Duration

const untimed instant = 0

var origin = time.Now().Add(-1)

func now() instant { return instant(time.Since(origin)) }

func (i instant) since(earlier instant) time.Duration { return time.Duration(i - earlier) }

// sumBody returns the checksum of the bytes before a value's stamp.
func sumBody(value []byte) uint32 {
	return crc32.Checksum(value[:len(value)-MinRecordSize], castagnoli)
}

func (s stamp) put(value []byte, bodySum uint32) {
	tail := value[len(value)-MinRecordSize:]
	binary.LittleEndian.PutUint32(tail, uint32(s.writer))
	binary.LittleEndian.PutUint64(tail[sequenceAt:], s.sequence)
	binary.LittleEndian.PutUint64(tail[dueAt:], uint64(s.due))
	binary.LittleEndian.PutUint32(tail[checksumAt:], crc32.Update(bodySum, castagnoli, tail[:checksumAt]))
}

// readStamp returns false unless every byte of the value is as a writer made it.
func readStamp(value []byte) (stamp, bool) {
	if len(value) < MinRecordSize {
		return stamp{}, false
	}
	tail := value[len(value)-MinRecordSize:]
	if crc32.Checksum(value[:len(value)-crc32.Size], castagnoli) != binary.LittleEndian.Uint32(tail[checksumAt:]) {
		return stamp{}, false
	}
	return stamp{
		writer:   writerID(binary.LittleEndian.Uint32(tail)),
		sequence: binary.LittleEndian.Uint64(tail[sequenceAt:]),
		due:      instant(binary.LittleEndian.Uint64(tail[dueAt:])),
	}, true
}
