package types

import "fmt"

// OffsetRange is the offsets from Start up to End, which is not among them. An End of NoOffset
// stands for the end of the log.
type OffsetRange struct {
	Start Offset `json:"start"`
	End   Offset `json:"end"`
}

// String returns the range in words, with its last offset.
func (r OffsetRange) String() string {
	switch r.End {
	case NoOffset:
		return fmt.Sprintf("offsets from %d on", r.Start)
	case r.Start:
		return fmt.Sprintf("the entries without records before offset %d", r.Start)
	case r.Start + 1:
		return fmt.Sprintf("offset %d", r.Start)
	}
	return fmt.Sprintf("offsets %d to %d", r.Start, r.End-1)
}
