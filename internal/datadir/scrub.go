package datadir

import (
	"time"

	"highwater/internal/types"
)

const scrubFile = "scrub.json"

// ScrubPlace is how far the background scrub has come. It outlasts restarts, or a node that is
// restarted often would check its first replicas again and again, and its last ones never.
type ScrubPlace struct {
	// Started is when the latest round began.
	Started  time.Time `json:"round_started"`
	Finished bool      `json:"round_finished"`
	// An unfinished round goes on with this replica, at the segment that holds this entry.
	Group types.RaftGroup `json:"group"`
	Index types.Index     `json:"index"`
}

// ScrubPlace returns the saved place. If there is none to be read, a new round is due.
func (d *Dir) ScrubPlace() ScrubPlace {
	var place ScrubPlace
	if readSealed(d.fs, d.file(scrubFile), &place) != nil {
		return ScrubPlace{Finished: true}
	}
	return place
}

// SaveScrubPlace replaces the saved place.
func (d *Dir) SaveScrubPlace(place ScrubPlace) error {
	return writeSealed(d.fs, d.file(scrubFile), place)
}
