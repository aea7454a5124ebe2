package types

import "fmt"

// OffsetRange is the offsets from From up to End, which is not among them. An End of NoOffset
// stands for the end of the log.
type OffsetRange struct {
	From Offset `json:"from"`
	End  Offset `json:"end"`
}

// String returns the range in words, with its last offset.
func (r OffsetRange) String() string {
	switch r.End {
	case NoOffset:
		return fmt.Sprintf("offsets from %d on", r.From)
	case r.From:
		return fmt.Sprintf("the entries without records before offset %d", r.From)
	case r.From + 1:
		return fmt.Sprintf("offset %d", r.From)
	}
	return fmt.Sprintf("offsets %d to %d", r.From, r.End-1)
}
