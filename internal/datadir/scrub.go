package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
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

// ReplicaPath returns the directory that a replica has if it is on disk.
func (d *Dir) ReplicaPath(l Label) string { return d.file(l.Name()) }

// CheckLabel returns nil if a replica's directory has this very label. It changes nothing.
func (d *Dir) CheckLabel(want Label) error {
	found, err := d.readLabel(want.Name())
	if err == nil && found != want {
		err = fmt.Errorf("%s holds another replica", d.ReplicaPath(want))
	}
	return err
}

// MendLabel writes a label again if it is damaged or missing, and returns what was wrong. It is for
// a replica that is running, and so knows whose files it has.
func (d *Dir) MendLabel(l Label) (damage, err error) {
	if err := d.CheckLabel(l); errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) {
		return err, writeSealed(d.fs, filepath.Join(d.ReplicaPath(l), labelFile), l)
	} else if err != nil {
		return nil, err
	}
	return nil, nil
}
