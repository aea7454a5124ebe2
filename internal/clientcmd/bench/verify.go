package bench

import (
	"fmt"
	"strings"

	"highwater/internal/types"
)

// Check says how the records that were read differ from those that were written.
type Check struct {
	Records int64 `json:"records"`
	Lost    int64 `json:"lost"`
	// Repeated counts records that came again, or after a later one of their writer.
	Repeated int64 `json:"repeated"`
	// Altered counts records that no writer made so. Each also leaves its original lost.
	Altered int64 `json:"altered"`
	// First says where the first difference is.
	First string `json:"first,omitempty"`
}

// Err returns nil if nothing differs.
func (c Check) Err() error {
	var kinds []string
	note := func(n int64, kind string) {
		if n > 0 {
			kinds = append(kinds, fmt.Sprint(n, " ", kind))
		}
	}
	note(c.Lost, "lost")
	note(c.Repeated, "repeated or out of order")
	note(c.Altered, "altered or not written by bench")
	if kinds == nil {
		return nil
	}
	return fmt.Errorf("the records read are not those written: %s; the first difference is %s", strings.Join(kinds, ", "), c.First)
}

// ledger holds the next sequence of each writer, by partition.
type ledger map[writerID][]uint64

func (l ledger) records() (n int64) {
	for _, sequences := range l {
		for _, next := range sequences {
			n += int64(next)
		}
	}
	return n
}

// verifier follows each writer's sequence through each partition.
type verifier struct {
	check      Check
	partitions int
	read       ledger
	// A writer that is not here may have written before the place where reading began.
	whole map[writerID]bool
}

// newVerifier expects all the records of these writers, and those of others from the first it sees.
func newVerifier(partitions int, writers ledger) *verifier {
	v := &verifier{partitions: partitions, read: ledger{}, whole: map[writerID]bool{}}
	for id := range writers {
		v.read[id], v.whole[id] = make([]uint64, partitions), true
	}
	return v
}

// observe returns the record's stamp, and false if it has none.
func (v *verifier) observe(r Record) (stamp, bool) {
	v.check.Records++
	s, intact := readStamp(r.Value)
	if !intact {
		v.differs(&v.check.Altered, 1, r)
		return s, false
	}
	sequences := v.read[s.writer]
	if sequences == nil {
		sequences = make([]uint64, v.partitions)
		v.read[s.writer] = sequences
	}
	next := &sequences[r.Partition]
	switch {
	case s.sequence < *next:
		v.differs(&v.check.Repeated, 1, r)
		return s, true
	case s.sequence > *next && (*next > 0 || v.whole[s.writer]):
		v.differs(&v.check.Lost, int64(s.sequence-*next), r)
	}
	*next = s.sequence + 1
	return s, true
}

func (v *verifier) differs(count *int64, by int64, r Record) {
	*count += by
	if v.check.First == "" {
		v.check.First = fmt.Sprintf("at offset %d of partition %d", r.Offset, r.Partition)
	}
}

// finish adds what no later record can show: the loss of a writer's last ones.
func (v *verifier) finish(written ledger) Check {
	first := types.PartitionID(v.partitions)
	for id, sequences := range written {
		for p, next := range sequences {
			switch read := v.read[id][p]; {
			case read < next:
				v.check.Lost += int64(next - read)
			case read > next: // they were sent to another partition
				v.check.Altered += int64(read - next)
			default:
				continue
			}
			first = min(first, types.PartitionID(p))
		}
	}
	if v.check.First == "" && int(first) < v.partitions {
		v.check.First = fmt.Sprintf("at the end of partition %d", first)
	}
	return v.check
}
