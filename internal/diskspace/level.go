package diskspace

// Level says how short of space a node is. Each level gives up more than the one before, so that
// what is left goes to votes, commits and trims, without which no space would ever come free.
type Level uint8

// The levels. Their values travel between nodes.
const (
	// Ample is at or above the floor.
	Ample Level = iota
	// Low is below the floor: the node takes no records from producers, and would rather not lead.
	Low
	// Scarce is below half of it: the node is sent records only if a commit depends on it.
	Scarce
	// Exhausted is below a sixteenth of it: the node is sent no records at all.
	Exhausted
)

func (l Level) String() string {
	return [...]string{"ample", "low", "scarce", "exhausted"}[min(l, Exhausted)]
}

// next returns the level for some free bytes. To get back to Ample takes an eighth more than the
// floor, lest leadership move with every segment that comes and goes.
func (l Level) next(free, floor int64) Level {
	switch {
	case free < floor/16:
		return Exhausted
	case free < floor/2:
		return Scarce
	case free < floor, l != Ample && free < floor+floor/8:
		return Low
	}
	return Ample
}
