package inspect

import (
	"errors"
	"fmt"

	"highwater/internal/types"
	"highwater/internal/units"
	"highwater/internal/vfs"
	"highwater/partition/seglog"
)

// logReport is the verdict on one partition's directory, or on one segment.
type logReport struct {
	Path         string       `json:"path"`
	Segments     int          `json:"segments"`
	Bytes        int64        `json:"bytes"`
	Entries      int64        `json:"entries"`
	Records      int64        `json:"records"`
	FirstIndex   types.Index  `json:"first_index"`
	BaseOffset   types.Offset `json:"base_offset"`
	Floor        types.Index  `json:"floor_index"`
	LastIndex    types.Index  `json:"last_index"`
	LogEndOffset types.Offset `json:"log_end_offset"`
	Checkpoint   types.Index  `json:"checkpoint_index"`
	TornTail     *tornTail    `json:"torn_tail,omitempty"`
	Damage       []damage     `json:"damage"`
}

type tornTail struct {
	Path     string `json:"file"`
	Position int64  `json:"position"`
	Bytes    int64  `json:"bytes"`
}

type damage struct {
	Path     string `json:"file"`
	Position int64  `json:"position"`
	Reason   string `json:"reason"`
	// Rebuildable says that the file holds nothing that the segments do not.
	Rebuildable bool `json:"rebuildable"`
	// Redundant says that the file holds an intact copy of the damaged part, and must stay.
	Redundant bool `json:"redundant,omitempty"`
}

func (d damage) String() string {
	text := fmt.Sprintf("%s is damaged at byte %d: %s", d.Path, d.Position, d.Reason)
	switch {
	case d.Rebuildable:
		text += " (no entry is lost; the file can be deleted)"
	case d.Redundant:
		text += " (the node mends it from the other copy when it starts; do not delete it)"
	}
	return text
}

// checkLog scans a log, and shows each entry to visit. The report holds what was found before an error too.
func checkLog(fs vfs.FS, path string, withRecords bool, visit func(entry) error) (logReport, error) {
	r := logReport{Path: path, Damage: []damage{}}
	found, err := seglog.Scan(fs, path, func(s seglog.Stored) error {
		e := decode(s, withRecords)
		if e.Batch != nil {
			r.Records += int64(e.Batch.Records)
		}
		if e.Error != "" {
			r.Damage = append(r.Damage, damage{Path: s.Path, Position: s.Position, Reason: fmt.Sprintf("entry %d: %s", s.Index, e.Error)})
		}
		return visit(e)
	})
	r.Segments, r.Bytes, r.Entries = found.Segments, found.Bytes, found.Entries
	r.LastIndex, r.LogEndOffset, r.Checkpoint = found.Last.Index, found.Last.NextOffset, found.Checkpoint
	r.FirstIndex, r.BaseOffset, r.Floor = found.Start.First, found.Start.Base, found.Floor.Index
	r.TornTail = (*tornTail)(found.Torn)
	for _, bad := range found.Damage {
		r.Damage = append(r.Damage, damage{Path: bad.Path, Position: bad.Position, Reason: bad.Reason})
	}
	for _, bad := range found.Rebuildable {
		r.Damage = append(r.Damage, damage{Path: bad.Path, Position: bad.Position, Reason: bad.Reason, Rebuildable: true})
	}
	if bad := found.Degraded; bad != nil {
		r.Damage = append(r.Damage, damage{Path: bad.Path, Position: bad.Position, Reason: bad.Reason, Redundant: true})
	}
	return r, err
}

func (r logReport) print(out output) {
	out.linef("%s: %s, %s, %s, %s, log end offset %d", r.Path, units.Count(r.Segments, "segment"),
		units.FormatSize(r.Bytes), units.Count(r.Entries, "entry"), units.Count(r.Records, "record"), r.LogEndOffset)
	if r.Floor > 0 {
		out.linef("  starts at entry %d and offset %d; entries up to %d may have been removed", r.FirstIndex, r.BaseOffset, r.Floor)
	}
	if t := r.TornTail; t != nil {
		out.linef("  %s has a torn tail of %s at byte %d: a crash interrupted a write, and the node will cut it off",
			t.Path, units.Count(t.Bytes, "byte"), t.Position)
	}
	for _, d := range r.Damage {
		out.linef("  %v", d)
	}
}

// damageError names the first problem, so that the message is of use without the output.
func damageError(problems []string) error {
	switch len(problems) {
	case 0:
		return nil
	case 1:
		return errors.New(problems[0])
	}
	return fmt.Errorf("%s; and %s", problems[0], units.Count(len(problems)-1, "more problem"))
}

func (r logReport) problems() (list []string) {
	for _, d := range r.Damage {
		list = append(list, d.String())
	}
	return list
}
